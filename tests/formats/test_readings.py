"""Decoding readings: the stated limits, and bytes of any kind."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offkilter.data.columns import format_time
from offkilter.data.samples import BAD
from offkilter.formats.readings import (
    MAX_BYTES,
    MAX_NESTING,
    MAX_SENSORS,
    ReadingDecoder,
    encode_readings,
)

decode = ReadingDecoder(["temp", "flow"])
GOOD = b'{"asset": "pump-1", "ts": 1767225600123, "values": {"flow": 32.0, "temp": 60.5}}'


def with_field(spelled):
    return GOOD[:-1] + b', "note": ' + spelled + b"}"


def of_size(size):
    return GOOD.ljust(size)


def of_depth(depth):
    return with_field(b"[" * (depth - 1) + b"]" * (depth - 1))


def of_width(sensors):
    values = {"flow": 32.0, "temp": 60.5} | {f"s{number}": 1 for number in range(sensors - 2)}
    return json.dumps({**json.loads(GOOD), "values": values}).encode()


@pytest.mark.parametrize(
    ("message", "limit"),
    [(of_size, MAX_BYTES), (of_depth, MAX_NESTING), (of_width, MAX_SENSORS)],
)
def test_message_at_a_limit_is_read_and_one_past_it_is_refused(message, limit):
    readings, source, refused = decode([GOOD, message(limit), message(limit + 1), GOOD])
    assert source.tolist() == [0, 1, 3]
    assert readings.values.tolist() == [[60.5, 32.0]] * 3
    assert f"the limit is {limit}" in refused[2]


def test_nesting_far_past_any_stack_is_refused():
    assert "nested 400000 deep" in decode([of_depth(400_000)]).refused[0]


def test_nul_hides_no_nesting():
    assert decode([with_field((b"[" * 50 + b'"\0",') * 9000 + b"0" + b"]" * 450_000)]).refused


@pytest.mark.parametrize("note", ['"[{' * 100, "\\", [[]] * 100, ":" * 60_000], ids=range(4))
def test_text_and_siblings_count_towards_no_limit(note):
    assert not decode([with_field(json.dumps([note, "[" * 100]).encode())]).refused


def test_bare_nan_and_null_are_missing_values():
    messages = [GOOD.replace(b"32.0", spelled) for spelled in (b"NaN", b'"NaN"', b"null")]
    readings = decode(messages).readings
    np.testing.assert_array_equal(readings.values, [[60.5, np.nan]] * 3)


def test_bad_quality_and_missing_values_survive_encoding():
    sent = decode([GOOD] * 3).readings
    sent.values[:, 1] = BAD, np.nan, 1
    messages = [message for _, message in encode_readings(sent)]
    assert [json.loads(message)["values"]["flow"] for message in messages] == ["bad", None, 1]
    np.testing.assert_array_equal(decode(messages).readings.values, sent.values)


scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.floats(),
    st.integers(-(10**400), 10**400),
    st.text(st.characters(), max_size=8),
    st.datetimes().map(str),
    st.sampled_from(
        ["\ud800", "bad", "1e999", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59"]
    ),
)
anything = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=5
)
shaped = st.fixed_dictionaries(
    {
        "asset": st.just("pump-2") | scalars,
        "ts": st.just(1767225600) | scalars,
        "values": st.dictionaries(st.sampled_from(["temp", "flow", "other"]), scalars) | anything,
    },
    optional={"note": anything},
).map(lambda reading: json.dumps(reading).encode())
spliced = st.builds(
    lambda at, cut, new: GOOD[:at] + new + GOOD[at + cut :],
    st.integers(0, len(GOOD)),
    st.integers(0, 5),
    st.binary(max_size=4) | st.sampled_from([b"\\", b'"', b"[", b"9" * 5000, b"e999"]),
)


@pytest.mark.filterwarnings("error")
@settings(max_examples=200)
@given(st.lists(st.none() | st.binary() | shaped | spliced, max_size=5))
def test_any_message_is_read_or_refused_whatever_its_neighbours(messages):
    batch = [GOOD, *messages, GOOD]
    readings, source, refused = decode(batch)

    assert sorted([*source, *refused]) == list(range(len(batch)))
    assert (source[0], source[-1]) == (0, len(batch) - 1)
    assert refused == {i: why for i, m in enumerate(batch) for why in decode([m]).refused.values()}
    for row, index in enumerate(source):
        alone = decode([batch[index]]).readings
        assert readings.assets[readings.asset[row]].encode() == alone.assets[0].encode()
        assert format_time(int(readings.time[row])) == format_time(int(alone.time[0]))
        np.testing.assert_array_equal(readings.values[row], alone.values[0])

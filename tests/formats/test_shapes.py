"""Records of every shape, from bytes to samples."""

import json

import numpy as np
import pytest
import typer
from hypothesis import given, settings
from hypothesis import strategies as st

from offkilter.cli.config import accept_config
from offkilter.cli.shape import takes_shape
from offkilter.data.samples import BAD
from offkilter.errors import InputError
from offkilter.formats.decoders import decoder
from offkilter.formats.readings import MAX_BYTES, MAX_NESTING, MAX_SENSORS
from offkilter.formats.shape import PRESETS, Shape
from tests.support.registry import schema_registry
from tests.support.shapes import Record, documented_shape, manual, producer, record, table

NOON = 1_767_268_800_000
SENSORS = ["temp", "flow"]
ONE_TAG = {"format": "json", "sensor_field": "tag", "asset_field": "=a"}


@pytest.fixture(scope="module")
def registry():
    with schema_registry() as registry:
        yield registry


def decoded(body, sensors=None, *, key=None, headers=(), **shape):
    value = body if isinstance(body, bytes) else json.dumps(body).encode()
    return decoder(Shape(**shape), sensors)([Record(value, key, headers, NOON)])


def read(*arguments, **shape):
    samples, _, refused = decoded(*arguments, **shape)
    assert not refused
    return table(samples)


def values(*arguments, **shape):
    return {sensor: value for _, sensor, _, value in read(*arguments, **shape)}


def reason(*arguments, **shape):
    samples, _, refused = decoded(*arguments, **shape)
    assert not len(samples)
    return refused[0]


@pytest.mark.parametrize("title", [title for title in manual() if len(manual()[title]) > 1])
def test_example_in_the_manual_says_what_the_manual_claims(title):
    message = manual()[title].get("json") or manual()[title]["text"]
    decode = decoder(documented_shape(title, None), ["temp"])
    samples, _, refused = decode([Record(message.encode(), b"pump-7")])
    assert (table(samples), refused) == ([("pump-7", "temp", NOON, 71.5)], {})


def test_each_configuration_in_the_manual_works_as_a_file(tmp_path):
    app, given_shapes = typer.Typer(), []

    @app.command()
    @takes_shape
    def command(shape: Shape):
        given_shapes.append(shape)

    accept_config(built := typer.main.get_command(app))
    for blocks in manual().values():
        (tmp_path / "shape.yaml").write_text(blocks["yaml"])
        built(["--config", str(tmp_path / "shape.yaml")], standalone_mode=False)
    assert given_shapes == [documented_shape(title, "http://localhost:8081") for title in manual()]


@pytest.mark.parametrize("sensors", [SENSORS, None], ids=["named", "all"])
@pytest.mark.parametrize("title", manual())
def test_unwanted_sensors_are_passed_over_and_are_no_error(title, sensors, registry):
    write = producer(title, registry.url)
    records = write("a", NOON, {"other": 1.5}) + write("b", NOON, {"temp": -2.5, "other": 3.5})
    samples, source, refused = decoder(documented_shape(title, registry.url), sensors)(records)
    found = [row for row in table(samples) if not np.isnan(row[3])]
    everything = [("a", "other", NOON, 1.5), ("b", "temp", NOON, -2.5), ("b", "other", NOON, 3.5)]
    assert (found, refused) == (everything[1:2] if sensors else everything, {})
    assert source[0] == (1 if sensors else 0)


@pytest.mark.parametrize(
    ("value", "number"),
    [
        *[(7, 7), ("7.5", 7.5), (True, 1), ("OFF", 0), ("9007199254740992", 2**53)],
        *[(None, np.nan), ("NaN", np.nan), (np.nan, np.nan), ("", np.nan)],
        *[("I/O Timeout", BAD), ({"Name": "Pt Created", "Value": 253}, BAD), ([1], BAD)],
        *[("-Infinity", BAD), (10**400, BAD)],
    ],
    ids=lambda value: str(value)[:20],
)
def test_value(value, number):
    np.testing.assert_equal(values({"tag": "t", "value": value}, **ONE_TAG), {"t": number})


@pytest.mark.parametrize(
    ("rule", "good", "bad"),
    [
        (None, [True, None, "Good", "good_local", "OK"], [False, "Bad", "Uncertain", "stale"]),
        ("opcda", [192, 216.0, "192", True], [0, 64, 24]),
        (
            "opcua",
            [0, 0x960000, {}, {"Symbol": "Good"}, "OK (0x0)", "It succeeded. StatusGood (0x0)"],
            [2150694912, 0x40000000, -2144272384, {"Code": 2150694912}, "Good? (0x80310000)"],
        ),
        ("3, Fine", [3, "3", "fine"], [0, 192, "good", True]),
    ],
)
def test_quality(rule, good, bad):
    body = [{"tag": "t", "value": 1, "q": quality} for quality in good + bad]
    found = read(body, **ONE_TAG, quality_field="q", good_quality=rule)
    assert [row[3] for row in found] == [1] * len(good) + [BAD] * len(bad)


@pytest.mark.parametrize("code", [0, 192, "0"])
def test_quality_code_is_never_guessed(code):
    assert "--good-quality" in reason({"tag": "t", "q": code}, **ONE_TAG, quality_field="q")


@pytest.mark.parametrize(
    ("stamp", "unit", "ms"),
    [
        *[(NOON * factor // 1000, None, NOON) for factor in (1, 10**3, 10**6, 10**9)],
        ("1701011200123", None, 1701011200123),  # which would pass for a date in 1701
        ("2026-01-01 13:00:00.1230000+01:00", None, NOON + 123),
        ("2026-01-01T12:00:00", "s", NOON),
        (5000, "ms", 5000),
        (None, "s", NOON),  # the record's own
    ],
)
def test_time(stamp, unit, ms):
    assert read({"tag": "t", "ts": stamp, "value": 1}, **ONE_TAG, time_unit=unit)[0][2] == ms


@pytest.mark.parametrize(
    ("path", "asset"),
    [
        ("id", "inner"),
        ("@message.id", "outer"),
        ("site+unit.0", "north.7"),
        (r"nothing|none|a\.b", "dotted"),
        ("@key", '{"id": "keyed"}'),
        ("@key.id", "keyed"),
        ("@header.x.y", "last"),
        ("=pump.7", "pump.7"),
    ],
)
def test_path(path, asset):
    item = {"id": "inner", "unit": [7], "none": None, "a.b": "dotted", "values": {"temp": 1}}
    body = {"id": "outer", "site": "north", "@key": "forged", "items": [item]}
    rest = {
        "key": b'{"id": "keyed"}',
        "headers": [("x.y", b"first"), ("x.y", b"last"), ("z", b"\xff")],
    }
    found = read(body, **rest, format="json", each="items", asset_field=path)
    assert found == [(asset, "temp", NOON, 1)]


def test_items_may_be_arrays():
    body = {"tag": "t", "points": [[1, 10], [2, 20]]}
    found = read(body, **ONE_TAG, each="points", time_field="0", value_field="1")
    assert found == [("a", "t", 1000, 10), ("a", "t", 2000, 20)]


def test_fields_that_say_something_else_are_no_sensors():
    body = {"meta": {"id": 7, "level": 2}, "ts": 1, "ok": False, "temp": 3}
    found = values(body, format="json", asset_field="meta.id", quality_field="ok")
    assert found == {"meta.level": BAD, "temp": BAD}


def test_pattern_cuts_the_members_of_a_wide_message():
    body = {"p1_temp": 1, "p2_temp": 2, "note": "x"}
    found = read(body, format="json", tag_pattern="(?P<asset>.+)_(?P<sensor>.+)")
    assert found == [("p1", "temp", NOON, 1), ("p2", "temp", NOON, 2)]


def test_kepware():
    tags = [{"id": "L.p1.temp", "v": "71.5"}, {"id": "L.p2.flow", "v": 0, "q": False, "t": 5}]
    body = {"timestamp": NOON + 1, "values": tags}
    assert read(body, format="kepware") == [
        ("L.p1", "temp", NOON + 1, 71.5),
        ("L.p2", "flow", 5000, BAD),
    ]
    assert {row[0] for row in read(body, format="kepware", asset_field="=one")} == {"one"}


def test_opcua():
    payload = {
        "raw": 1,
        "Status": 2**31,  # a field, which says nothing of the others
        "variant": {"Value": {"Type": 8, "Body": "2"}},
        "lost": {"Status": {"Code": 2150694912}},
    }
    frames = [
        {"DataSetWriterId": 7, "Timestamp": "2026-01-01T12:00:01Z", "Payload": payload},
        {"DataSetWriterId": 8},  # a keep-alive
        {"DataSetWriterId": 9, "MessageType": "ua-event", "Payload": {"Severity": 500}},
    ]
    assert read({"PublisherId": "gw", "Messages": frames}, format="opcua") == [
        ("gw.7", sensor, NOON + 1000, value)
        for sensor, value in zip(payload, [1, 2**31, 2, BAD], strict=True)
    ]
    assert values(frames[0], format="opcua")["raw"] == 1
    assert read({"MessageType": "ua-metadata", "MetaData": {}}, format="opcua") == []


def test_telegraf_batch_with_quality_and_measurements():
    fields = [{"temp": 1, "Quality": "OK (0x0)"}, {"temp": 2, "Quality": "Lost (0x80310000)"}]
    metrics = [
        {"name": name, "tags": {"asset": "a"}, "fields": some}
        for name, some in zip(["motor", "cpu"], fields, strict=True)
    ]
    assert read({"metrics": metrics}, format="telegraf") == [
        ("a", "temp", NOON, 1),
        ("a", "temp", NOON, BAD),
    ]
    named = {"each": "metrics?.fields.*", "sensor_field": "name+@name", "value_field": "."}
    found = values({"metrics": metrics}, format="telegraf", **named, skip=["name=cpu"])
    assert found["motor.temp"] == 1
    assert "cpu.temp" not in found


def test_thingsboard_bare_body():
    headers = [("tb_msg_md_deviceName", b"a"), ("tb_msg_md_ts", b"1767268800123")]
    assert read({"temp": 1}, headers=headers, format="thingsboard") == [
        ("a", "temp", NOON + 123, 1)
    ]


def test_connect_key_and_bare_payload():
    key = json.dumps({"schema": {"type": "string"}, "payload": "a"}).encode()
    found = read({"payload": 1}, key=key, format="connect", asset_field="@key.")
    assert found == [("a", "payload", NOON, 1)]


def test_line_protocol():
    lines = rb'''# a comment
my\ pump,asset=a\,b\ c\=d,x=1 n=-3i,u=4u,e=1e3,on=T,off=false,a\ b=2 1767268801000000000

pump,asset=e note="a \"quote\", x=1
and a line",text="7"'''
    assert read(lines.replace(b"0\n", b"0\r\n"), format="influx") == [
        *[
            ("a,b c=d", sensor, NOON + 1000, value)
            for sensor, value in {"n": -3, "u": 4, "e": 1e3, "on": 1, "off": 0, "a b": 2}.items()
        ],
        ("e", "note", NOON, BAD),
        ("e", "text", NOON, 7),
    ]


@pytest.mark.parametrize(
    ("body", "shape", "cause"),
    [
        ({"temp": 1}, {"format": "json"}, "no asset at `asset|device"),
        ({"asset": {}, "temp": 1}, {"format": "json"}, "must be a name"),
        ({"asset": np.nan, "temp": 1}, {"format": "json"}, "must be a name"),
        ({"tag": "t", "q": 10**400}, ONE_TAG | {"quality_field": "q"}, "the quality 1000"),
        ({"asset": "a" * 257, "temp": 1}, {"format": "json"}, "1 to 256 characters"),
        ({"asset": "a", "v": 1}, {"format": "json", "value_field": "v"}, "give --sensor-field"),
        ([{"tag": "t"}, {"tag": "t", "ts": "noon"}], ONE_TAG, "the time 'noon' is neither"),
        ([{"tag": "t"}, {"tag": "t", "ts": 1e300}], ONE_TAG, "not a possible time"),
        ({"value": 1}, ONE_TAG, "no sensor at `tag` (--sensor-field)"),
        ({"temp": 1}, {"format": "kepware"}, "no `values` (--each)"),
        ({"temp": 1}, {"format": "opcua"}, "no `Payload` (--each)"),
        ({"values": [{"id": "temp"}]}, {"format": "kepware"}, "'temp' does not fit --tag-pattern"),
        (b"m,asset=a x=1\nm,asset=a", {"format": "influx"}, "line 2 is not Influx"),
        (b"m,asset=a x=hot", {"format": "influx"}, "'hot' is not line protocol"),
        (b"\0\0\0\0\7{}", {"format": "json"}, "give --registry-url"),
        (b"\0\0\0\0\7{}", {}, "give --registry-url"),
    ],
)
def test_refusal_names_its_cause(body, shape, cause):
    assert cause in reason(body, **shape)


def test_record_with_no_time_at_all_is_refused():
    assert "has a time" in decoder(Shape(**ONE_TAG), None)([record({"tag": "t"})]).refused[0]


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ({"format": "xml"}, "--format"),
        ({"time_unit": "h"}, "--time-unit"),
        ({"asset_field": "a..b"}, "--asset-field 'a..b' is not a path"),
        ({"asset_field": "@header"}, "is not a path"),
        ({"asset_field": ""}, "nothing names the asset"),
        ({"sensor_field": "@name"}, "--each"),
        ({"value_field": "@key"}, "--value-field"),
        ({"each": "a|b"}, "--each"),
        ({"skip": ["heartbeat"]}, "PATH=TEXT"),
        ({"tag_pattern": "("}, "not a regular expression"),
        ({"tag_pattern": "(?P<unit>.*)"}, "must have a group"),
        ({"good_quality": "opcda"}, "needs --quality-field"),
        ({"registry_username": "u"}, "need --registry-url"),
        ({"registry_url": "localhost:8081"}, "must be a URL"),
        ({"registry_url": "http://localhost", "format": "influx"}, "no schemas"),
        ({"registry_url": "http://localhost", "registry_username": "u"}, "needs a password"),
        ({"registry_url": "http://localhost", "registry_ca": __file__}, "PEM"),
    ],
)
def test_wrong_configuration_is_refused_at_once(shape, cause):
    with pytest.raises(InputError, match=cause):
        decoder(Shape(**shape), SENSORS)


def test_key_is_trusted_only_where_it_is_the_asset():
    trusted = [{}, {"registry_url": "http://localhost"}, {"format": "json", "asset_field": "@key"}]
    others = [{"format": name} for name in PRESETS if name != "default"]
    others += [{"asset_field": "@key.id"}, {"each": "rows"}, {"tag_pattern": "(?P<asset>.).*"}]
    assert all(Shape(**shape).keyed_by_asset for shape in trusted)
    assert not any(Shape(**shape).keyed_by_asset for shape in others)


def wide(count):
    return {f"s{number}": 1.5 for number in range(count)}


@pytest.mark.parametrize("title", manual())
def test_size_limit_holds_for_every_shape(title, registry):
    (small,) = producer(title, registry.url)("a", NOON, {"temp": 1.5})
    records = [small, small._replace(value=small.value.ljust(MAX_BYTES + 1)), Record(None)]
    _, source, refused = decoder(documented_shape(title, registry.url), SENSORS)(records)
    assert source.tolist() == [0]
    assert f"the limit is {MAX_BYTES}" in refused[1]
    assert "tombstone" in refused[2]


@pytest.mark.parametrize("sensors", [["s0"], None], ids=["named", "all"])
@pytest.mark.parametrize("title", ["Default", "Flat JSON", "Influx line protocol"])
def test_width_limit(title, sensors):
    write = producer(title, None)
    records = write("a", NOON, wide(MAX_SENSORS)) + write("a", NOON, wide(MAX_SENSORS + 1))
    _, source, refused = decoder(documented_shape(title, None), sensors)(records)
    assert source.tolist() == [0]
    assert f"the limit is {MAX_SENSORS}" in refused[1]


@pytest.mark.parametrize("format", [name for name in PRESETS if name != "influx"])
def test_nesting_limit(format):
    deep = b'{"a":' * 100_000 + b"1" + b"}" * 100_000
    assert f"the limit is {MAX_NESTING}" in reason(deep, format=format)
    in_the_key = reason({"values": {"t": 1}}, key=deep, format=format, asset_field="@key.a")
    assert f"the limit is {MAX_NESTING}" in in_the_key


odd = st.sampled_from(
    [None, True, -1, 1e308, 10**400, np.nan, "", "x", "\ud800", "1e999", "0x", [], {}, [[]], [{}]]
) | st.sampled_from(["0001-01-01T00:00:00+23:59", {"Code": []}, {"a": {"b": None}}, [None, 1]])


@st.composite
def spoiled(draw, good):
    """A good record with a few bytes changed, or with one part of its JSON."""
    value = good.value
    if value.startswith(b"{") and draw(st.booleans()):
        body = [json.loads(value)]
        places = [(body, 0)]
        for holder, place in places:
            inner = holder[place]
            if isinstance(inner, dict | list):
                places += [
                    (inner, p) for p in (inner if type(inner) is dict else range(len(inner)))
                ]
        holder, place = places[draw(st.integers(0, len(places) - 1))]
        holder[place] = draw(odd)
        return good._replace(value=json.dumps(body[0]).encode())
    at, cut = draw(st.integers(0, len(value))), draw(st.integers(0, 4))
    new = draw(st.binary(max_size=4) | st.sampled_from([b"\\", b'"', b"9" * 5000, b"\xff" * 12]))
    key = draw(st.sampled_from([good.key, None, b"\xff"]))
    return good._replace(value=value[:at] + new + value[at + cut :], key=key)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("title", manual())
def test_any_record_is_read_or_refused_whatever_its_neighbours(title, registry):
    good = producer(title, registry.url)("a", NOON, {"temp": 1.5, "flow": 2.5})[0]
    decoders = [decoder(documented_shape(title, registry.url), s) for s in (SENSORS, None)]

    @settings(max_examples=25)
    @given(st.lists(spoiled(good), min_size=8, max_size=8))
    def check(records):
        batch = [good, *records, good]
        for decode in decoders:
            samples, source, refused = decode(batch)
            alone = [decode([one]) for one in batch]
            assert refused == {
                i: why for i, one in enumerate(alone) for why in one.refused.values()
            }
            assert source.tolist() == [i for i, one in enumerate(alone) for _ in one.source]
            assert (source[0], source[-1]) == (0, len(batch) - 1)
            assert repr(table(samples)) == repr([r for one in alone for r in table(one.samples)])
            "".join([*samples.assets, *samples.sensors, *refused.values()]).encode()

    check()

"""`offkilter inspect`, and the survey behind it."""

import uuid
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from confluent_kafka import TopicPartition
from polars.testing import assert_frame_equal

from offkilter.cli.findings import record_lines, survey_lines
from offkilter.data import survey
from offkilter.data.columns import Readings
from offkilter.data.samples import BAD, Samples
from offkilter.errors import InputError
from offkilter.formats.decoders import decoder
from offkilter.formats.shape import Shape
from offkilter.kafka.cluster import READER_GROUP, TIMEOUT, Cluster
from offkilter.kafka.sample import latest_records
from tests.support.command import offkilter
from tests.support.plant import START_MS, pump
from tests.support.shapes import manual, producer, record


def rows(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_file(tmp_path):
    broken = pump(600, asset="pump-2").filter(~pl.int_range(600).is_between(100, 218))
    frame = pl.concat([pump(600), broken.with_columns(temp=5.0)]).with_columns(valve=1)
    frame.write_csv(tmp_path / "pumps.csv")
    lines = rows(offkilter("inspect", tmp_path / "pumps.csv", "--ignore", "power").stdout)

    assert lines[:4] == [
        "1,081 rows",
        "2 assets, 4 sensors, 2026-01-01T00:00:00.000Z to 2026-01-01T00:09:59.000Z",
        "1 gap in 1 asset",
        "Constant: 'valve'",
    ]
    assert "pump-2 4 481 1 s 10 min 1 2 min from 2026-01-01T00:01:39.000Z" in lines
    assert "pump-1 4 600 1 s 10 min 0 -" in lines
    assert f"temp 2 1,081 1 s 0 5 {frame['temp'].max():g} 1 asset" in lines


def test_rates_gaps_and_bad_values_are_the_same_from_rows_and_from_samples(monkeypatch):
    monkeypatch.setattr(survey, "_VALUES_AT_ONCE", 200)
    values = np.full((100, 4), np.nan)
    values[:, 0], values[::10, 1], values[:, 2] = np.arange(100), 7, BAD
    values[41:50] = np.nan  # rows with nothing in them are a gap too
    order = np.random.default_rng(0).permutation(100)
    names = ["fast", "slow", "text", "never"]
    readings = Readings(names, ["a"], np.zeros(100, int), order * 1_000_000, values[order])

    found = survey.survey_readings(readings)
    assert found.assets.row(0) == ("a", 1e6, 3, 91, 0, 99e6, 1, 10e6, 40e6)
    assert found.sensors.sort("name").select("name", "step", "bad", "constant_in").rows() == [
        ("fast", 1e6, 0, 0),
        ("never", None, 0, 0),
        ("slow", 10e6, 0, 1),
        ("text", 1e6, 91, 0),
    ]
    for table, other in zip(found, survey.survey_samples(Samples.of(readings)), strict=True):
        assert_frame_equal(table, other, check_row_order=False)
    assert "Never a number: 'never', 'text'" in survey_lines(found, 20)


def test_large_fleet_with_hostile_names_gives_a_short_plain_page():
    assets = [f"\x1b[2J{number}\n" for number in range(10_000)]
    sensors = ["\x1b]0;title\x07" + "x" * 200]
    readings = Readings(
        sensors, assets, np.arange(10_000), np.zeros(10_000, int), np.ones((10_000, 1))
    )
    lines = list(survey_lines(survey.survey_readings(readings), 20))
    assert "and 9,980 more: see --show" in lines
    assert len(lines) < 30
    assert all(line.isprintable() and len(line) < 200 for line in lines)


@pytest.mark.parametrize(
    ("shape", "key", "finding"),
    [
        (Shape(), b"a", "Every key is the asset"),
        (Shape(), None, "The key is not the asset in 1 record: the worker needs it to be"),
        (Shape("json"), b"a", "Every key is the asset, so --asset-field @key"),
        (Shape("json"), b"b", "The key is not the asset in 1 record: the worker will re-key"),
        (Shape("json", time_field="typo"), b"a", "The time is Kafka's timestamp in 1 of 1"),
    ],
)
def test_findings_on_keys_and_times(shape, key, finding):
    records = [record({"asset": "a", "ts": 1, "values": {"t": 1}}, key=key, timestamp=START_MS)]
    lines = record_lines(records, decoder(shape, None)(records), shape.keyed_by_asset)
    assert any(line.startswith(finding) for line in lines)


def test_topic_is_sampled_from_its_end_and_left_as_it_was(brokers, tmp_path):
    cluster, topic = Cluster(brokers), f"inspected-{uuid.uuid4().hex[:8]}"
    with pytest.raises(InputError, match="is missing"):
        latest_records(cluster, topic, 10)
    cluster.ensure_topic(topic, 3)
    assert latest_records(cluster, topic, 10) == []
    write, client = producer("One tag in a message", None), cluster.producer()
    for second in range(100):
        for one in write("pump-1", START_MS + 1000 * second, {"temp": second, "valve": 1}):
            client.produce(topic, one.value, partition=0)
    for junk in (b'{"tag": "\\u001b[2J"}', b'{"tag": "other"}', b"\x1b[2J"):
        client.produce(topic, junk, partition=1)
    client.produce(topic, b"{}", partition=2, headers={"offkilter-command": "offkilter"})
    assert client.flush(TIMEOUT) == 0

    (config := tmp_path / "shape.yaml").write_text(manual()["One tag in a message"]["yaml"])
    variables = {"OFFKILTER_BROKERS": brokers, "OFFKILTER_TOPIC": topic}
    page = offkilter("inspect", "--config", config, "--records", 44, env=variables).stdout

    assert rows(page)[0] == "43 records: 40 read, 3 refused, 0 with no values"
    assert "temp 1 20 1 s 0 80 99 -" in rows(page)
    assert r"2 refused: the tag '\x1b[2J' does not fit --tag-pattern" in rows(page)
    assert r"partition 1 offset 2: \x1b[2J" in rows(page)
    with closing(cluster.reader(READER_GROUP)) as reader:
        offsets = reader.committed([TopicPartition(topic, n) for n in range(3)], TIMEOUT)
    assert all(partition.offset < 0 for partition in offsets)

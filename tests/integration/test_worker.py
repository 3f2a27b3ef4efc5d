"""The worker, through its commands, on Apache Kafka."""

import json
import re
import subprocess
import sys

import msgspec
import polars as pl
import pytest
from confluent_kafka import TopicPartition

from offkilter.formats.readings import encode_readings
from offkilter.kafka.delivery import Record, produce_all
from offkilter.runtime.outbox import MAX_LETTER_BYTES
from tests.support.command import command_line, offkilter
from tests.support.feed import fleet_rows
from tests.support.moments import freeze, thaw
from tests.support.plant import add, assert_same_events, outline, pump
from tests.support.plant import records as as_records
from tests.support.site import megabytes


@pytest.fixture(scope="module")
def fleet():
    """Six pumps. Each has a fault from row 400 or so to row 700."""
    pumps = [add(pump(900, n, f"pump-{n}"), "flow", -12, 400 + n, 700) for n in range(6)]
    return pl.concat(pumps).sort("time")


def test_replayed_file_gives_the_events_of_its_backtest(site, fleet, tmp_path):
    data, wanted = tmp_path / "fleet.csv", tmp_path / "events.jsonl"
    fleet.write_csv(data)
    offkilter("backtest", site.model_folder, data, "--events", wanted)
    wanted = [json.loads(line) for line in wanted.read_text().splitlines()]
    assert len(wanted) >= 12

    brokers = ("--brokers", site.cluster.brokers)
    site.start_worker()
    watch = command_line("watch", *brokers, "--topic", site.settings.output, "--json")
    with subprocess.Popen(watch, stdout=subprocess.PIPE) as watcher:
        try:
            offkilter("replay", data, *brokers, "--topic", site.settings.input)
            site.wait_until_scored()
            assert_same_events(site.events(), wanted)
            assert_same_events([json.loads(watcher.stdout.readline()) for _ in wanted], wanted)
        finally:
            watcher.kill()
    assert all(
        m.key().decode() == json.loads(m.value())["subject"]
        for m in site.records(site.settings.output)
    )


def test_bad_records_become_dead_letters_and_the_rest_are_scored(site, model):
    frame = add(pump(200), "temp", 35, 150)
    records = as_records(frame)
    bad = {
        30: (b'{"asset": "pump-1", "ts": 17', b"truncated"),
        60: (None, b"tombstone"),
        90: (b"[" * 100, b"nested"),
        100: (records[0][1].replace(b"pump-1", b"pump-2"), b"key is not its asset"),
        110: (b"x" * 999_990, b"malformed"),
        120: (b"x" * 3_000_000, b"3000000 bytes"),
    }
    for offset, (value, _) in bad.items():
        records.insert(offset, (b"pump-1", value))
    site.produce(records, {"compression.type": "gzip", "message.max.bytes": 4_000_000})
    site.start_worker()
    site.wait_until_scored()

    letters = site.records(site.settings.dead_letters)
    letters.sort(key=lambda letter: int(dict(letter.headers())["offset"]))
    for letter, (offset, (value, reason)) in zip(letters, bad.items(), strict=True):
        headers = dict(letter.headers())
        assert (letter.key(), int(headers["offset"])) == (b"pump-1", offset)
        assert reason in headers["reason"]
        if len(value or b"") <= MAX_LETTER_BYTES:
            assert letter.value() == value
        else:
            assert value.startswith(letter.value())
            assert headers["truncated"] == b"true"
    assert ("pump-1", "anomaly", "opened", "temp") in outline(site.events())
    assert_same_events(site.events(), model.backtest(frame).events)


def test_aborted_input_is_not_scored_in_any_codec(site, model, fleet):
    records, poison = as_records(fleet), as_records(add(fleet, "temp", 50))
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    size = len(records) // len(codecs)
    site.start_worker()
    for number, codec in enumerate(codecs):
        settings = {"transactional.id": f"{site.settings.group}-{codec}", "compression.type": codec}
        producer = site.cluster.producer(settings)
        producer.init_transactions(60)
        for pairs, end in (
            (records, producer.commit_transaction),
            (poison, producer.abort_transaction),
        ):
            producer.begin_transaction()
            part = pairs[number * size :][:size]
            produce_all(producer, (Record(site.settings.input, *pair) for pair in part))
            assert producer.flush(60) == 0
            end(60)
    assert len(site.snapshot(site.settings.input, "read_uncommitted")) == 2 * len(records)

    site.wait_until_scored()  # past the last abort's marker too
    assert_same_events(site.events(), model.backtest(fleet).events)


def test_readings_that_retention_removed_are_reported_and_passed_over(site, model):
    frame = add(pump(600), "temp", 35, 500)
    site.replay(frame[:200])
    worker = site.start_worker()
    site.wait_until_scored()
    worker.terminate()
    assert worker.wait(60) == 0

    site.replay(frame[200:])
    number = site.ends(site.settings.input).index(600)
    assert site.group_offsets()[number] == 200
    (removal,) = site.admin.delete_records(
        [TopicPartition(site.settings.input, number, 350)]
    ).values()
    removal.result()
    site.start_worker()
    site.wait_until_scored()

    assert re.search(r"ERROR .* retention removed 150 record.* offset 200", site.log.read_text())
    assert site.events()
    assert_same_events(site.events(), model.backtest(pl.concat([frame[:200], frame[350:]])).events)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_tenfold_compressed_backlog_takes_no_more_memory(site):
    # Unpacked, the backlogs are 80 and 800 MB. Packed, the larger fits in a fetch or two.
    padding = b"," + msgspec.json.encode({"note": "x" * 20_000})[1:]
    worker = site.start_worker("--session-seconds", 90)

    def peak_after(*rows):
        pairs = encode_readings(fleet_rows(*rows))
        freeze(worker)
        site.produce(
            ((key, value[:-1] + padding) for key, value in pairs),
            {"compression.type": "zstd", "queue.buffering.max.kbytes": 20_000},
        )
        thaw(worker)
        site.wait_until_scored()
        return megabytes(worker, "VmHWM")

    site.wait_for_members(1)
    usual = peak_after(0, 330)
    assert peak_after(330, 3630) < usual + 100
    assert not site.records(site.settings.dead_letters)

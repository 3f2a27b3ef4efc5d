"""The worker, through its commands, on Apache Kafka."""

import json
import re
import subprocess
import urllib.error
import urllib.request

import polars as pl
import pytest

from offkilter.readings.frames import Layout, read_frame
from offkilter.readings.messages import encode_readings
from tests.support.command import command_line, offkilter
from tests.support.plant import add, assert_same_events, outline, pump
from tests.support.waiting import wait_until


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
    assert len(wanted) == 12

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


@pytest.mark.parametrize(("stop", "status"), [("terminate", 0), ("kill", -9)])
def test_restart_in_mid_incident_carries_on(site, model, fleet, stop, status):
    # Score half of each fault; stop; score the rest with a new worker.
    site.replay(fleet[: 6 * 550])
    worker = site.start_worker()
    site.wait_until_scored()
    assert [action for _, _, action, _ in outline(site.events())] == ["opened"] * 6
    getattr(worker, stop)()
    assert worker.wait(30) == status

    site.replay(fleet[6 * 550 :])
    site.start_worker()
    site.wait_until_scored()
    assert_same_events(site.events(), model.backtest(fleet).events)
    assert "Traceback" not in site.log.read_text()


def test_bad_records_become_dead_letters_and_the_rest_are_scored(site, model):
    frame = add(pump(200), "temp", 35, 150)
    records = list(encode_readings(read_frame(frame, Layout())))
    records.insert(30, (b"pump-1", b'{"asset": "pump-1", "ts": 17'))
    records.insert(60, (b"pump-1", None))
    site.produce(records)
    site.start_worker()
    site.wait_until_scored()

    broken, tombstone = site.records(site.settings.dead_letters)
    assert (broken.key(), broken.value()) == records[30]
    assert (tombstone.key(), tombstone.value()) == records[60]
    assert dict(broken.headers())["offset"] == b"30"
    assert dict(tombstone.headers())["offset"] == b"60"
    assert b"truncated" in dict(broken.headers())["reason"]
    assert b"tombstone" in dict(tombstone.headers())["reason"]
    assert outline(site.events()) == [("pump-1", "anomaly", "opened", "temp")]
    assert_same_events(site.events(), model.backtest(frame).events)


def test_http_serves_probes_and_no_table(site):
    site.start_worker("--http-port", 0)
    address = wait_until(lambda: re.search(r"http://127\S+", site.log.read_text()), "probes")[0]

    def status(path):
        try:
            return urllib.request.urlopen(address + path).status
        except urllib.error.HTTPError as error:
            return error.code

    assert status("/healthz") == 200
    wait_until(lambda: status("/readyz") == 200, "readiness")
    assert site.log.read_text().count("scoring from offset 0") == 3
    assert [status(path) for path in ("/", "/table/", "/table/assets/")] == [404] * 3

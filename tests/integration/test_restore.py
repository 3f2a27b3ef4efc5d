"""Stored state: an earlier version's, compacted, and too large for one record."""

import dataclasses
import random
import re
import urllib.error
import urllib.request

import numpy as np
import pytest

import offkilter
from offkilter.data.columns import Readings
from offkilter.kafka.replay import replay_readings
from offkilter.model.backtest import run_backtest
from offkilter.model.folder import write_folder
from offkilter.model.format import versioned
from tests.fixtures import MODEL
from tests.support.feed import SENSORS, fleet_rows
from tests.support.plant import START_MS, assert_same_events
from tests.support.rig import Rig, stumble_to_the_end
from tests.support.state import rows_learned
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def bulky():
    """A model with as much state for each asset as hundreds of sensors would take."""
    trained = offkilter.load(MODEL).trained
    return versioned(
        dataclasses.replace(trained, window=trained.window._replace(block_rows=60_000))
    )


def two_pumps(start, end):
    readings = fleet_rows(start, end)
    return readings.take(np.isin(readings.asset, [0, 3]))


def test_state_over_a_megabyte_outlives_crashes(bulky):
    rig = Rig(bulky)
    rig.send(two_pumps(0, 2000))
    assert min(stumble_to_the_end(rig, random.Random(0))) > 0
    assert_same_events(rig.events(), run_backtest(bulky, two_pumps(0, 2000)).events)
    assert (
        len(rig.stored().asset("pump-0").snapshot) > 2**20 > max(map(len, rig.changelog.values()))
    )


def test_restart_from_a_compacted_changelog_of_large_states(site, bulky, tmp_path):
    # Score; kill in mid-incident; compact; hold the restore up with an open transaction; go on.
    site.model_folder, changelog = tmp_path / "bulky", site.settings.changelog
    write_folder(bulky, site.model_folder)
    tiny_segments = {"segment_bytes": str(2**20), "min_cleanable_dirty_ratio": "0"}
    site.cluster.ensure_topic(changelog, 3, cleanup_policy="compact", **tiny_segments)
    worker = site.start_worker("--session-seconds", 3, "--checkpoint-seconds", 3600)
    for start, end in (0, 200), (200, 300), (300, 400):
        replay_readings(site.cluster, site.settings.input, two_pumps(start, end))
        site.wait_until_scored()
    worker.kill()
    progress = [partition.progress() for partition in site.stored() if partition.progress()]
    assert any(each.replay_from < each.published for each in progress)
    assert site.snapshot(site.settings.output)

    def copies():
        return sum(m.key().endswith(b"/0/asset/pump-3") for m in site.snapshot(changelog))

    wait_until(lambda: copies() == 1, "compaction")

    blocker = site.cluster.producer(
        {"transactional.id": changelog, "transaction.timeout.ms": 600_000}
    )
    blocker.init_transactions(60)
    blocker.begin_transaction()
    blocker.produce(changelog, b"\xff", b"0/0/progress", partition=0)
    assert blocker.flush(60) == 0
    site.log.write_text("")
    worker = site.start_worker("--http-port", 0)
    site.wait_for_log("partition 1: scoring")
    site.wait_for_log("partition 2: scoring")
    address = re.search(r"http://127\S+", site.log.read_text())[0]
    assert [status(address + path) for path in ("/healthz", "/readyz")] == [200, 503]
    blocker.abort_transaction(60)
    wait_until(lambda: status(address + "/readyz") == 200, "readiness")
    assert [status(address + path) for path in ("/", "/table/", "/table/assets/")] == [404] * 3

    replay_readings(site.cluster, site.settings.input, two_pumps(400, 600))
    site.wait_until_scored()
    worker.terminate()
    assert worker.wait(60) == 0
    assert_same_events(site.events(), run_backtest(bulky, two_pumps(0, 600)).events)
    assert rows_learned(site.stored(), ["pump-0", "pump-3"]) == [600, 600]


def test_retired_assets_are_evicted_and_make_room(site):
    def one_reading_each(names):
        time, values = (
            np.full(len(names), START_MS * 1000),
            np.tile([60, 32, 15, 1.5], (len(names), 1)),
        )
        readings = Readings(SENSORS, names, np.arange(len(names)), time, values)
        replay_readings(site.cluster, site.settings.input, readings)

    def evicted():
        return sum(map(int, re.findall(r"evicted (\d+)", site.log.read_text())))

    one_reading_each([f"old-{number}" for number in range(1000)])
    site.start_worker("--max-assets", 1000, "--checkpoint-seconds", 0.1, "--grace-seconds", 1)
    site.wait_until_scored()
    wait_until(lambda: evicted() == 1000, "eviction")

    one_reading_each([f"new-{number}" for number in range(1000)])
    site.wait_until_scored()
    assert not site.records(site.settings.dead_letters)


def status(url):
    try:
        return urllib.request.urlopen(url).status
    except urllib.error.HTTPError as error:
        return error.code

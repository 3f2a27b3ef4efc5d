"""The commit protocol, with the real store, no broker and a crash at any point."""

import dataclasses
import random

import numpy as np
import pytest

from offkilter.engine.engine import Engine
from offkilter.engine.score.sessions import Graph
from offkilter.errors import InputError
from offkilter.formats.readings import encode_readings
from offkilter.model.backtest import run_backtest
from offkilter.protocol import changelog, commands
from offkilter.protocol.state import StoredAsset
from offkilter.protocol.status import Status
from offkilter.runtime import assets, checkpoint
from offkilter.runtime.assets import IDLE_CHECKPOINTS
from tests.support.feed import PUMPS, fleet_rows
from tests.support.plant import assert_same_events, outline
from tests.support.rig import CrashError, Rig, stumble_to_the_end
from tests.support.state import rows_learned

ROWS = 520  # at the end, some pumps are in a fault and others are not


@pytest.fixture(scope="module")
def trained(model):
    return model.trained


@pytest.fixture
def rig(trained):
    """All of the fleet's `ROWS` scored and stored."""
    rig = Rig(trained)
    rig.send(fleet_rows(0, ROWS))
    rig.finish()
    return rig


def limit_assets(rig, count):
    rig.settings = rig.context.settings = dataclasses.replace(rig.settings, max_assets=count)


def in_incident(events):
    latest = {event["data"]["incident"]: event for event in events}
    return {
        e["data"]["incident"]: e["subject"] for e in latest.values() if "closed" not in e["type"]
    }


def test_steps_come_in_the_documented_order(trained):
    rig = Rig(trained)
    [broker] = rig.brokers
    assert broker.calls == ["fence", "restore"]

    rig.send(fleet_rows(0, ROWS))
    rig.process()
    broker.crashes = True
    with pytest.raises(CrashError):
        rig.commit()
    assert (broker.offsets, rig.output, rig.changelog) == ({}, [], {})

    rig.restart()
    [committer] = rig.committers
    rig.process()
    rig.commit()
    assert broker.calls[-2:] == ["transact", "report"]
    assert broker.offsets == {(rig.settings.input, 0): len(rig.input)}
    assert (rig.stored().progress().replay_from, rig.stored().progress().published) == (
        0,
        len(rig.input),
    )

    rig.commit_clock += rig.settings.checkpoint_seconds + 1
    rig.commit()
    assert rig.stored().progress().replay_from == len(rig.input)

    rig.send(fleet_rows(ROWS, ROWS + 5))
    rig.process()
    committer.leave(lambda: False)
    committer.close()
    assert rig.stored().progress().replay_from == len(rig.input)
    assert (len(rig.context.store), rig.context.cached_assets) == (0, 0)


def spread_over_partitions(rig, readings):
    for number in range(len(rig.tasks)):
        rig.send(readings.take(readings.asset % len(rig.tasks) == number), number)


def test_partitions_share_one_engine_step_and_keep_their_own_transactions(trained, monkeypatch):
    rig, readings, steps, step = Rig(trained, partitions=3), fleet_rows(0, ROWS), [], Engine.step
    monkeypatch.setattr(Engine, "step", lambda *given: steps.append(given) or step(*given))
    spread_over_partitions(rig, readings)
    rig.process()
    assert len(steps) == 1

    rig.committers[1].commit()
    wanted = [e for e in run_backtest(trained, readings).events if e["subject"] in PUMPS[1::3]]
    assert_same_events(rig.events(), wanted)


@pytest.mark.parametrize("seed", range(4))
def test_crashes_change_nothing_where_partitions_share_an_engine(trained, seed):
    rig, readings = Rig(trained, partitions=3, scores="scores"), fleet_rows(0, 350)
    spread_over_partitions(rig, readings)
    rig.command(commands.Freeze, "pump-1", partition=1)
    spread_over_partitions(rig, fleet_rows(350, 360))
    assert min(stumble_to_the_end(rig, random.Random(seed))) > 0
    assert_same_events(rig.events(), run_backtest(trained, fleet_rows(0, 360)).events)
    assert rows_learned([rig.stored(n) for n in range(3)], PUMPS) == [360] * len(PUMPS)
    assert len(rig.published("scores")) == 360 * len(PUMPS)
    assert rig.audits() == ["offkilter.asset.frozen"]


@pytest.mark.parametrize("seed", range(8))
def test_crashes_at_any_point_change_nothing(trained, seed, monkeypatch):
    # Checkpoints span several commits, entries span chunks, and assets are evicted all the time.
    monkeypatch.setattr(checkpoint, "CHECKPOINT_BYTES", 3 * Engine(trained).snapshot_bytes)
    monkeypatch.setattr(assets, "IDLE_CHECKPOINTS", 0)
    monkeypatch.setattr(changelog, "CHUNK_BYTES", 300)
    rng, readings = random.Random(seed), fleet_rows(0, 700)
    records = list(encode_readings(readings))
    bad = sorted(rng.sample(range(len(records)), 9))
    for offset, record in zip(
        bad, [(b"k", b"{"), (b"k", None), (None, records[0][1])] * 3, strict=True
    ):
        records.insert(offset, record)
    rig = Rig(trained)
    rig.send_records(records)

    assert min(stumble_to_the_end(rig, rng)) > 0
    assert_same_events(rig.events(), run_backtest(trained, readings).events)
    assert rows_learned([rig.stored()], PUMPS) == [700] * len(PUMPS)
    assert sorted(offset for offset, _ in rig.dead_letters()) == bad


@pytest.mark.parametrize("seed", range(4))
def test_reading_is_learned_or_refused_never_both_whatever_room_a_repeat_has(trained, seed):
    rng, readings = random.Random(seed), fleet_rows(0, ROWS)
    rig = Rig(trained, max_assets=2)
    rig.send(readings)

    def change_room():
        limit_assets(rig, rng.randrange(2 + 16 * rig.task.position // len(rig.input)))

    stumble_to_the_end(rig, rng, change_room)
    rig.wait(11)  # The first rows of an asset that was admitted at the very end still wait.
    rig.finish()
    refused = [offset for offset, reason in rig.dead_letters() if "--max-assets" in reason]
    assert 0 < len(refused) == len(set(refused)) < len(readings)
    taken = readings.take(np.delete(np.arange(len(readings)), refused))
    assert_same_events(rig.events(), run_backtest(trained, taken).events)
    assert rows_learned([rig.stored()], taken.assets) == np.bincount(taken.asset).tolist()


def test_nothing_is_committed_after_inference_fails(rig, monkeypatch):
    monkeypatch.setattr(Graph, "__call__", lambda *_: 1 / 0)
    rig.send(fleet_rows(ROWS, ROWS + 10))
    with pytest.raises(ZeroDivisionError):
        rig.process()
    committed = dict(rig.changelog)
    with pytest.raises(ZeroDivisionError):
        rig.checkpoint()
    assert rig.changelog == committed


def test_alert_does_not_wait_for_a_checkpoint(trained, monkeypatch):
    monkeypatch.setattr(checkpoint, "CHECKPOINT_BYTES", 1)
    rig = Rig(trained)
    rig.send(fleet_rows(0, 150))
    rig.process()
    rig.task.begin_checkpoint()
    rig.send(fleet_rows(150, 190))
    rig.process()
    rig.commit()

    assert rig.task.checkpointer.is_running
    assert rig.events()
    assert_same_events(rig.events(), run_backtest(trained, fleet_rows(0, 190)).events)


def test_silent_assets_leave_memory_unless_in_trouble_and_return_unchanged(rig, trained):
    troubled = set(in_incident(rig.events()).values())
    assert 0 < len(troubled) < len(PUMPS)
    for _ in range(IDLE_CHECKPOINTS + 2):
        rig.checkpoint()
    assert len(rig.task.assets.cached) == len(PUMPS)  # their silence is still to be reported
    rig.wait(301)
    for _ in range(IDLE_CHECKPOINTS + 2):
        rig.checkpoint()
    assert set(rig.task.assets.cached) == troubled

    limit_assets(rig, 0)  # An asset that has been admitted is never refused.
    rig.send(fleet_rows(ROWS, 2 * ROWS))
    rig.finish()
    faults = [event for event in rig.events() if event["data"]["kind"] != "data"]
    assert_same_events(faults, run_backtest(trained, fleet_rows(0, 2 * ROWS)).events)
    assert len(rig.events()) - len(faults) == 2 * len(PUMPS)
    assert rows_learned([rig.stored()], PUMPS) == [2 * ROWS] * len(PUMPS)


@pytest.mark.parametrize("seed", range(3))
def test_restart_with_another_model_carries_assets_and_incidents_over(rig, trained, seed):
    before = rig.events()
    window = trained.window._replace(block_rows=16)  # Its state is then laid out otherwise.
    newer = dataclasses.replace(trained, version="newer", window=window)
    rig.restart(newer)
    rig.send(fleet_rows(ROWS, 2 * ROWS))
    stumble_to_the_end(rig, random.Random(seed))

    after = rig.events()[len(before) :]
    assert {event["data"]["model"]["version"] for event in after} == {"newer"}
    assert in_incident(before)
    assert not in_incident(before).keys() & in_incident(before + after).keys()
    wanted = run_backtest(trained, fleet_rows(0, 2 * ROWS)).events
    assert sorted(outline(rig.events())) == sorted(outline(wanted))
    assert rows_learned([rig.stored()], PUMPS) == [2 * ROWS] * len(PUMPS)


@pytest.mark.parametrize("key", ["0/0/progress", "0/0/asset/pump-1"])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda entry: bytes([changelog.FORMAT + 1]) + entry[1:], "upgrade Offkilter"),
        (lambda entry: entry[:3] + b"\x09" + entry[4:], "damaged"),  # chunks are missing
        (lambda entry: entry[:-1], "damaged"),
        (lambda entry: b"", "damaged"),
    ],
)
def test_state_that_does_not_fit_is_refused(rig, key, spoil, message):
    def carry_on():
        rig.restart()
        rig.send(fleet_rows(ROWS, ROWS + 1))
        rig.process()

    rig.changelog[key] = spoil(rig.changelog[key])
    with pytest.raises(InputError, match=message):
        carry_on()


def test_entry_that_shrinks_leaves_no_chunk_behind():
    table = {}
    for size in (3 * changelog.CHUNK_BYTES, 10):
        changelog.StateCodec(table, 0).set_asset(
            "a", StoredAsset("model", 0, Status("scoring", 0), True, bytes(size))
        )
    assert list(table) == ["0/0/asset/a"]

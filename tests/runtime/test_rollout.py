"""Several models in one worker, and changing them while it runs."""

import dataclasses
import random
import sys
from pathlib import Path

import polars as pl
import pytest

from offkilter.model.backtest import run_backtest
from offkilter.protocol import commands
from offkilter.runtime.models import Route
from tests.support.feed import PUMPS, fleet_rows
from tests.support.plant import add, assert_same_events, outline, pump, records, row_of, story
from tests.support.rig import Rig, stumble_to_the_end
from tests.support.state import rows_learned

FAN_SENSORS = ["a", "b", "c", "d"]


@pytest.fixture(scope="module")
def fans(model):
    return dataclasses.replace(model.trained, version="fans", sensors=FAN_SENSORS)


def faulty(asset, sensors=None):
    frame = add(pump(400, asset=asset), "temp", 35, 200, 250)
    return frame.rename(dict(zip(frame.columns[2:], sensors, strict=True))) if sensors else frame


def versions(rig):
    return [(event["subject"], event["data"]["model"]["version"]) for event in rig.events()]


@pytest.mark.parametrize("fallback", [True, False])
def test_each_asset_has_the_first_route_that_matches(model, fans, fallback):
    special = dataclasses.replace(model.trained, version="special")
    routes = [Route("pump-7", special), Route("pump-*", model.trained), Route("fan-?", fans)]
    rig = Rig(routes + [Route("*", model.trained)] * fallback)
    frames = [faulty("pump-1"), faulty("pump-7"), faulty("fan-1", FAN_SENSORS), faulty("mill")]
    rig.send_records(record for row in zip(*map(records, frames), strict=True) for record in row)
    rig.finish()

    usual = model.trained.version
    wanted = {"pump-1": usual, "pump-7": "special", "fan-1": "fans"} | {"mill": usual}
    assert sorted(versions(rig)) == sorted(list(wanted.items())[: 3 + fallback] * 2)
    assert ("fan-1", "anomaly", "opened", "a") in outline(rig.events())
    assert ["--route" in reason for _, reason in rig.dead_letters()] == [True] * 400 * (
        1 - fallback
    )


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_many_models_start_no_threads(model):
    def copy(number):
        """ONNX ignores the added field, which gives each copy a session of its own."""
        graphs = {name: g + b"\x32\x01" + bytes([number]) for name, g in trained.graphs.items()}
        return dataclasses.replace(trained, version=str(number), graphs=graphs)

    trained = model.trained
    sent = [record for number in range(40) for record in records(faulty(f"pump-{number}"))]
    threads = len(list(Path("/proc/self/task").iterdir()))
    rig = Rig([Route(f"pump-{number}", copy(number)) for number in range(40)])
    rig.send_records(sent)
    rig.finish()
    assert len({version for _, version in versions(rig)}) == 40
    assert len(list(Path("/proc/self/task").iterdir())) <= threads


def test_incident_and_window_carry_over_a_promotion_and_its_rollback(model, candidate):
    frame = add(add(pump(900), "temp", 35, 200, 400), "flow", -12, 601, 700)
    rig, old, new = Rig(model.trained, scores="scores"), model.trained, candidate.trained
    rig.send_records(records(frame[:300]))
    rig.command(commands.Promote, "*", new)
    rig.send_records(records(frame[300:650]))
    rig.command(commands.Rollback, "*", version=new.version)
    rig.send_records(records(frame[650:]))
    rig.finish()

    events = rig.events()
    assert story(events) == story(model.backtest(frame).events)
    assert [v for _, v in versions(rig)] == [old.version, new.version, new.version, old.version]
    assert events[0]["data"]["incident"] == events[1]["data"]["incident"]
    assert row_of(events[1]) > 400
    assert rig.audits() == ["offkilter.model.promoted", "offkilter.model.rolled_back"]
    assert None not in [row["score"] for row in rig.published("scores")[200:600]]


def test_open_shift_carries_over_and_closes_on_repair(model, candidate):
    frame, rig = add(pump(2200), "temp", 35, 200, 1900), Rig(model.trained)
    rig.send_records(records(frame[:1600]))
    rig.command(commands.Promote, "*", candidate.trained)
    rig.send_records(records(frame[1600:]))
    rig.finish()
    assert story(rig.events()) == story(model.backtest(frame).events)
    assert story(rig.events())[-1] == ("shift", "closed", "temp")


def test_promotion_takes_only_the_assets_that_match_and_fit(model, candidate, fans):
    rig = Rig([Route("fan-*", fans), Route("*", model.trained)])
    rig.command(commands.Promote, "*-1", candidate.trained)
    for frame in faulty("pump-1"), faulty("pump-2"), faulty("fan-1", FAN_SENSORS):
        rig.send_records(records(frame))
    rig.finish()
    assert dict(versions(rig)) == {
        "pump-1": candidate.trained.version,
        "pump-2": model.trained.version,
        "fan-1": "fans",
    }


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"sensors": FAN_SENSORS}, "no served model has its sensors"),
        ({"graphs": {"score": b"no graph"}}, "does not run"),
        (None, "missing"),
    ],
)
def test_unfit_model_is_refused_and_the_old_one_serves(model, changes, reason):
    rig, frame = Rig(model.trained), faulty("pump-1")
    unfit = changes and dataclasses.replace(model.trained, version="unfit", **changes)
    rig.send_records(records(frame[:220]))
    rig.command(commands.Promote, "*", unfit, version="unfit")
    rig.send_records(records(frame[220:]))
    rig.finish()
    assert rig.audits() == ["offkilter.model.refused"]
    assert reason in rig.stored().progress().refusal[1]
    assert_same_events(rig.events(), model.backtest(frame).events)


@pytest.mark.parametrize("seed", range(4))
def test_rollouts_replay_the_same_through_crashes(model, candidate, seed):
    calm, troubled = Rig(model.trained), Rig(model.trained)
    for rig in calm, troubled:
        rig.send(fleet_rows(0, 250))
        rig.command(commands.Promote, "pump-1*", candidate.trained)
        rig.send(fleet_rows(250, 500))
        rig.command(commands.Rollback, "pump-1*", version=candidate.trained.version)
        rig.send(fleet_rows(500, 700))
    calm.finish()
    assert min(stumble_to_the_end(troubled, random.Random(seed))) > 0

    assert len({version for _, version in versions(calm)}) == 2
    assert troubled.audits() == calm.audits()
    assert_same_events(troubled.events(), calm.events())
    assert rows_learned([troubled.stored()], PUMPS) == [700] * len(PUMPS)


@pytest.mark.parametrize("seed", range(2))
def test_scores_are_those_of_the_backtest_each_once(model, seed):
    rig, readings = Rig(model.trained, scores="scores"), fleet_rows(0, 300)
    rig.send(readings)
    stumble_to_the_end(rig, random.Random(seed))
    found = pl.DataFrame(rig.published("scores"), infer_schema_length=None).sort("asset", "time")
    wanted = run_backtest(model.trained, readings).scores.sort("asset", "time")
    assert found["anomaly"].equals(wanted["anomaly"])
    assert found["score"].is_null().equals(wanted["score"].is_null())
    assert (found["score"] - wanted["score"]).abs().max() < 1e-3

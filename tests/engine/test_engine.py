"""An asset's results depend on its own readings so far, and on nothing else."""

import json

import msgspec
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from offkilter.data.frames import Layout, read_frame
from offkilter.data.samples import Samples
from offkilter.engine.engine import Engine
from offkilter.formats.readings import ReadingDecoder
from offkilter_training import train
from tests.support.plant import add, assert_same_events, outline, pump, row_of


def troubled(seed=1, asset="pump-1"):
    """A pump with a blockage at rows 200 to 400, and a dead sensor at rows 500 to 560."""
    return add(add(pump(700, seed, asset), "flow", -12, 200, 400), "power", np.nan, 500, 560)


def in_batches(model, frame, edges, restart=False):
    """The scores and events of `pump-1`, from batches that end at the given rows."""
    readings = read_frame(frame, Layout(), model.trained.sensors)
    engine, scores, events = Engine(model.trained), np.full(len(frame), np.nan), []
    slots = engine.admit(readings.assets)
    for rows in np.split(np.arange(len(frame)), edges):
        batch = readings.take(rows)
        result = engine.step(Samples.of(batch), slots[np.unique(readings.asset[rows])], rows)
        scores[result.aligned.rows.header["origin"]] = result.results.score
        events += [msgspec.to_builtins(e) for e, _, _ in result.raised if e.subject == "pump-1"]
        if restart:
            snapshots, engine = engine.snapshot(slots), Engine(model.trained)
            slots = engine.admit(readings.assets)
            engine.restore(slots, snapshots, engine.schema)
    return scores[frame["asset"] == "pump-1"], events


def assert_as_backtest(model, scores, events):
    wanted = model.backtest(troubled())
    assert len(wanted.events) == 4
    np.testing.assert_allclose(scores, wanted.scores["score"].to_numpy(), rtol=1e-3, atol=1e-4)
    assert_same_events(events, wanted.events)


@pytest.mark.parametrize("size", [1, 7, 256])
@pytest.mark.parametrize("others", [0, 3])
def test_batch_size_and_other_assets_change_nothing(model, size, others):
    neighbours = [troubled(n + 2, f"other-{n}")[13 * n :] for n in range(others)]
    frame = pl.concat([troubled(), *neighbours]).sort("time")
    assert_as_backtest(model, *in_batches(model, frame, range(size, len(frame), size)))


@given(edges=st.lists(st.integers(0, 1400), max_size=8))
def test_state_moves_to_a_new_engine_at_any_row(model, edges):
    frame = pl.concat([troubled(), troubled(2, "other")]).sort("time")
    assert_as_backtest(model, *in_batches(model, frame, sorted(edges), restart=True))


@given(row=st.integers(1, 699), change=st.sampled_from([None, 50, np.nan, 1e200]))
def test_later_rows_change_nothing_earlier(model, row, change):
    altered = troubled()[:row] if change is None else add(troubled(), "temp", change, row)
    whole, other = model.backtest(troubled()), model.backtest(altered)
    assert other.scores["anomaly"][:row].equals(whole.scores["anomaly"][:row])
    np.testing.assert_allclose(
        other.scores["score"][:row], whole.scores["score"][:row], rtol=1e-3, atol=1e-4
    )
    assert_same_events(*([e for e in r.events if row_of(e) < row] for r in (other, whole)))


def test_labels_change_no_alarm(model):
    labels = np.random.default_rng(0).random(700) < 0.3
    plain, labelled = (
        model.backtest(f) for f in (troubled(), troubled().with_columns(label=labels))
    )
    assert labelled.scores.equals(plain.scores)
    assert labelled.events == plain.events


def test_sensors_are_matched_by_name():
    values = [{"a": 1, "b": 2, "c": 3}, {"c": 3, "a": 1, "b": 2}, {"c": 3, "new": 9, "a": 1}]
    messages = [json.dumps({"asset": "p", "ts": 1, "values": v}).encode() for v in values]
    readings, _, refused = ReadingDecoder(["a", "b", "c"])(messages)
    assert not refused
    np.testing.assert_array_equal(readings.values, [[1, 2, 3], [1, 2, 3], [1, np.nan, 3]])


def test_columns_are_matched_by_name(model):
    shuffled = troubled().select("vibration", "time", "power", "temp", "asset", "flow", new=9.0)
    assert model.backtest(shuffled).scores.equals(model.backtest(troubled()).scores)


def test_long_fault_is_one_incident_in_the_users_units(model):
    opened, closed = model.backtest(add(pump(1200), "temp", 35, 200, 900)).events
    assert outline([opened, closed]) == [
        ("pump-1", "anomaly", action, "temp") for action in ("opened", "closed")
    ]
    assert opened["data"]["incident"] == closed["data"]["incident"]
    assert opened["id"] != closed["id"]
    assert 900 < row_of(closed) < 1000
    sensor = opened["data"]["sensors"][0]
    assert sensor["actual"] == pytest.approx(95, abs=7)
    assert sensor["expected"] == pytest.approx(60, abs=3)


def test_worse_fault_on_a_sensor_already_named_updates_the_incident(model):
    mild = add(add(pump(700), "temp", 12, 200, 600), "vibration", 0.4, 200, 600)
    events = model.backtest(add(mild, "vibration", 5, 400, 600)).events
    assert "vibration" in [sensor["name"] for sensor in events[0]["data"]["sensors"]]
    assert [line[2:] for line in outline(events)] == [
        ("opened", "temp"),
        ("updated", "vibration"),
        ("closed", "vibration"),
    ]
    assert 400 <= row_of(events[1]) < 410


def test_missing_sensor_is_a_data_incident_while_the_others_are_scored(model):
    frame = add(add(pump(600), "power", np.nan, 100, 500), "temp", 35, 300, 350)
    assert outline(model.backtest(frame).events) == [
        ("pump-1", "data", "opened", "power"),
        ("pump-1", "anomaly", "opened", "temp"),
        ("pump-1", "anomaly", "closed", "temp"),
        ("pump-1", "data", "closed", "power"),
    ]


@pytest.mark.parametrize("sensor", ["temp", "power"])
@pytest.mark.parametrize("rows", [10, 30, 1400])
def test_missing_sensor_raises_no_anomaly_nor_does_its_return(model, sensor, rows):
    events = model.backtest(add(pump(2000), sensor, np.nan, 100, 100 + rows)).events
    assert [kind for _, kind, _, _ in outline(events)] == ["data"] * 2 * (rows >= 30)


def test_unseen_asset_warms_up_and_is_scored_around_its_own_level():
    fleet = [add(pump(800, n, f"pump-{n}"), "temp", 20 * n) for n in range(4)]
    model = train(pl.concat(fleet))
    newcomer = add(add(pump(1000, 9, "new"), "temp", 75), "temp", -30, 800, 850)
    result, warm_up = model.backtest(newcomer), model.trained.window.history_rows
    assert result.scores["score"].is_null().to_list() == [True] * warm_up + [False] * (
        1000 - warm_up
    )
    assert outline(result.events) == [("new", "anomaly", a, "temp") for a in ("opened", "closed")]
    # A known asset is held to its own level, even one that is normal for another.
    mistaken = model.backtest(add(pump(300, 9, "pump-0"), "temp", 40))
    assert outline(mistaken.events) == [("pump-0", "anomaly", "opened", "temp")]

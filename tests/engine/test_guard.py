"""Adaptation follows harmless drift and hides no fault, under default settings."""

import logging

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from offkilter.engine.adapt.weights import bound_weights
from offkilter_training import train
from tests.support.plant import add, covered, outline, pump, row_of

SPREAD = {"temp": 2, "flow": 1.45, "power": 0.72, "vibration": 0.1}
sensors, directions = st.sampled_from(list(SPREAD)), st.sampled_from([-1, 1])
seeds = st.integers(0, 99)


def test_step_opens_at_once_and_is_never_absorbed(model):
    events = model.backtest(add(pump(5500), "temp", 35, 500)).events
    assert 500 <= row_of(events[0]) < 510
    assert covered(events, 5500)[510:].all()
    assert outline(events) == [
        ("pump-1", "anomaly", "opened", "temp"),
        ("pump-1", "shift", "opened", "temp"),
        ("pump-1", "anomaly", "closed", "temp"),
    ]


@given(
    sensor=sensors,
    direction=directions,
    size=st.floats(6, 1e4),
    start=st.integers(50, 400),
    seed=seeds,
)
def test_any_large_step_is_reported_for_as_long_as_it_lasts(
    model, sensor, direction, size, start, seed
):
    frame = add(pump(4000, seed), sensor, direction * size * SPREAD[sensor], start)
    events = model.backtest(frame).events
    assert outline(events)[0][1:] == ("anomaly", "opened", sensor)
    assert start <= row_of(events[0]) < start + 10
    assert covered(events, 4000)[start + 10 :].all()


@given(sensor=sensors, direction=directions, size=st.floats(0.5, 6), seed=seeds)
def test_a_smaller_step_that_raises_an_alarm_is_not_learned_away(
    model, sensor, direction, size, seed
):
    frame = add(pump(8000, seed), sensor, direction * size * SPREAD[sensor], 100)
    is_open = covered(model.backtest(frame).events, 8000)
    assert is_open[-2000:].all() or is_open.sum() < 100
    assert is_open[-2000:].all() or size < 3


def test_slow_ramp_is_reported_early_and_for_good(model):
    ramp = np.minimum(0.005 * np.arange(9000), 35)
    events = model.backtest(add(pump(9000), "temp", ramp)).events
    assert outline(events)[0][2:] == ("opened", "temp")
    assert 60 + ramp[row_of(events[0])] < 72
    assert covered(events, 9000)[row_of(events[0]) :].all()


@given(sensor=sensors, direction=directions, rows_per_spread=st.integers(5, 2000), seed=seeds)
def test_any_ramp_is_reported_within_six_spreads(model, sensor, direction, rows_per_spread, seed):
    rows = 8 * rows_per_spread + 2000
    spreads = np.clip((np.arange(rows) - 100) / rows_per_spread, 0, 8)
    events = model.backtest(
        add(pump(rows, seed), sensor, direction * SPREAD[sensor] * spreads)
    ).events
    assert sensor in [named["name"] for named in events[0]["data"]["sensors"]]
    assert covered(events, rows)[spreads >= 6].all()


def test_slowly_broken_relation_is_a_shift_though_each_sensor_stays_in_range(model):
    events = model.backtest(add(pump(20_000), "flow", np.linspace(0, 2.5, 20_000))).events
    assert outline(events) == [("pump-1", "shift", "opened", "flow")]


@given(
    other=st.sampled_from(["flow", "power", "vibration"]),
    direction=directions,
    size=st.floats(6, 100),
)
def test_second_fault_after_a_shift_is_a_new_anomaly(model, other, direction, size):
    shifted = add(pump(4300), "temp", 35, 500)
    events = model.backtest(
        add(shifted, other, direction * size * SPREAD[other], 4000, 4030)
    ).events
    assert outline(events)[3:] == [("pump-1", "anomaly", a, other) for a in ("opened", "closed")]
    assert 4000 <= row_of(events[3]) < 4010


@given(length=st.integers(900, 1020), start=st.integers(100, 132), size=st.floats(12, 200))
def test_fault_that_ends_just_before_it_would_settle_is_no_shift(model, length, start, size):
    events = model.backtest(add(pump(1600), "temp", size, start, start + length)).events
    assert outline(events) == [("pump-1", "anomaly", a, "temp") for a in ("opened", "closed")]


def test_small_shift_stays_one_shift_and_closes_soon_after_its_repair(model):
    for seed in range(4):
        events = model.backtest(add(pump(8000, seed), "temp", 6, 100, 7000)).events
        assert [row_of(event) > 7000 for event in events[2:4]] == [False, True]
        assert not covered(events, 8000)[7200:].any()


def test_repair_closes_the_shift_and_is_no_new_fault(model):
    events = model.backtest(add(pump(4000), "temp", 35, 500, 3000)).events
    assert outline(events)[3:] == [("pump-1", "shift", "closed", "temp")]
    assert 3000 <= row_of(events[3]) < 3100


@pytest.fixture(scope="module")
def weathered():
    """Trained while `temp` drifted by 16 degrees."""
    return train(add(pump(8000, seed=100), "temp", 8 * np.sin(np.linspace(0, 2 * np.pi, 8000))))


@given(direction=directions, rows=st.integers(6000, 12_000), seed=seeds)
def test_drift_of_a_size_seen_in_training_stays_quiet(weathered, direction, rows, seed):
    frame = add(pump(rows, seed), "temp", direction * np.linspace(0, 16, rows))
    adapted, frozen = (weathered.backtest(frame, adapt=adapt) for adapt in (True, False))
    assert frozen.scores["anomaly"].sum() > 100
    assert adapted.scores["anomaly"].sum() <= frozen.scores["anomaly"].sum() / 5
    assert "shift" not in [kind for _, kind, _, _ in outline(adapted.events)]


@pytest.mark.parametrize("training_rows", [400, 3000])
def test_normal_rows_give_at_most_one_incident(training_rows):
    model = train(pump(training_rows, seed=7))
    for seed in range(5):
        events = model.backtest(pump(20_000, seed)).events
        assert len({event["data"]["incident"] for event in events}) <= 1


@given(
    sensor=sensors, row=st.integers(0, 500), wild=st.sampled_from([1e200, -1e200, np.inf, np.nan])
)
def test_one_wild_value_passes(model, sensor, row, wild):
    result = model.backtest(add(pump(1000), sensor, wild, row, row + 1))
    scores = result.scores["score"].to_numpy()
    assert np.isfinite(scores[model.trained.window.history_rows :]).all()
    assert scores[row + 300 :].max() < 1
    assert not covered(result.events, 1000)[row + 300 :].any()


@pytest.mark.parametrize("missing", [None, "NaN"])
def test_missing_values_never_read_as_healthy(model, missing):
    frame = add(pump(600), "temp", 35, 200)
    gone = pl.int_range(600).is_between(300, 499)
    blanked = pl.when(gone).then(pl.lit(missing, pl.String)).otherwise(pl.col(*SPREAD).cast(str))
    result = model.backtest(frame.with_columns(blanked.name.keep()))
    assert result.scores["score"][300:500].is_null().all()
    assert [(kind, action) for _, kind, action, _ in outline(result.events)] == [
        ("anomaly", "opened"),
        ("data", "opened"),
        ("data", "closed"),
    ]


def test_set_point_ignores_a_hair_and_reports_a_change(caplog):
    with caplog.at_level(logging.WARNING):
        model = train(pump(1000, seed=100).with_columns(set_point=40.0))
    assert "'set_point' is constant" in caplog.text
    result = model.backtest(pump(900).with_columns(set_point=np.repeat([40, 40.01, 90], 300)))
    assert result.scores["score"].drop_nulls().is_finite().all()
    assert outline(result.events) == [("pump-1", "anomaly", "opened", "set_point")]
    assert 600 <= row_of(result.events[0]) < 610


def test_weights_stay_bounded_and_finite():
    proposed = np.array([[0.3, 0.4], [30, 40], [np.nan, 0], [np.inf, 0]], np.float32)
    current = np.full_like(proposed, 0.1)
    bounded, broken = bound_weights(proposed, current, trained=np.zeros(2, np.float32), bound=1)
    assert broken == 2
    np.testing.assert_allclose(bounded, [[0.3, 0.4], [0.6, 0.8], [0.1, 0.1], [0.1, 0.1]], rtol=1e-6)

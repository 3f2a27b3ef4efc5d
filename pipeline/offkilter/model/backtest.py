"""Runs history through the engine that the worker runs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import polars as pl

from offkilter.engine.engine import Engine
from offkilter.engine.trained import Trained
from offkilter.readings.columns import Array, Readings

_VALUES_PER_BATCH = 1_000_000


@dataclass(frozen=True)
class Backtest:
    """What the worker would have made of some readings. Rows are in their input order."""

    readings: Readings
    scores: pl.DataFrame  # asset, time, score, anomaly
    expected: Array  # [rows, sensors] in the user's units; NaN where there is no score
    blame: Array  # [rows, sensors] an incident sums these to rank its sensors
    events: list[dict[str, Any]]  # as published


def run_backtest(
    trained: Trained,
    readings: Readings,
    *,
    adapt: bool = True,
    on_rows: Callable[[int], object] = lambda rows: None,
) -> Backtest:
    """Score readings in time order. `on_rows` hears of each batch that is done."""
    engine = Engine(trained, adapt=adapt)
    score, anomaly = np.empty(len(readings)), np.empty(len(readings), bool)
    expected = np.empty(readings.values.shape)
    blame = np.empty(readings.values.shape, np.float32)
    events = []
    order = np.argsort(readings.time, kind="stable")
    size = _VALUES_PER_BATCH // len(trained.sensors)
    for start in range(0, len(order), size):
        rows = order[start : start + size]
        outcome = engine.step(readings.take(rows))
        score[rows], anomaly[rows] = outcome.score, outcome.anomaly
        expected[rows], blame[rows] = outcome.expected, outcome.blame
        events += outcome.events
        on_rows(len(rows))
    scores = pl.DataFrame(
        {
            "asset": pl.Series(readings.assets, dtype=pl.String).gather(readings.asset),
            "time": pl.Series(readings.time).cast(pl.Datetime("us", "UTC")),
            "score": pl.Series(score, nan_to_null=True),
            "anomaly": anomaly,
        }
    )
    return Backtest(readings, scores, expected, blame, msgspec.to_builtins(events))

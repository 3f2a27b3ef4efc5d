"""Runs history through the engine that the worker runs."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np
import polars as pl

from offkilter.data.columns import Array, Readings, format_time
from offkilter.data.samples import Samples
from offkilter.engine.align.timing import NEVER, Timing
from offkilter.engine.artifact import ModelArtifact
from offkilter.engine.engine import Engine
from offkilter.engine.results import Raised, RowResults, StepResult

log = logging.getLogger(__name__)

_VALUES_PER_BATCH = 500_000


@dataclass(frozen=True)
class Backtest:
    """What the worker would have made of some readings. Rows are in their input order.

    A reading that shares its row of the grid with later ones has the latest result before it.
    """

    readings: Readings
    scores: pl.DataFrame  # asset, time, score, anomaly
    expected: Array  # [rows, sensors] in the user's units; NaN where there is no score
    attribution: Array  # [rows, sensors] an incident sums these to rank its sensors
    events: list[dict[str, Any]]  # as published


def run_backtest(
    trained: ModelArtifact,
    readings: Readings,
    *,
    adapt: bool = True,
    alert: bool = True,
    on_rows: Callable[[int], object] = lambda rows: None,
) -> Backtest:
    """Score readings as if each had arrived on time. `on_rows` hears of each batch that is done."""
    engine = Engine(for_readings(trained, readings), adapt=adapt, alert=alert)
    slots = engine.admit(readings.assets)
    results = RowResults.unscored(*readings.values.shape)
    ends_row = np.zeros(len(readings), bool)
    raised: list[Raised] = []
    for step in _steps(engine, slots, readings, on_rows):
        origin = step.aligned.rows.header["origin"]
        sent = slice(None) if origin.min(initial=0) >= 0 else origin >= 0
        ends_row[origin[sent]] = True
        for column, found in zip(results, step.results, strict=True):
            column[origin[sent]] = found[sent]
        raised += step.raised

    score, anomaly, expected, attribution = results
    last = engine.last_row_times(slots)
    if readings.timed:
        raised += engine.report_silence(slots, last.max(initial=NEVER) - last)
    if not ends_row.all():
        rows, earlier = _in_between(readings, ends_row, last)
        score[rows], anomaly[rows] = score[earlier], anomaly[earlier]
        expected[rows] = expected[earlier]
    scores = pl.DataFrame(
        {
            "asset": pl.Series(readings.assets, dtype=pl.String).gather(readings.asset),
            "time": pl.Series(readings.time).cast(pl.Datetime("us", "UTC")),
            "score": pl.Series(score, nan_to_null=True),
            "anomaly": anomaly,
        }
    )
    events = msgspec.to_builtins([each.event for each in raised])
    return Backtest(readings, scores, expected, attribution, events)


def for_readings(trained: ModelArtifact, readings: Readings) -> ModelArtifact:
    """Rows with no times are each one row, whatever the model's grid."""
    if readings.timed:
        return trained
    untimed = Timing()
    timing = trained.timing._replace(step=untimed.step, pause=untimed.pause, fill_rows=0)
    return replace(trained, timing=timing)


def in_time_order(readings: Readings) -> Iterator[tuple[Samples, Array]]:
    """Batches of samples, and the number of the reading that each one is."""
    order = np.argsort(readings.time, kind="stable")
    size = max(_VALUES_PER_BATCH // len(readings.sensors), 1)
    for start in range(0, len(order), size):
        rows = order[start : start + size]
        samples, row = Samples.as_sent(readings.take(rows))
        yield samples, rows[row]


def _steps(
    engine: Engine, slots: Array, readings: Readings, on_rows: Callable[[int], object]
) -> Iterator[StepResult]:
    slot_of = dict(zip(readings.assets, slots.tolist(), strict=True))
    for samples, rows in in_time_order(readings):
        yield engine.step(samples, np.array([slot_of[name] for name in samples.assets]), rows)
        on_rows(int(np.count_nonzero(np.diff(rows))) + 1)
    yield engine.flush(slots)


def _in_between(readings: Readings, ends_row: Array, last: Array) -> tuple[Array, Array]:
    """The readings that end no row, and for each the latest one that does."""
    ahead = readings.time > last[readings.asset]
    if ahead.any():
        log.warning(
            "%d reading(s) are dated far after all others of their asset, and are not scored, "
            "first %s",
            ahead.sum(),
            format_time(int(readings.time[ahead].min())),
        )
    order = np.lexsort((readings.time, readings.asset))
    earlier = order[np.maximum.accumulate(np.arange(len(order)) * ends_row[order])]
    same_asset = readings.asset[earlier] == readings.asset[order]
    between = ~ends_row[order] & ~ahead[order] & same_asset
    return order[between], earlier[between]

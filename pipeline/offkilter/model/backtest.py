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
from offkilter.engine.engine import Engine, Outcome
from offkilter.engine.events import Event
from offkilter.engine.silence import report_silence
from offkilter.engine.timing import NEVER, Timing
from offkilter.engine.trained import Trained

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
    blame: Array  # [rows, sensors] an incident sums these to rank its sensors
    events: list[dict[str, Any]]  # as published


def run_backtest(
    trained: Trained,
    readings: Readings,
    *,
    adapt: bool = True,
    on_rows: Callable[[int], object] = lambda rows: None,
) -> Backtest:
    """Score readings as if each had arrived on time. `on_rows` hears of each batch that is done."""
    engine = Engine(for_readings(trained, readings), adapt=adapt)
    score, anomaly = np.full(len(readings), np.nan), np.zeros(len(readings), bool)
    expected = np.full(readings.values.shape, np.nan)
    blame = np.zeros(readings.values.shape, np.float32)
    ends_row = np.zeros(len(readings), bool)
    events: list[Event] = []
    for outcome in _outcomes(engine, readings, on_rows):
        origin = outcome.aligned.rows.origin
        sent = slice(None) if origin.min(initial=0) >= 0 else origin >= 0
        rows = origin[sent]
        score[rows], anomaly[rows], ends_row[rows] = (
            outcome.score[sent],
            outcome.anomaly[sent],
            True,
        )
        expected[rows], blame[rows] = outcome.expected[sent], outcome.blame[sent]
        events += outcome.events

    slots = engine.fleet.slots(readings.assets)
    last = engine.fleet.state.clock["done"][slots]
    if readings.timed:
        events += report_silence(engine, slots, last.max(initial=NEVER) - last)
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
    return Backtest(readings, scores, expected, blame, msgspec.to_builtins(events))


def for_readings(trained: Trained, readings: Readings) -> Trained:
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


def _outcomes(
    engine: Engine, readings: Readings, on_rows: Callable[[int], object]
) -> Iterator[Outcome]:
    for samples, rows in in_time_order(readings):
        yield engine.step(samples, rows)
        on_rows(int(np.count_nonzero(np.diff(rows))) + 1)
    yield engine.flush(readings.assets)


def _in_between(readings: Readings, ends_row: Array, last: Array) -> tuple[Array, Array]:
    """The readings that end no row, and for each the latest one that does."""
    ahead = readings.time > last[readings.asset]
    if ahead.any():
        log.warning(
            "%d reading(s) are dated far after all others of their asset, and are not scored, "
            "first %s",
            *(ahead.sum(), format_time(int(readings.time[ahead].min()))),
        )
    order = np.lexsort((readings.time, readings.asset))
    earlier = order[np.maximum.accumulate(np.arange(len(order)) * ends_row[order])]
    same_asset = readings.asset[earlier] == readings.asset[order]
    between = ~ends_row[order] & ~ahead[order] & same_asset
    return order[between], earlier[between]

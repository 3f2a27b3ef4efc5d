"""Finds a history's grid, and aligns the history to it as the worker will align readings."""

import logging
import math
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from offkilter.data.columns import Array, Readings
from offkilter.data.layout import listed, match_names
from offkilter.data.samples import Samples
from offkilter.engine.align.aligner import align
from offkilter.engine.align.resample import FILLED, IDLE, Rows
from offkilter.engine.align.timing import SECOND, Timing
from offkilter.engine.state.fields import new_clocks
from offkilter.errors import InputError
from offkilter.model.backtest import in_time_order
from offkilter_training.detector import Settings

log = logging.getLogger(__name__)

GRACE_STEPS, PAUSE_STEPS, SILENT_PAUSES = 5, 3, 3
ROUTINE_GAPS = 3  # for each asset: a gap that came this often, such as every night, is no silence
DISTANT_ROWS = 16  # no training window spans a gap of this many
MIN_HOLD, LONGEST_HOLD = 2, 24 * 3600 * SECOND
MAX_FILL_ROWS = 100
STUCK_RUNS = 10  # times the longest run of one value in the history
ALWAYS = 2**31 - 2

_LARGEST = sys.float_info.max  # JSON has no infinity
_CONDITION = re.compile(r"\s*(.+?)\s*(<=|>=|==|=|<|>)\s*(\S+)\s*")


class Gridded(NamedTuple):
    """`readings` are one row after another, with a row of no values where time breaks."""

    readings: Readings
    timing: Timing
    hold_rows: Array
    stuck_rows: Array


def on_grid(readings: Readings, settings: Settings) -> Gridded:
    readings = readings.by_asset()
    timing = _timing(readings, settings)
    rows, mode, _ = aligned = _aligned(readings, timing)
    hold_rows = _hold_rows(rows.take(mode != IDLE), timing, settings)
    if timing.step and hold_rows.min() > 2 * MIN_HOLD:
        # Every sensor may stand still, so a time with no reading means that nothing has changed.
        timing = timing._replace(fill_rows=min(int(hold_rows.min()), MAX_FILL_ROWS))
        rows, mode, _ = aligned = _aligned(readings, timing)
        hold_rows = _hold_rows(rows.take(mode != IDLE), timing, settings)
    if not (running := mode != IDLE).any():
        raise InputError(f"off_when {settings.off_when!r} leaves no row to learn from: check it")
    if (mode != FILLED).sum() < len(readings) / 2 and np.isfinite(readings.values).mean() > 0.5:
        log.warning("readings are averaged to a row each %g s", timing.step / SECOND)
    stuck_rows = _stuck_rows(rows.take(running))
    return Gridded(_with_breaks(*aligned), timing, hold_rows, stuck_rows)


def _timing(readings: Readings, settings: Settings) -> Timing:
    timing = Timing(restart_rows=settings.restart_rows)
    if settings.off_when:
        sensor, low, high = _off_condition(settings.off_when, readings)
        timing = timing._replace(off_sensor=sensor, off_low=low, off_high=high)
    if readings.timed and (step := _step(readings, settings)):
        intervals = _intervals(readings.asset, readings.time)
        routine = np.quantile(intervals, 0.98) if len(intervals) else 0
        pause = max(PAUSE_STEPS * step, round(1.5 * routine))
        recurring = np.sort(intervals)[-ROUTINE_GAPS * len(readings.assets) :][:1].sum()
        silence = max(timing.silence, SILENT_PAUSES * pause, round(1.5 * recurring))
        grace = max(timing.grace, GRACE_STEPS * step)
        timing = timing._replace(step=step, pause=pause, grace=grace, silence=silence)
    return timing.adjusted(silence_seconds=settings.silence_seconds)


def _step(readings: Readings, settings: Settings) -> int:
    """The usual interval of the sensor that reports most often."""
    if settings.interval_seconds:
        return max(round(settings.interval_seconds * SECOND), 1)
    busiest = (~np.isnan(readings.values)).sum(axis=0).argmax()
    time = readings.time - (0 if readings.ages is None else readings.ages[:, busiest])
    sent = ~np.isnan(readings.values[:, busiest])
    intervals = _intervals(readings.asset[sent], time[sent])
    return round(np.median(intervals)) if len(intervals) else 0


def _intervals(asset: Array, time: Array) -> Array:
    intervals: Array = np.diff(time)[np.diff(asset) == 0]
    return np.asarray(intervals[intervals > 0])


def _off_condition(text: str, readings: Readings) -> tuple[int, float, float]:
    """The sensor, and the lowest and highest of its values that mean off."""
    try:
        name, sign, limit = _CONDITION.fullmatch(text).groups()  # type: ignore[union-attr]
        value = float({"true": "1", "false": "0"}.get(limit.lower(), limit))
    except (AttributeError, ValueError) as error:
        raise InputError(f"off_when {text!r}: write it like 'rpm < 50' or 'running = 0'") from error
    if not (found := match_names([name], readings.sensors)):
        raise InputError(f"off_when names {name!r}, and the sensors are {listed(readings.sensors)}")
    low = {"<": -_LARGEST, "<=": -_LARGEST, ">": math.nextafter(value, math.inf)}.get(sign, value)
    high = {">": _LARGEST, ">=": _LARGEST, "<": math.nextafter(value, -math.inf)}.get(sign, value)
    return list(readings.sensors).index(found[name]), low, high


def _aligned(readings: Readings, timing: Timing) -> tuple[Readings, Array, Array]:
    """Rows by asset and time, with the mode of each and how many rows were missed before it."""
    assets, parts = zip(*_pieces(readings, timing), strict=True)
    asset = np.concatenate(assets)
    order = np.argsort(asset, kind="stable")
    header = np.concatenate([part.header for part in parts])[order]
    values = np.concatenate([part.values for part in parts])[order]
    time, origin, mode, missed = (header[name] for name in ("time", "origin", "mode", "missed"))
    labels = None
    if readings.labels is not None:  # a row is faulty if any of its readings is
        last = np.maximum.accumulate(origin)
        faults_so_far = np.cumsum(readings.labels)[last]
        labels = readings.labels[last] | (np.diff(faults_so_far, prepend=0) > 0)
    rows = Readings(readings.sensors, readings.assets, asset[order], time, values, labels)
    return rows, mode, missed


def _pieces(readings: Readings, timing: Timing) -> Iterator[tuple[Array, Rows]]:
    columns = {name: column for column, name in enumerate(readings.sensors)}
    numbers = {name: number for number, name in enumerate(readings.assets)}
    clocks = new_clocks(len(numbers))
    waiting: dict[int, bytes] = {}

    def step(samples: Samples, origin: Array, flush: bool) -> tuple[Array, Rows]:
        slots = np.array([numbers[name] for name in samples.assets], np.int64)
        rows = align(clocks, waiting, timing, columns, samples, slots, origin, flush=flush).rows
        return np.repeat(slots, np.diff(rows.bounds)), rows

    for samples, origin in in_time_order(readings):
        yield step(samples, origin, flush=False)
    yield step(Samples.none(readings.assets), np.zeros(0), flush=True)


def _changes(rows: Readings, sensor: int) -> tuple[Array, Array]:
    """For each run of one value: how many rows it stood for, and how often it was sent."""
    sent = np.flatnonzero(np.isfinite(rows.values[:, sensor]))
    values, asset = rows.values[sent, sensor], rows.asset[sent]
    starts = np.flatnonzero(
        (np.diff(values, prepend=np.nan) != 0) | (np.diff(asset, prepend=-1) != 0)
    )
    return np.diff(sent[starts], append=len(rows)), np.diff(starts, append=len(sent))


def _hold_rows(rows: Readings, timing: Timing, settings: Settings) -> Array:
    """Twice as long as a value routinely stands, whether or not the history repeated it."""
    step = timing.step or SECOND
    if settings.hold_seconds is not None:
        return np.full(len(rows.sensors), min(round(settings.hold_seconds * SECOND / step), ALWAYS))
    stood = [_changes(rows, sensor)[0] for sensor in range(len(rows.sensors))]
    routine = np.array([np.quantile(each, 0.99) if len(each) else 1 for each in stood])
    longest = min(max(LONGEST_HOLD // step, MIN_HOLD), ALWAYS)
    return np.asarray(np.clip(2 * routine, MIN_HOLD, longest).astype(np.int64))


def _stuck_rows(rows: Readings) -> Array:
    """Never, for a sensor that stood still for a twentieth of the history or more."""
    longest = np.array([_changes(rows, s)[1].max(initial=0) for s in range(len(rows.sensors))])
    sent = np.isfinite(rows.values).sum(axis=0) / len(rows.assets)
    return np.where(longest < sent / 20, STUCK_RUNS * longest, ALWAYS)


def _with_breaks(rows: Readings, mode: Array, missed: Array) -> Readings:
    """Held rows get their values, and each stop or long gap becomes one row with none."""
    values = rows.values
    if (mode == FILLED).any():
        known = pl.DataFrame(values, orient="row", nan_to_null=True)
        values = known.select(pl.all().forward_fill().over(pl.Series(rows.asset))).to_numpy()
    idle = mode == IDLE
    broken = (missed >= DISTANT_ROWS) | np.concatenate([[False], idle[:-1]])
    copies = np.where(idle, 0, 1 + broken)
    rows = replace(rows, values=values, timed=False).take(np.repeat(np.arange(len(rows)), copies))
    rows.values[np.cumsum(copies)[copies == 2] - 2] = np.nan
    return replace(rows, time=np.arange(len(rows)) * SECOND)

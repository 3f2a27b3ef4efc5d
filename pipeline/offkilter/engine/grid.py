"""Samples to rows on a model's grid: the same code for training, backtests and the worker."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from offkilter.data.columns import Array
from offkilter.data.samples import Samples
from offkilter.engine.batch import HELD, IDLE, SENT, Rows, compiled, inlined
from offkilter.engine.ordering import GAP_PACES, Arrivals, Cut, cut_rows
from offkilter.engine.timing import NEVER, POINT, Timing


class Aligned(NamedTuple):
    rows: Rows
    fate: Array  # [samples] TAKEN, REPEATED or LATE
    ahead: Array  # points, perhaps of earlier samples, that were set aside for their date
    ahead_asset: Array


def align(
    samples: Samples,
    origin: Array,
    timing: Timing,
    columns: Mapping[str, int],
    clocks: Array,
    waiting: dict[int, bytes],
    slots: Array,
    *,
    flush: bool,
) -> Aligned:
    """The rows that these samples complete. What must wait stays in `waiting`, by slot.

    `origin` numbers each sample, for the caller. `slots` are the assets' places in `clocks`.
    """
    column = np.array([columns.get(name, -1) for name in samples.sensors], np.int64)
    order, bounds = _by_asset(_plain(samples.asset), len(slots))
    arrivals = Arrivals(
        order,
        bounds,
        _plain(samples.time),
        _plain(origin),
        _plain(samples.edges),
        column[samples.sensor],
        _plain(samples.value, np.float64),
    )
    busy = slots[clocks["waiting"][slots] > 0].tolist()
    waited = np.frombuffer(bytearray().join(map(waiting.pop, busy)), POINT)
    cut = cut_rows(clocks, slots, timing, len(columns), waited, arrivals, flush)
    if packed := cut.waiting.tobytes():
        sizes = clocks["waiting"][slots] * POINT.itemsize
        ends, busy = sizes[sizes > 0].cumsum().tolist(), slots[sizes > 0].tolist()
        for slot, start, end in zip(busy, [0, *ends], ends, strict=False):
            waiting[slot] = packed[start:end]
    rows = _lay_out(clocks, slots, timing, len(columns), cut)
    return Aligned(rows, cut.fate, cut.ahead, cut.ahead_asset)


def _plain(array: Array, dtype: type = np.int64) -> Array:
    """In the one memory layout for which the kernels are compiled."""
    return np.require(array, dtype, ["C", "W", "A"])


@compiled
def _by_asset(asset: Array, assets: int) -> tuple[Array, Array]:
    """A stable counting sort."""
    bounds = np.zeros(assets + 1, np.int64)
    for index in asset:
        bounds[index + 1] += 1
    bounds = bounds.cumsum()
    order, free = np.empty(len(asset), np.int64), bounds.copy()
    for sample, index in enumerate(asset):
        order[free[index]] = sample
        free[index] += 1
    return order, bounds


@compiled
def _lay_out(clocks: Array, slots: Array, timing: Timing, width: int, cut: Cut) -> Rows:
    size = len(cut.rows)
    for found in cut.rows:
        size += min(found.missed, timing.fill_rows)
    rows = Rows(
        np.zeros(len(slots) + 1, np.int64),
        np.empty(size, np.int64),
        np.full((size, width), np.nan),
        np.full(size, -1),
        np.empty(size, np.int8),
        np.zeros(size, np.int64),
        np.full((size, 2), NEVER),
    )
    row, counts = 0, np.empty(width, np.int64)
    for asset, slot in enumerate(slots):
        clock = clocks[slot]
        for found in cut.rows[cut.bounds[asset] : cut.bounds[asset + 1]]:
            first, held = cut.points[found.start].time, min(found.missed, timing.fill_rows)
            for place in range(held):
                rows.time[row] = min(found.before + (place + 1) * timing.step, first - 1)
                rows.mode[row] = IDLE if _is_idle(clock, timing, rows.time[row]) else HELD
                row += 1

            silent_at = silence_time(found.before, found.pace, clock.muted_until, timing)
            if found.before != NEVER and first > silent_at and not clock.stopped:
                rows.silence[row, 0], rows.silence[row, 1] = found.before, silent_at
            rows.missed[row] = found.gap * (found.missed - held)
            _average(cut.points, found.start, found.end, rows.values, row, counts)
            last = cut.points[found.end - 1]
            rows.time[row], rows.origin[row] = last.time, last.origin
            if timing.off_sensor >= 0 and math.isfinite(rows.values[row, timing.off_sensor]):
                telling = rows.values[row, timing.off_sensor]
                clock.stopped = timing.off_low <= telling <= timing.off_high
            rows.mode[row] = IDLE if _is_idle(clock, timing, last.time) else SENT
            row += 1
        rows.bounds[asset + 1] = row
    return rows


@inlined
def _average(points: Array, start: int, end: int, values: Array, row: int, counts: Array) -> None:
    counts[:] = 0
    for index in range(start, end):
        sensor, value = points[index].sensor, points[index].value
        if sensor < len(counts):
            counts[sensor] += 1
            if counts[sensor] > 1 and math.isfinite(values[row, sensor]):
                if math.isfinite(value):  # one of bad quality does not spoil the others
                    values[row, sensor] += (value - values[row, sensor]) / counts[sensor]
            else:
                values[row, sensor], counts[sensor] = value, 1


@inlined
def _is_idle(clock: Any, timing: Timing, time: int) -> bool:
    """Whether the asset is off, muted or restarting. Counts this row towards the restart."""
    if clock.stopped or time <= clock.muted_until:
        clock.resting = timing.restart_rows
        return True
    if clock.resting:
        clock.resting -= 1
        return True
    return False


@inlined
def silence_time(last: int, pace: int, muted_until: int, timing: Timing) -> int:
    """When an asset that has sent nothing since `last` counts as silent."""
    return max(last, muted_until) + max(timing.silence, GAP_PACES * pace)

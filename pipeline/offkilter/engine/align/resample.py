"""Averages each row's points into one value for each sensor, and fills the steps between rows."""

import math
from typing import Any, NamedTuple

import numpy as np

from offkilter.data.columns import Array
from offkilter.engine.align.reorder import GAP_INTERVALS, Reordered
from offkilter.engine.align.timing import NEVER, Timing
from offkilter.engine.jit import compiled, inlined

# A row was sent, repeats the last one, or is of an asset that is off, muted or restarting.
SENT, FILLED, IDLE = range(3)

ROW_HEADER = np.dtype(
    [
        ("time", "<i8"),
        ("origin", "<i8"),  # The caller's number for the row's last sample, or -1 if it is FILLED.
        ("mode", "<i8"),
        ("missed", "<i8"),  # How many rows a gap just before this one swallowed.
        ("quiet_since", "<i8"),  # If that gap was a silence, when it began. Otherwise NEVER.
        ("silent_at", "<i8"),  # When it had lasted long enough to be a silence.
    ]
)


class Rows(NamedTuple):
    """Rows on the grid, by asset and time."""

    bounds: Array  # [assets + 1]: each asset's rows.
    header: Array  # [rows]
    values: Array  # [rows, sensors]: NaN where none came, and infinite where its quality was bad.


@compiled
def resample(clocks: Array, slots: Array, timing: Timing, width: int, found: Reordered) -> Rows:
    size = len(found.rows)
    for span in found.rows:
        size += min(span.missed, timing.fill_rows)
    bounds, headers = np.zeros(len(slots) + 1, np.int64), np.empty(size, ROW_HEADER)
    values, counts = np.full((size, width), np.nan), np.empty(width, np.int64)
    row = 0
    for asset, slot in enumerate(slots):
        clock = clocks[slot]
        for span in found.rows[found.bounds[asset] : found.bounds[asset + 1]]:
            first, fills = found.points[span.start].time, min(span.missed, timing.fill_rows)
            for fill in range(fills):
                time = min(span.previous_time + (fill + 1) * timing.step, first - 1)
                _start_header(headers[row], time, -1)
                headers[row].mode = IDLE if _is_idle(clock, timing, time) else FILLED
                row += 1

            header, last = headers[row], found.points[span.end - 1]
            _start_header(header, last.time, last.origin)
            header.missed = span.is_gap * (span.missed - fills)
            silent_at = silence_time(span.previous_time, span.interval, clock.muted_until, timing)
            if span.previous_time != NEVER and first > silent_at and not clock.is_off:
                header.quiet_since, header.silent_at = span.previous_time, silent_at
            _average(found.points, span.start, span.end, values, row, counts)
            if timing.off_sensor >= 0 and math.isfinite(values[row, timing.off_sensor]):
                clock.is_off = timing.off_low <= values[row, timing.off_sensor] <= timing.off_high
            header.mode = IDLE if _is_idle(clock, timing, last.time) else SENT
            row += 1
        bounds[asset + 1] = row
    return Rows(bounds, headers, values)


@inlined
def silence_time(last_row_time: int, interval: int, muted_until: int, timing: Timing) -> int:
    """Return when an asset that has sent nothing since its last row counts as silent."""
    return max(last_row_time, muted_until) + max(timing.silence, GAP_INTERVALS * interval)


@inlined
def _start_header(header: Any, time: int, origin: int) -> None:
    header.time, header.origin, header.missed = time, origin, 0
    header.quiet_since = header.silent_at = NEVER


@inlined
def _average(points: Array, start: int, end: int, values: Array, row: int, counts: Array) -> None:
    counts[:] = 0
    for index in range(start, end):
        sensor, value = points[index].sensor, points[index].value
        if sensor < len(counts):
            counts[sensor] += 1
            if counts[sensor] > 1 and math.isfinite(values[row, sensor]):
                if math.isfinite(value):  # A value of bad quality does not spoil the others.
                    values[row, sensor] += (value - values[row, sensor]) / counts[sensor]
            else:
                values[row, sensor], counts[sensor] = value, 1


@inlined
def _is_idle(clock: Any, timing: Timing, time: int) -> bool:
    """Whether the asset is off, muted or restarting. This row counts towards the restart."""
    if clock.is_off or time <= clock.muted_until:
        clock.restart_rows_left = timing.restart_rows
        return True
    if clock.restart_rows_left:
        clock.restart_rows_left -= 1
        return True
    return False

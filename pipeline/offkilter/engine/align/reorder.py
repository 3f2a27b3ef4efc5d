"""Puts each asset's values in time order, and groups them into rows.

How it works
------------
Each asset has a buffer of pending points, sorted by time and sensor, and a *stream time*: the
latest of its timestamps that we believe. Samples are taken one by one, in the order of arrival.

1. A sample that is more than the grace period behind the stream time is late, and so is one for a
   row that has already been closed. A value that the buffer already has is a duplicate.
2. Otherwise its values join the buffer, and the stream time moves up to it. A jump far ahead is
   believed only once three rows lie beyond it, as after an outage. If the old time carries on
   instead, the points beyond the jump are rejected.
3. The oldest pending row is released if it has every sensor and is next on the grid. Any other
   row waits until the stream time is a grace period past it, and is then closed as it is.

So a stream in order has no delay, and disorder within the grace period changes nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from offkilter.data.columns import Array
from offkilter.engine.align.timing import NEVER, POINT, Timing
from offkilter.engine.jit import compiled, inlined

ACCEPTED, DUPLICATE, LATE = range(3)  # The dispositions of a sample.
MAX_PENDING = 200_000  # With more points of one asset than this, its oldest row stops waiting.
MAX_JUMP_DOUBTS = 2  # A jump is rejected once the old time has advanced this often in spite of it.
GAP_INTERVALS = 3  # An asset that is slower than its model has a gap after this many intervals.

_ROW_SPAN = np.dtype(
    [
        ("start", "<i8"),  # The row has the points from `start` up to `end`.
        ("end", "<i8"),
        ("previous_time", "<i8"),  # The time of the asset's previous row.
        ("interval", "<i8"),  # The asset's observed interval before this row.
        ("missed", "<i8"),  # How many places on the grid since then had no row.
        ("is_gap", "<i8"),  # Whether that is more than is routine.
    ]
)


class Arrivals(NamedTuple):
    """The columns of `Samples`, with the model's sensor numbers (-1 for any other sensor)."""

    order: Array  # The samples' indices, by asset and then by arrival.
    bounds: Array  # [assets + 1]: each asset's part of `order`.
    time: Array
    origin: Array
    edges: Array
    sensor: Array
    value: Array


class Reordered(NamedTuple):
    points: Array
    rows: Array  # The spans of the released rows, by asset and time.
    bounds: Array  # [assets + 1]: each asset's part of `rows`.
    disposition: Array  # [samples]
    pending: Array  # The points that still wait, by asset.
    rejected: Array  # Points that were dated far ahead, and that later readings did not bear out.
    rejected_asset: Array


@compiled
def reorder(
    clocks: Array,
    slots: Array,
    timing: Timing,
    width: int,
    buffered: Array,
    new: Arrivals,
    flush: bool,
) -> Reordered:
    """Add the arrivals to the `buffered` points. With `flush`, no row goes on waiting."""
    size = len(buffered) + len(new.value)
    points, pending, rejected = np.empty(size, POINT), np.empty(size, POINT), np.empty(size, POINT)
    rows = np.empty(len(buffered) + len(new.time), _ROW_SPAN)
    bounds = np.zeros(len(slots) + 1, np.int64)
    disposition, rejected_asset = np.empty(len(new.time), np.int8), np.empty(size, np.int64)
    seen = np.zeros(width + 1, np.bool_)
    head = row_count = restored = pending_count = rejected_count = 0
    for asset, slot in enumerate(slots):
        clock = clocks[slot]
        tail = head + clock.pending_count  # The asset's buffer is points[head:tail].
        _copy(buffered, restored, points, head, clock.pending_count)
        restored += clock.pending_count

        last = new.bounds[asset + 1]
        for place in range(new.bounds[asset], last + flush):  # A flush is one more, empty turn.
            if place < last:
                sample = new.order[place]
                time, before = new.time[sample], tail
                if time < clock.stream_time - timing.grace or time <= clock.closed_until:
                    disposition[sample] = LATE
                    continue
                if time > clock.last_row_time:
                    tail = _insert(points, head, tail, width, new, sample)
                disposition[sample] = ACCEPTED if tail > before else DUPLICATE
                if tail == before:
                    continue
            elif tail == head:
                continue
            else:
                time = NEVER
                if clock.stream_time == NEVER:  # Too few readings came to bear each other out.
                    clock.stream_time = points[head].time

            before, tail = tail, _advance_stream_time(clock, timing, points, head, tail, time)
            _copy(points, tail, rejected, rejected_count, before - tail)
            for _ in range(before - tail):
                rejected_asset[rejected_count], rejected_count = asset, rejected_count + 1
            while head < tail:
                end = _oldest_row_end(clock, timing, points, head, tail, seen, time, place == last)
                if end == head:
                    break
                _release_row(clock, timing, points, head, end, rows[row_count])
                head, row_count, time = end, row_count + 1, NEVER

        clock.pending_count, bounds[asset + 1] = tail - head, row_count
        _copy(points, head, pending, pending_count, clock.pending_count)
        pending_count += clock.pending_count
    return Reordered(
        points,
        rows[:row_count],
        bounds,
        disposition,
        pending[:pending_count],
        rejected[:rejected_count],
        rejected_asset[:rejected_count],
    )


@inlined
def _copy(source: Array, start: int, target: Array, at: int, count: int) -> None:
    for index in range(count):
        target[at + index] = source[start + index]


@inlined
def _insert(points: Array, head: int, tail: int, width: int, new: Arrivals, sample: int) -> int:
    """Insert the sample's values by time and sensor, except duplicates. Return the new tail."""
    time, last = new.time[sample], new.edges[sample + 1] - 1
    has_value = has_sensor = False
    for index in range(new.edges[sample], last + 1):
        sensor, value = new.sensor[index], new.value[index]
        has_sensor |= sensor >= 0
        if sensor >= 0 and not math.isnan(value):
            has_value = True
        elif index == last and has_sensor and not has_value:
            sensor, value = width, np.nan  # A reading of nulls alone still makes a row.
        else:
            continue
        at = tail
        while at > head and (points[at - 1].time, points[at - 1].sensor) > (time, sensor):
            at -= 1
        if at > head and points[at - 1].time == time and points[at - 1].sensor == sensor:
            continue
        for moved in range(tail, at, -1):
            points[moved] = points[moved - 1]
        point = points[at]
        point.time, point.sensor, point.value = time, sensor, value
        point.origin = new.origin[sample]
        tail += 1
    return tail


@inlined
def _advance_stream_time(
    clock: Any, timing: Timing, points: Array, head: int, tail: int, time: int
) -> int:
    """Move the stream time after a sample at `time`. Return the tail, less any rejected points."""
    reach = timing.grace + max(timing.pause, GAP_INTERVALS * clock.observed_interval)
    if clock.stream_time < time <= clock.stream_time + reach:
        clock.stream_time = time
        clock.jump_doubts += 1
    while points[tail - 1].time > clock.stream_time:
        first = _first_after(points, head, tail, clock.stream_time)
        second = _first_after(points, first, tail, points[first].time + timing.step // 2)
        believed = second < tail and points[tail - 1].time > points[second].time + timing.step // 2
        if points[first].time > clock.stream_time + reach and not believed:
            if clock.jump_doubts < MAX_JUMP_DOUBTS:
                return tail
            tail = first
            break
        clock.stream_time = points[first].time
    clock.jump_doubts = 0
    return tail


@inlined
def _first_after(points: Array, low: int, high: int, time: int) -> int:
    """Find the first of points[low:high] that is later than `time`."""
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if points[middle].time > time else (middle + 1, high)
    return low


@inlined
def _oldest_row_end(
    clock: Any,
    timing: Timing,
    points: Array,
    head: int,
    tail: int,
    seen: Array,
    new_time: int,
    flush: bool,
) -> int:
    """Return where the oldest pending row ends, or `head` if it must go on waiting."""
    if points[head].time > clock.stream_time:
        return head
    step, width, first = timing.step, len(seen) - 1, points[head].time
    grid_time = _next_grid_time(clock, step, first)
    is_overdue = clock.stream_time - timing.grace > grid_time + step // 2
    is_due = flush or is_overdue or tail - head > MAX_PENDING
    # A row that starts early belongs to a stream denser than the grid, so more of it will come.
    is_next = 0.55 * step <= first - clock.grid_time < 1.5 * _stride(clock, timing)
    may_be_whole = tail - head >= width and new_time <= grid_time + step // 2
    if not (is_due or (is_next and may_be_whole)):
        return head

    seen[:] = False
    end, sensors = head, 0
    while end < tail:
        point = points[end]
        # A sensor that comes again starts the next row, unless it comes almost at once.
        if point.time > grid_time + (step // 10 if seen[point.sensor] else step // 2):
            break
        sensors += point.sensor < width and not seen[point.sensor]
        seen[point.sensor] = True
        end += 1
    if sensors < width or not is_next:
        if not is_due:
            return head
        clock.closed_until = points[end - 1].time
    return end


@inlined
def _next_grid_time(clock: Any, step: int, first: int) -> int:
    """The grid follows the asset's own phase and drift, but its rows are at least a step apart."""
    return int(max(first, clock.grid_time + step))


@inlined
def _stride(clock: Any, timing: Timing) -> int:
    """The time between this asset's rows: the step, unless it reports much more slowly."""
    return int(clock.observed_interval if clock.observed_interval > timing.pause else timing.step)


@inlined
def _release_row(clock: Any, timing: Timing, points: Array, head: int, end: int, row: Any) -> None:
    grid_time = _next_grid_time(clock, timing.step, points[head].time)
    interval = 0 if clock.grid_time == NEVER else grid_time - clock.grid_time
    if not (timing.step or clock.last_interval):  # With no grid, the first interval sets the pace.
        clock.last_interval = clock.observed_interval = interval
    row.start, row.end = head, end
    row.previous_time, row.interval = clock.last_row_time, clock.observed_interval
    row.missed = max(round(interval / max(_stride(clock, timing), 1)) - 1, 0)
    row.is_gap = interval > max(timing.pause, GAP_INTERVALS * clock.observed_interval)
    clock.observed_interval, clock.last_interval = min(interval, clock.last_interval), interval
    clock.grid_time, clock.last_row_time = grid_time, points[end - 1].time

"""Puts each asset's values in time order, and cuts them into rows.

A row that is whole and next on the grid goes at once. Any other waits until its asset's clock is
a grace period past it. So order costs no delay, and disorder within the grace changes nothing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from offkilter.data.columns import Array
from offkilter.engine.batch import compiled, inlined
from offkilter.engine.timing import NEVER, POINT, Timing

TAKEN, REPEATED, LATE = range(3)  # what becomes of a sample
MAX_WAITING = 200_000  # points of one asset; past this, its oldest row stops waiting
MAX_DOUBT = 2
GAP_PACES = 3  # an asset that is slower than its model has a gap after this many of its intervals

_ROW = np.dtype(
    [
        ("start", "<i8"),  # its points
        ("end", "<i8"),
        ("before", "<i8"),  # the time of the asset's previous row
        ("pace", "<i8"),  # the asset's, before this row
        ("missed", "<i8"),  # places on the grid since then that had no row
        ("gap", "<i8"),  # 1 if that is more than is routine
    ]
)


class Arrivals(NamedTuple):
    """The columns of `Samples`, with the model's sensor numbers (-1 for any other)."""

    order: Array  # the samples' numbers, by asset and then by arrival
    bounds: Array  # [assets + 1] each asset's part of `order`
    time: Array
    origin: Array
    edges: Array
    sensor: Array
    value: Array


class Cut(NamedTuple):
    points: Array
    rows: Array  # by asset and time
    bounds: Array  # [assets + 1] each asset's rows
    fate: Array  # [samples]
    waiting: Array  # the points that still wait, by asset
    ahead: Array  # points that were dated far ahead, and that later readings did not bear out
    ahead_asset: Array


@compiled
def cut_rows(
    clocks: Array,
    slots: Array,
    timing: Timing,
    width: int,
    waited: Array,
    new: Arrivals,
    flush: bool,
) -> Cut:
    """Take the arrivals one by one. With `flush`, no row waits any longer afterwards."""
    room = len(waited) + len(new.value)
    points, waiting, ahead = np.empty(room, POINT), np.empty(room, POINT), np.empty(room, POINT)
    rows, bounds = np.empty(len(waited) + len(new.time), _ROW), np.zeros(len(slots) + 1, np.int64)
    fate, ahead_asset = np.empty(len(new.time), np.int8), np.empty(room, np.int64)
    told = np.zeros(width + 1, np.bool_)
    head = count = restored = kept = set_aside = 0
    for asset, slot in enumerate(slots):
        clock = clocks[slot]
        tail = head + clock.waiting  # its points that wait are those from head to tail
        _copy(waited, restored, points, head, clock.waiting)
        restored += clock.waiting

        last = new.bounds[asset + 1]
        for place in range(new.bounds[asset], last + flush):
            if place < last:
                sample = new.order[place]
                time, before = new.time[sample], tail
                if time < clock.now - timing.grace or time <= clock.sealed:
                    fate[sample] = LATE
                    continue
                if time > clock.done:
                    tail = _add(points, head, tail, width, new, sample)
                fate[sample] = TAKEN if tail > before else REPEATED
                if tail == before:
                    continue
            elif tail == head:
                continue
            else:
                time = NEVER
                if clock.now == NEVER:  # too few readings ever to bear each other out
                    clock.now = points[head].time

            before, tail = tail, _advance(clock, timing, points, head, tail, time)
            _copy(points, tail, ahead, set_aside, before - tail)
            for _ in range(before - tail):
                ahead_asset[set_aside], set_aside = asset, set_aside + 1
            while head < tail:
                end = _next_row(clock, timing, points, head, tail, told, time, place == last)
                if end == head:
                    break
                _note_row(clock, timing, points, head, end, rows[count])
                head, count, time = end, count + 1, NEVER

        clock.waiting, bounds[asset + 1] = tail - head, count
        _copy(points, head, waiting, kept, clock.waiting)
        kept += clock.waiting
    return Cut(
        points,
        rows[:count],
        bounds,
        fate,
        waiting[:kept],
        ahead[:set_aside],
        ahead_asset[:set_aside],
    )


@inlined
def _copy(source: Array, start: int, target: Array, at: int, count: int) -> None:
    for index in range(count):
        target[at + index] = source[start + index]


@inlined
def _add(points: Array, head: int, tail: int, width: int, new: Arrivals, sample: int) -> int:
    """Insert the sample's values by time and sensor, except repeats. Returns the new tail."""
    time, last = new.time[sample], new.edges[sample + 1] - 1
    has_value = has_sensor = False
    for index in range(new.edges[sample], last + 1):
        sensor, value = new.sensor[index], new.value[index]
        has_sensor |= sensor >= 0
        if sensor >= 0 and not math.isnan(value):
            has_value = True
        elif index == last and has_sensor and not has_value:
            sensor, value = width, np.nan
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
        point.time, point.sensor, point.value, point.origin = (
            time,
            sensor,
            value,
            new.origin[sample],
        )
        tail += 1
    return tail


@inlined
def _advance(clock: Any, timing: Timing, points: Array, head: int, tail: int, time: int) -> int:
    """Move the clock. Returns the tail, short of any points that are now set aside.

    A leap is believed once three rows lie beyond it, and disbelieved if the old time carries on.
    """
    reach = timing.grace + max(timing.pause, GAP_PACES * clock.pace)
    if clock.now < time <= clock.now + reach:
        clock.now = time
        clock.doubt += 1
    while points[tail - 1].time > clock.now:
        first = _after(points, head, tail, clock.now)
        second = _after(points, first, tail, points[first].time + timing.step // 2)
        believed = second < tail and points[tail - 1].time > points[second].time + timing.step // 2
        if points[first].time > clock.now + reach and not believed:
            if clock.doubt < MAX_DOUBT:
                return tail
            tail = first
            break
        clock.now = points[first].time
    clock.doubt = 0
    return tail


@inlined
def _after(points: Array, low: int, high: int, time: int) -> int:
    """The first of the points from `low` to `high` that is later than `time`."""
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if points[middle].time > time else (middle + 1, high)
    return low


@inlined
def _next_row(
    clock: Any,
    timing: Timing,
    points: Array,
    head: int,
    tail: int,
    told: Array,
    changed: int,
    flush: bool,
) -> int:
    """Where the oldest row ends, or `head` if it must wait. `changed` is the time that is new."""
    if points[head].time > clock.now:
        return head
    step, width, first = timing.step, len(told) - 1, points[head].time
    beat = _beat(clock, step, first)
    due = flush or clock.now - timing.grace > beat + step // 2 or tail - head > MAX_WAITING
    # A row that starts early is one of a stream denser than the grid, and more of it will come.
    is_next = 0.55 * step <= first - clock.beat < 1.5 * _stride(clock, timing)
    if not (due or (is_next and tail - head >= width and changed <= beat + step // 2)):
        return head

    told[:] = False
    end, sensors = head, 0
    while end < tail:
        point = points[end]
        if point.time > beat + (step // 10 if told[point.sensor] else step // 2):
            break
        sensors += point.sensor < width and not told[point.sensor]
        told[point.sensor] = True
        end += 1
    if sensors < width or not is_next:
        if not due:
            return head
        clock.sealed = points[end - 1].time
    return end


@inlined
def _beat(clock: Any, step: int, first: int) -> int:
    """Beats follow the asset's own phase and drift, but are never less than a step apart."""
    return int(max(first, clock.beat + step))


@inlined
def _stride(clock: Any, timing: Timing) -> int:
    return int(clock.pace if clock.pace > timing.pause else timing.step)


@inlined
def _note_row(clock: Any, timing: Timing, points: Array, head: int, end: int, row: Any) -> None:
    beat = _beat(clock, timing.step, points[head].time)
    interval = 0 if clock.beat == NEVER else beat - clock.beat
    if not (timing.step or clock.interval):  # with no grid, the first interval sets the pace
        clock.interval = clock.pace = interval
    row.start, row.end, row.before, row.pace = head, end, clock.done, clock.pace
    row.missed = max(round(interval / max(_stride(clock, timing), 1)) - 1, 0)
    row.gap = interval > max(timing.pause, GAP_PACES * clock.pace)
    clock.pace, clock.interval = min(interval, clock.interval), interval
    clock.beat, clock.done = beat, points[end - 1].time

"""Collects the rows around each event, for the console's plots.

This is best effort: the rows are no part of the stored state, so a restart loses them.
"""

import numpy as np

from offkilter.data.columns import Array, grown
from offkilter.engine.artifact import ModelArtifact
from offkilter.engine.jit import compiled
from offkilter.engine.results import StepResult
from offkilter.protocol.events import Event
from offkilter.protocol.traces import Series, Trace

ROWS_BEFORE, ROWS_AFTER, SENSORS = 64, 192, 3

Traces = dict[str, Trace]  # By the id of the event that each belongs to.


class Tracer:
    """Owns a ring buffer of each slot's latest rows, centred so that float32 is precise enough."""

    def __init__(self, trained: ModelArtifact) -> None:
        self._centre = trained.stats.centre
        self._columns = {name: column for column, name in enumerate(trained.sensors)}
        self._count = np.zeros(0, np.int64)
        self._time = np.zeros((0, ROWS_BEFORE), np.int64)
        self._values = np.zeros((0, ROWS_BEFORE, 2, len(trained.sensors)), np.float32)
        self._following: dict[int, tuple[Event, int]] = {}  # By slot, with the rows still wanted.

    def admit(self, slots: Array, capacity: int) -> None:
        if capacity > len(self._count):
            self._count, self._time = grown(self._count, capacity), grown(self._time, capacity)
            self._values = grown(self._values, capacity)
        self._count[slots] = 0
        for slot in slots.tolist():
            self._following.pop(slot, None)

    def note(self, traces: Traces, result: StepResult) -> None:
        rows = result.aligned.rows
        if self._following:
            for asset, slot in enumerate(result.slots.tolist()):
                if followed := self._following.pop(slot, None):
                    span = slice(*rows.bounds[asset : asset + 2])
                    self._follow(traces, result, slot, *followed, span)
        for event, slot, row in result.raised:
            asset = int(rows.bounds.searchsorted(row, side="right")) - 1
            start = max(rows.bounds[asset], row + 1 - ROWS_BEFORE)
            self.recall(traces, event, slot, ROWS_BEFORE - (row + 1 - start))
            self._add_rows(traces, event, result, slice(start, row + 1))
            if event.action != "closed":
                span = slice(row + 1, rows.bounds[asset + 1])
                self._follow(traces, result, slot, event, ROWS_AFTER, span)
        ring = self._count, self._time, self._values
        new = rows.header, rows.values, result.results.expected
        _remember(ring, result.slots, rows.bounds, new, self._centre)

    def recall(self, traces: Traces, event: Event, slot: int, count: int = ROWS_BEFORE) -> None:
        """Trace the rows of earlier steps."""
        places = np.arange(max(self._count[slot] - count, 0), self._count[slot]) % ROWS_BEFORE
        actual, expected = (self._values[slot, places] + self._centre).swapaxes(0, 1)
        self._add(traces, event, self._time[slot, places], actual, expected)

    def _follow(
        self, traces: Traces, result: StepResult, slot: int, event: Event, wanted: int, rows: slice
    ) -> None:
        end = min(rows.stop, rows.start + wanted)
        self._add_rows(traces, event, result, slice(rows.start, end))
        if wanted > end - rows.start:
            self._following[slot] = event, wanted - (end - rows.start)

    def _add_rows(self, traces: Traces, event: Event, result: StepResult, part: slice) -> None:
        rows, expected = result.aligned.rows, result.results.expected
        self._add(traces, event, rows.header["time"][part], rows.values[part], expected[part])

    def _add(
        self, traces: Traces, event: Event, time: Array, actual: Array, expected: Array
    ) -> None:
        if (trace := traces.get(event.id)) is None:
            sensors = [Series(sensor.name, [], []) for sensor in event.data.sensors[:SENSORS]]
            trace = traces[event.id] = Trace(event.data.incident, event.subject, [], sensors)
        trace.time += time.tolist()
        for series in trace.sensors:
            column = self._columns[series.name]
            series.actual += actual[:, column].tolist()  # What is not finite is encoded as null.
            series.expected += expected[:, column].tolist()


@compiled
def _remember(
    ring: tuple[Array, Array, Array],
    slots: Array,
    bounds: Array,
    new: tuple[Array, Array, Array],
    centre: Array,
) -> None:
    (count, times, kept), (header, actual, expected) = ring, new
    for asset, slot in enumerate(slots):
        for row in range(max(bounds[asset], bounds[asset + 1] - ROWS_BEFORE), bounds[asset + 1]):
            place = count[slot] % ROWS_BEFORE
            times[slot, place] = header[row].time
            for sensor in range(len(centre)):
                kept[slot, place, 0, sensor] = actual[row, sensor] - centre[sensor]
                kept[slot, place, 1, sensor] = expected[row, sensor] - centre[sensor]
            count[slot] += 1

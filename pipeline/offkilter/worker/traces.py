"""The rows around each event, for the console's plots. Best effort: they are no part of state."""

import msgspec
import numpy as np

from offkilter.data.columns import Array
from offkilter.engine.batch import compiled
from offkilter.engine.engine import Outcome
from offkilter.engine.events import Event
from offkilter.engine.state import grown
from offkilter.engine.trained import Trained

ROWS_BEFORE, ROWS_AFTER, SENSORS = 64, 192, 3


class Series(msgspec.Struct):
    name: str
    actual: list[float | None]
    expected: list[float | None]


class Trace(msgspec.Struct):
    """Some rows of an incident's leading sensors. `time` is microseconds since 1970."""

    incident: str
    asset: str
    time: list[int]
    sensors: list[Series]


class Tracer:
    """Keeps the latest rows of each slot, less the sensors' centres so that float32 will do."""

    def __init__(self, trained: Trained) -> None:
        self._normal = trained.normal
        self._columns = {name: column for column, name in enumerate(trained.sensors)}
        self._count = np.zeros(0, np.int64)
        self._time = np.zeros((0, ROWS_BEFORE), np.int64)
        self._values = np.zeros((0, ROWS_BEFORE, 2, len(trained.sensors)), np.float32)
        self._following: dict[str, tuple[Event, int]] = {}  # by asset, with the rows still wanted
        self._traces: dict[str, Trace] = {}  # by the event that each belongs to

    def admit(self, slots: Array, room: int) -> None:
        if room > len(self._count):
            self._count, self._time = grown(self._count, room), grown(self._time, room)
            self._values = grown(self._values, room)
        self._count[slots] = 0

    def note(self, outcome: Outcome) -> None:
        rows = outcome.aligned.rows
        if self._following:
            for index, asset in enumerate(outcome.assets):
                if followed := self._following.pop(asset, None):
                    self._follow(outcome, *followed, rows.bounds[index], rows.bounds[index + 1])
        for event, row in zip(outcome.events, outcome.event_rows, strict=True):
            index = int(rows.bounds.searchsorted(row, side="right")) - 1
            start = max(rows.bounds[index], row + 1 - ROWS_BEFORE)
            self.recall(event, outcome.slots[index], ROWS_BEFORE - (row + 1 - start))
            self._add_rows(outcome, event, slice(start, row + 1))
            if not event.type.endswith("closed"):
                self._follow(outcome, event, ROWS_AFTER, row + 1, rows.bounds[index + 1])
        _remember(
            *(self._count, self._time, self._values, outcome.slots, rows.bounds),
            *(rows.time, rows.values, outcome.expected, self._normal.centre),
        )

    def recall(self, event: Event, slot: int, most: int = ROWS_BEFORE) -> None:
        """Trace the rows of earlier steps."""
        places = np.arange(max(self._count[slot] - most, 0), self._count[slot]) % ROWS_BEFORE
        actual, expected = (self._values[slot, places] + self._normal.centre).swapaxes(0, 1)
        self._add(event, self._time[slot, places], actual, expected)

    def take(self) -> list[Trace]:
        traces, self._traces = self._traces, {}
        return [trace for trace in traces.values() if trace.time]

    def _follow(self, outcome: Outcome, event: Event, wanted: int, start: int, end: int) -> None:
        self._add_rows(outcome, event, slice(start, min(end, start + wanted)))
        if wanted > end - start:
            self._following[event.subject] = event, wanted - (end - start)

    def _add_rows(self, outcome: Outcome, event: Event, part: slice) -> None:
        rows = outcome.aligned.rows
        self._add(event, rows.time[part], rows.values[part], outcome.expected[part])

    def _add(self, event: Event, time: Array, actual: Array, expected: Array) -> None:
        if (trace := self._traces.get(event.id)) is None:
            sensors = [Series(sensor.name, [], []) for sensor in event.data.sensors[:SENSORS]]
            trace = self._traces[event.id] = Trace(event.data.incident, event.subject, [], sensors)
        trace.time += time.tolist()
        for series in trace.sensors:
            column = self._columns[series.name]
            series.actual += actual[:, column].tolist()  # what is not finite is encoded as null
            series.expected += expected[:, column].tolist()


@compiled
def _remember(
    count: Array,
    times: Array,
    kept: Array,
    slots: Array,
    bounds: Array,
    time: Array,
    actual: Array,
    expected: Array,
    centre: Array,
) -> None:
    for asset, slot in enumerate(slots):
        for row in range(max(bounds[asset], bounds[asset + 1] - ROWS_BEFORE), bounds[asset + 1]):
            place = count[slot] % ROWS_BEFORE
            times[slot, place] = time[row]
            for sensor in range(len(centre)):
                kept[slot, place, 0, sensor] = actual[row, sensor] - centre[sensor]
                kept[slot, place, 1, sensor] = expected[row, sensor] - centre[sensor]
            count[slot] += 1

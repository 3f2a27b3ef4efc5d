"""An incident's traces, merged by time."""

from dataclasses import dataclass, field

import numpy as np

from offkilter.data.columns import Array
from offkilter.data.series import usual_step
from offkilter.protocol.events import MAX_NAMED_SENSORS

FIRST_ROWS, LATEST_ROWS = 256, 768  # of an incident with more, the rest is dropped
_HOLE_STEPS = 256  # a longer hole would squeeze the rows on either side of it
_ARRAY_BYTES = 256  # beside its numbers


@dataclass(frozen=True, eq=False)
class Rows:
    """Never changed, so that a page can be drawn from it while more traces come."""

    time: Array = field(default_factory=lambda: np.zeros(0, np.int64))  # in order, each once
    sensors: dict[str, Array] = field(default_factory=dict)  # [rows, 2]: actual, expected

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes + _ARRAY_BYTES for array in (self.time, *self.sensors.values()))

    def merged(self, later: "Rows") -> "Rows":
        time = np.union1d(self.time, later.time)
        names = list(dict.fromkeys([*later.sensors, *self.sensors]))[:MAX_NAMED_SENSORS]
        sensors = {name: np.full((len(time), 2), np.nan) for name in names}
        for part in self, later:
            places = np.searchsorted(time, part.time)
            for name in sensors.keys() & part.sensors.keys():
                sensors[name][places] = part.sensors[name]
        if len(time) <= FIRST_ROWS + LATEST_ROWS:
            return Rows(time, sensors)
        kept = np.r_[:FIRST_ROWS, -LATEST_ROWS:0]
        return Rows(time[kept], {name: values[kept] for name, values in sensors.items()})

    def stretches(self) -> list[tuple[int, int]]:
        """The first row of each run between long holes, and the row after its last."""
        if not len(self.time):
            return []
        holes = np.flatnonzero(np.diff(self.time) > _HOLE_STEPS * usual_step(self.time)) + 1
        return list(zip([0, *holes.tolist()], [*holes.tolist(), len(self.time)], strict=True))

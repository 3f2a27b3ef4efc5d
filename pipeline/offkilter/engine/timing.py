"""Event time: a model's grid, and each asset's own clock. All times are microseconds."""

from typing import NamedTuple

import numpy as np

from offkilter.data.columns import Array

SECOND = 1_000_000
NEVER = -(2**62)


class Timing(NamedTuple):
    """The defaults suit a history with no times: each distinct time of an asset is then a row."""

    step: int = 0  # from one row to the next
    pause: int = 0  # the longest routine time between rows; a longer one is a gap
    grace: int = 10 * SECOND  # how far behind its asset's clock a reading may arrive
    silence: int = 300 * SECOND  # with no reading for this long, an asset is silent
    fill_rows: int = 0  # where values are sent on change, the most rows that repeat the last one
    off_sensor: int = -1  # the asset is switched off while this sensor is from low to high
    off_low: float = 0.0
    off_high: float = 0.0
    restart_rows: int = 0  # left unscored after the asset was off or muted

    def adjusted(
        self, grace_seconds: float | None = None, silence_seconds: float | None = None
    ) -> "Timing":
        grace = self.grace if grace_seconds is None else round(grace_seconds * SECOND)
        silence = self.silence if silence_seconds is None else round(silence_seconds * SECOND)
        return self._replace(grace=grace, silence=silence)


CLOCK = np.dtype(
    [
        ("now", "<i8"),  # the latest time that is believed
        ("doubt", "<i8"),  # times that `now` has advanced while readings far ahead of it waited
        ("waiting", "<i8"),  # points that are in no row yet
        ("done", "<i8"),  # the time of the latest row
        ("sealed", "<i8"),  # the time of the latest row that stopped waiting
        ("beat", "<i8"),  # the latest row's place on the grid
        ("interval", "<i8"),  # from the beat before that one
        ("pace", "<i8"),  # the shorter of the last two intervals
        ("stopped", "<i8"),  # 1 while the off-condition holds
        ("muted_until", "<i8"),
        ("resting", "<i8"),  # restart rows still to come
    ]
)

# One value. The sensor after the model's last marks a reading that had none.
POINT = np.dtype([("time", "<i8"), ("sensor", "<i8"), ("value", "<f8"), ("origin", "<i8")])


def new_clocks(count: int) -> Array:
    clocks = np.zeros(count, CLOCK)
    for name in ("now", "done", "sealed", "beat", "muted_until"):
        clocks[name] = NEVER
    return clocks

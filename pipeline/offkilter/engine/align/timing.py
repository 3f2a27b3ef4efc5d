"""A model's grid in event time. All times and durations are microseconds."""

from typing import NamedTuple

import numpy as np

SECOND = 1_000_000
NEVER = -(2**62)

# One value of one sensor. A sensor number past the model's last marks a reading with no values.
POINT = np.dtype([("time", "<i8"), ("sensor", "<i8"), ("value", "<f8"), ("origin", "<i8")])


class Timing(NamedTuple):
    """The defaults suit a history with no times: each distinct time of an asset is then a row."""

    step: int = 0  # The time from one row to the next.
    pause: int = 0  # The longest routine time between rows. A longer one is a gap.
    grace: int = 10 * SECOND  # How far behind its asset's stream time a reading may arrive.
    silence: int = 300 * SECOND  # An asset that sends nothing for this long is silent.
    fill_rows: int = 0  # Where values are sent on change, up to this many rows repeat the last.
    off_sensor: int = -1  # The asset is switched off while this sensor is from low to high.
    off_low: float = 0.0
    off_high: float = 0.0
    restart_rows: int = 0  # This many rows go unscored after the asset was off or muted.

    def adjusted(
        self, grace_seconds: float | None = None, silence_seconds: float | None = None
    ) -> "Timing":
        grace = self.grace if grace_seconds is None else round(grace_seconds * SECOND)
        silence = self.silence if silence_seconds is None else round(silence_seconds * SECOND)
        return self._replace(grace=grace, silence=silence)

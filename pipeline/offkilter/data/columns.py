"""The one shape that readings take inside Offkilter."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
# The years 1 to 9999, less a margin for rounding: what an event's `time` can spell.
EARLIEST, LATEST = -6.2e16, 2.53e17
UNSENT = -1  # the age of a value that a row does not have


@dataclass(frozen=True)
class Readings:
    """Rows of many assets. They need be in no order, and on no grid."""

    sensors: Sequence[str]
    assets: Sequence[str]  # each name once
    asset: Array  # [rows] int64 index into `assets`
    time: Array  # [rows] int64 microseconds since 1970
    values: Array  # [rows, sensors] float64, NaN where missing and infinite where of bad quality
    labels: Array | None = None  # [rows] bool, true on a known fault
    timed: bool = True  # otherwise the times only number each asset's rows, a second apart
    ages: Array | None = None  # [rows, sensors] if values have their own times: how much earlier

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: Array | slice) -> Self:
        """The chosen rows, naming only the assets among them."""
        kept, asset = np.unique(self.asset[rows], return_inverse=True)
        return type(self)(
            self.sensors,
            [self.assets[index] for index in kept],
            asset,
            self.time[rows],
            self.values[rows],
            None if self.labels is None else self.labels[rows],
            self.timed,
            None if self.ages is None else self.ages[rows],
        )

    def by_asset(self) -> Self:
        """Sorted by asset, and then by time."""
        return self.take(np.lexsort((self.time, self.asset)))


def grown(array: Array, length: int) -> Array:
    """Return a longer copy. The new items are zero, and take no memory until they are used."""
    larger = np.zeros((length, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def epoch_to_microseconds(numbers: Array) -> Array:
    """Read epoch numbers as seconds, milli-, micro- or nanoseconds, by their size."""
    size = np.abs(numbers)
    factor = np.select([size < 1e11, size < 1e14, size < 1e17], [1e6, 1e3, 1.0], 1e-3)
    microseconds: Array = np.rint(numbers * factor)
    return microseconds


def format_time(microseconds: int) -> str:
    """RFC 3339 in UTC, to the millisecond unless there is more to say."""
    precision = "microseconds" if microseconds % 1000 else "milliseconds"
    moment = EPOCH + microseconds * MICROSECOND
    return moment.isoformat(timespec=precision).replace("+00:00", "Z")

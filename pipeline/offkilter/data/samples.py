"""Values as they arrive, before they are aligned into rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple, Protocol, Self

import numpy as np

from offkilter.data.columns import UNSENT, Array, Readings

BAD = np.inf  # a value of bad quality. NaN is one that was not sent, so the last one may still hold


@dataclass(frozen=True)
class Samples:
    """Each sample is one asset's values at one time: a single tag, or all of them."""

    sensors: Sequence[str]  # each name once
    assets: Sequence[str]  # each name once
    asset: Array  # [samples] int64 index into `assets`
    time: Array  # [samples] int64 microseconds since 1970
    edges: Array  # [samples + 1] int64: sample i has the values from edges[i] up to edges[i + 1]
    sensor: Array  # [values] int64 index into `sensors`
    value: Array  # [values] float64

    @classmethod
    def of(cls, readings: Readings) -> Self:
        rows, width = readings.values.shape
        return cls(
            readings.sensors,
            readings.assets,
            readings.asset,
            readings.time,
            np.arange(rows + 1) * width,
            np.tile(np.arange(width), rows),
            readings.values.ravel(),
        )

    @classmethod
    def as_sent(cls, readings: Readings) -> tuple[Self, Array]:
        """As `of`, but a value with its own time is its own sample. Also the row of each sample."""
        if readings.ages is None:
            return cls.of(readings), np.arange(len(readings))
        row, sensor = np.nonzero(readings.ages != UNSENT)
        time = readings.time[row] - readings.ages[row, sensor]
        order = np.lexsort((time, row))
        row, sensor, edges = row[order], sensor[order], np.arange(len(row) + 1)
        columns = readings.asset[row], time[order], edges, sensor, readings.values[row, sensor]
        return cls(readings.sensors, readings.assets, *columns), row

    @classmethod
    def none(cls, assets: Sequence[str] = ()) -> Self:
        empty = np.zeros(0, np.int64)
        return cls([], assets, empty, empty, np.zeros(1, np.int64), empty, np.zeros(0))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Put the parts one after another. Assets of the same name are one asset."""
        parts = [cls.none(), *parts]
        assets, asset = renumbered([(part.assets, part.asset) for part in parts])
        return replace(cls.stack(parts), assets=assets, asset=asset)

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self:
        """Put the parts one after another, and their lists of assets too, whatever the names."""
        if len(parts) == 1:
            return parts[0]
        sensors, sensor = renumbered([(part.sensors, part.sensor) for part in parts])
        firsts = accumulate((len(part.assets) for part in parts), initial=0)
        return cls(
            sensors,
            [name for part in parts for name in part.assets],
            np.concatenate(
                [part.asset + first for part, first in zip(parts, firsts, strict=False)]
            ),
            np.concatenate([part.time for part in parts]),
            np.cumsum(np.concatenate([[0], *(np.diff(part.edges) for part in parts)])),
            sensor,
            np.concatenate([part.value for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.time)

    def take(self, chosen: Array) -> Self:
        """The chosen samples, naming only the assets among them."""
        kept, asset = np.unique(self.asset[chosen], return_inverse=True)
        first, count = self.edges[:-1][chosen], np.diff(self.edges)[chosen]
        edges = np.concatenate([[0], np.cumsum(count)])
        values = np.arange(edges[-1]) + np.repeat(first - edges[:-1], count)
        return type(self)(
            self.sensors,
            [self.assets[index] for index in kept.tolist()],
            asset,
            self.time[chosen],
            edges,
            self.sensor[values],
            self.value[values],
        )


def renumbered(parts: list[tuple[Sequence[str], Array]]) -> tuple[list[str], Array]:
    """Several lists of names, each with indices into it, as one."""
    numbers: dict[str, int] = {}
    indices = [
        np.array([numbers.setdefault(name, len(numbers)) for name in names], np.int64)[own]
        for names, own in parts
    ]
    return list(numbers), np.concatenate(indices)


class Consumed(Protocol):
    """A Kafka record."""

    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> int: ...  # milliseconds since 1970
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def headers(self) -> Sequence[tuple[str, bytes | None]]: ...


class Decoded(NamedTuple):
    """A record gives any number of samples, or is refused whole."""

    samples: Samples
    source: Array  # [samples] int64, ascending: the index of each sample's record
    refused: dict[int, str]  # the reason, by index of record


class UnavailableError(Exception):
    """Decoding needs a service that does not answer. The same records may be tried again."""


Decoder = Callable[[Sequence[Consumed]], Decoded]

"""Values as they arrive, before they are aligned into rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np

from offkilter.readings.columns import Array, Readings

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

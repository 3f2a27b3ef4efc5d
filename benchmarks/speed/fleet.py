"""The readings that every consumer is given."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

FIRST_SECOND = 1_767_225_600
FAULT_ROWS = 8
FIRST_FAULT_ROW = 40  # past every detector's warm-up
_VALUES_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Fleet:
    """Assets that each send a reading a second. Now and then one has a short, plain fault."""

    assets: int = 1000
    sensors: int = 8
    stagger: int = 32  # assets start over this many seconds, so that they do not adapt in step
    fault_every: int | None = 50_000  # readings
    seed: int = 1

    @property
    def sensor_names(self) -> list[str]:
        return [f"sensor_{number}" for number in range(self.sensors)]

    def count(self, seconds: int) -> int:
        """How many readings there are before this second."""
        return int((seconds - np.arange(self.assets) % self.stagger).clip(0).sum())

    def frame(self, start: int, stop: int) -> pl.DataFrame:
        """The readings of these seconds, in order of time."""
        second, asset = np.divmod(np.arange(start * self.assets, stop * self.assets), self.assets)
        row = second - asset % self.stagger
        second, asset, row = second[row >= 0], asset[row >= 0], row[row >= 0]
        load = np.sin(second / 10 + asset) * np.linspace(0, 3, self.sensors)[:, None]
        values = 50 + load + np.random.default_rng([self.seed, start]).standard_normal(load.shape)
        if self.fault_every:
            spell = (row - FIRST_FAULT_ROW) // FAULT_ROWS
            chosen = (asset + 7919 * spell) % (self.fault_every // FAULT_ROWS) == 0
            values[0, chosen & (spell >= 0)] += 30
        columns = dict(zip(self.sensor_names, values.round(4), strict=True))
        frame = pl.DataFrame({"asset": asset, "ts": (FIRST_SECOND + second) * 1000, **columns})
        return frame.with_columns(asset=pl.format("pump-{}", "asset"))

    def records(self, start: int, stop: int) -> Iterator[pl.DataFrame]:
        """The same as Kafka's `key` and `value`, with their `ts`, a few megabytes at a time."""
        message = pl.struct("asset", "ts", values=pl.struct(self.sensor_names)).struct.json_encode()
        step = max(1, _VALUES_AT_ONCE // (self.assets * self.sensors))
        for second in range(start, stop, step):
            yield self.frame(second, min(second + step, stop)).select(
                "ts", key=pl.col("asset").cast(pl.Binary), value=message.cast(pl.Binary)
            )

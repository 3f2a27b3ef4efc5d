"""What a step of the engine returns."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from offkilter.data.columns import Array
from offkilter.data.samples import Samples
from offkilter.engine.align.aligner import Aligned
from offkilter.engine.align.resample import Rows
from offkilter.engine.jit import compiled
from offkilter.engine.score.batching import MicroBatch
from offkilter.protocol.events import Event


class RowResults(NamedTuple):
    """What scoring has made of each row."""

    score: Array  # 1.0 is the threshold. NaN while warming up or off, and for a row with no values.
    is_anomalous: Array
    expected: Array  # [rows, sensors], in the user's units.
    attribution: Array  # [rows, sensors]: an incident sums these to rank its sensors.

    @classmethod
    def unscored(cls, rows: int, sensors: int) -> Self:
        return cls(
            np.full(rows, np.nan),
            np.zeros(rows, bool),
            np.full((rows, sensors), np.nan),
            np.zeros((rows, sensors), np.float32),
        )


@compiled
def scatter(batch: MicroBatch, found: RowResults, results: RowResults) -> None:
    """Copy what was found for a micro-batch, without its padding, into the results of all rows."""
    for asset in range(len(batch.slots)):
        for step in range(batch.length[asset]):
            row = batch.row[asset, step]
            results.score[row] = found.score[asset, step]
            results.is_anomalous[row] = found.is_anomalous[asset, step]
            for sensor in range(results.expected.shape[1]):
                results.expected[row, sensor] = found.expected[asset, step, sensor]
                results.attribution[row, sensor] = found.attribution[asset, step, sensor]


class Raised(NamedTuple):
    """An event, with the slot of its asset and the row that caused it (-1 if none did)."""

    event: Event
    slot: int
    row: int


class StepResult(NamedTuple):
    """The rows that a step completed. They are not always those of the step's own samples."""

    slots: Array  # [assets]
    aligned: Aligned
    results: RowResults
    raised: list[Raised]  # In the order of the times of their rows.
    steps_taken: int = 0  # These count the blocks that were learned, and those that were not.
    steps_refused: int = 0

    def split(self, parts: Sequence[Samples]) -> Iterator["StepResult"]:
        """Yield the result for each of the parts that were stacked to make the step's samples."""
        (bounds, header, values), disposition, rejected, rejected_asset = self.aligned
        asset = sample = 0
        for part in parts:
            next_asset, next_sample = asset + len(part.assets), sample + len(part)
            first, last = bounds[asset], bounds[next_asset]
            is_own = (asset <= rejected_asset) & (rejected_asset < next_asset)
            aligned = Aligned(
                Rows(
                    bounds[asset : next_asset + 1] - first, header[first:last], values[first:last]
                ),
                disposition[sample:next_sample],
                rejected[is_own],
                rejected_asset[is_own] - asset,
            )
            yield StepResult(
                self.slots[asset:next_asset],
                aligned,
                RowResults(*(column[first:last] for column in self.results)),
                [r._replace(row=r.row - first) for r in self.raised if first <= r.row < last],
            )
            asset, sample = next_asset, next_sample

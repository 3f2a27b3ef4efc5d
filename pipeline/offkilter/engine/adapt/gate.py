"""The learning gate: the one place that decides what an asset may learn from.

A row may be learned if it scored as normal and every sensor had a sound value. A block's rows are
learned together when the block is full, unless an anomaly is open by then, or an operator has
frozen the asset.
"""

from typing import NamedTuple

import numpy as np

from offkilter.data.columns import Array
from offkilter.engine.artifact import AdaptationPolicy
from offkilter.engine.jit import compiled
from offkilter.engine.score.batching import MicroBatch


class Permits(NamedTuple):
    """What each of some assets may learn from its full block."""

    weights: Array  # [assets, rows]: 1 for the rows that may train its weights.
    trend: Array  # [assets, rows]: 1 for the rows that may move its level.
    is_in_fault: Array  # [assets]: an open anomaly holds its level still.
    may_settle: Array  # [assets]: that anomaly may in time become the new level.


@compiled
def mark_learnable(
    learnable: Array, batch: MicroBatch, in_block: Array, is_normal: Array, faults: Array
) -> None:
    """Mark the batch's rows. With them, each asset's block has `in_block` rows."""
    for asset, slot in enumerate(batch.slots):
        start = in_block[asset] - batch.length[asset]
        for step in range(batch.length[asset]):
            is_learnable = is_normal[asset, step]
            for sensor in range(faults.shape[2]):
                is_learnable &= not faults[asset, step, sensor]
            learnable[slot, start + step] = is_learnable


def permits(
    learnable: Array, is_frozen: Array, has_anomaly: Array, policy: AdaptationPolicy
) -> Permits:
    """All arrays are those of the assets whose blocks are full."""
    rows = learnable * ~(is_frozen | has_anomaly)[:, None]
    if policy.trend_takes_faults:
        never = np.zeros_like(has_anomaly)
        return Permits(rows, np.ones_like(rows) * ~is_frozen[:, None], never, never)
    return Permits(rows, rows, has_anomaly, has_anomaly & ~is_frozen)

"""Samples to rows. Training, backtests and the worker all align by this one function."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from offkilter.data.columns import Array
from offkilter.data.samples import Samples
from offkilter.engine.align.reorder import Arrivals, reorder
from offkilter.engine.align.resample import Rows, resample
from offkilter.engine.align.timing import POINT, Timing
from offkilter.engine.jit import compiled


class Aligned(NamedTuple):
    rows: Rows
    disposition: Array  # [samples]: ACCEPTED, DUPLICATE or LATE.
    rejected: Array  # Points, perhaps of earlier samples, that were dated too far ahead.
    rejected_asset: Array


def align(
    clocks: Array,
    pending: dict[int, bytes],
    timing: Timing,
    columns: Mapping[str, int],
    samples: Samples,
    slots: Array,
    origin: Array,
    *,
    flush: bool,
) -> Aligned:
    """Return the rows that these samples complete. Points that must wait stay in `pending`.

    `slots` has the place of each of the samples' assets in `clocks` and `pending`. `origin`
    numbers the samples, so that the caller can tell which of them a row came from.
    """
    column = np.array([columns.get(name, -1) for name in samples.sensors], np.int64)
    order, bounds = _group_by_asset(_contiguous(samples.asset), len(slots))
    arrivals = Arrivals(
        order,
        bounds,
        _contiguous(samples.time),
        _contiguous(origin),
        _contiguous(samples.edges),
        column[samples.sensor],
        _contiguous(samples.value, np.float64),
    )
    waiting = slots[clocks["pending_count"][slots] > 0].tolist()
    buffered = np.frombuffer(bytearray().join(map(pending.pop, waiting)), POINT)
    found = reorder(clocks, slots, timing, len(columns), buffered, arrivals, flush)
    if packed := found.pending.tobytes():
        sizes = clocks["pending_count"][slots] * POINT.itemsize
        ends, waiting = sizes[sizes > 0].cumsum().tolist(), slots[sizes > 0].tolist()
        for slot, start, end in zip(waiting, [0, *ends], ends, strict=False):
            pending[slot] = packed[start:end]
    rows = resample(clocks, slots, timing, len(columns), found)
    return Aligned(rows, found.disposition, found.rejected, found.rejected_asset)


def _contiguous(array: Array, dtype: type = np.int64) -> Array:
    """Numba would compile the stages again for each other memory layout."""
    return np.require(array, dtype, ["C", "W", "A"])


@compiled
def _group_by_asset(asset: Array, assets: int) -> tuple[Array, Array]:
    """A stable counting sort. Returns the order, and each asset's bounds in it."""
    bounds = np.zeros(assets + 1, np.int64)
    for index in asset:
        bounds[index + 1] += 1
    bounds = bounds.cumsum()
    order, free = np.empty(len(asset), np.int64), bounds.copy()
    for sample, index in enumerate(asset):
        order[free[index]] = sample
        free[index] += 1
    return order, bounds

"""Splits a batch into turns, each of which is one call of the detector.

An asset adapts after each block of its rows, so a block's rows can be scored together, and beside
those of other assets, but its blocks must follow one another.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from offkilter.engine.trained import Rules
from offkilter.readings.columns import Array


class Turn(NamedTuple):
    """A run of rows from each of several assets, none of which crosses the end of a block."""

    slots: Array  # [assets]
    first: Array  # [assets] where the asset's run starts in `order`
    length: Array  # [assets]
    order: Array  # the batch's row numbers, sorted by asset
    width: int  # the longest run
    warming: bool  # these rows only fill the window


def turns(slots: Array, filled: Array, rules: Rules, most_rows: int) -> Iterator[Turn]:
    """Turns for rows of the given slots, whose windows hold `filled[slot]` rows so far."""
    if not len(slots):
        return
    order = np.argsort(slots, kind="stable")
    slots = slots[order]
    new_asset = np.diff(slots, prepend=-1) != 0
    place = filled[slots] + _count_since(new_asset) - rules.history_rows
    block = np.maximum(place // rules.block_rows, -1)  # the warm-up is block -1

    first = np.flatnonzero(new_asset | (np.diff(block, prepend=-2) != 0))
    count = np.diff(first, append=len(slots))
    # Runs share a turn only with runs of like length, since the shorter ones are padded.
    size_class = np.where(block[first] < 0, -1, np.ceil(np.log2(count))).astype(np.int64)
    rank = _count_since(new_asset[first]) * 64 + size_class
    by_rank = np.argsort(rank, kind="stable")
    first, count, size_class = first[by_rank], count[by_rank], size_class[by_rank]
    slots = slots[first]

    edges = np.flatnonzero(np.diff(rank[by_rank], prepend=-2))
    widths = np.maximum.reduceat(count, edges).tolist()
    for (start, end), width in zip(pairwise([*edges.tolist(), len(first)]), widths, strict=True):
        most_assets, warming = max(1, most_rows // width), bool(size_class[start] < 0)
        for at in range(start, end, most_assets):
            part = slice(at, min(at + most_assets, end))
            yield Turn(slots[part], first[part], count[part], order, width, warming)


def _count_since(restart: Array) -> Array:
    """0, 1, 2, ... starting again wherever `restart` is true."""
    index = np.arange(len(restart))
    counts: Array = index - np.maximum.accumulate(index * restart)
    return counts

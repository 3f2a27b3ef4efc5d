"""Splits a batch into turns, each of which is one call of the detector.

An asset adapts after each block of its rows, so a block's rows can be scored together, and beside
those of other assets, but its blocks must follow one another.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from offkilter.data.columns import Array
from offkilter.engine.batch import IDLE, Rows, compiled, inlined
from offkilter.engine.trained import Rules

_SIZE_CLASSES = 64
_MAX_PADDING = 4


class Turn(NamedTuple):
    """A run of rows from each of several assets, none of which crosses the end of a block."""

    slots: Array  # [assets]
    first: Array  # [assets] the row at which the asset's run starts
    length: Array  # [assets]
    width: int  # the longest run
    warming: bool  # these rows are not scored


def turns(rows: Rows, slots: Array, counters: Array, rules: Rules, most: int) -> Iterator[Turn]:
    """Turns of about `most` rows at most."""
    padded = len(slots) * np.diff(rows.bounds).max(initial=0)
    few = bool(len(rows.time) <= most and padded <= _MAX_PADDING * len(rows.time))
    runs = _runs(rows, slots, counters, rules, few)
    if not runs.shape[1]:
        return
    rank, slots, first, length = np.ascontiguousarray(runs[:, np.argsort(runs[0], kind="stable")])
    edges = [0, *(np.flatnonzero(rank[1:] != rank[:-1]) + 1).tolist()]
    widths = np.maximum.reduceat(length, edges).tolist()
    for (start, end), width in zip(pairwise([*edges, len(rank)]), widths, strict=True):
        most_assets, warming = max(1, most // width), bool(rank[start] % _SIZE_CLASSES == 0)
        for at in range(start, end, most_assets):
            part = slice(at, min(at + most_assets, end))
            yield Turn(slots[part], first[part], length[part], width, warming)


@inlined
def rows_kept(filled: int, mode: int, missed: int, history: int) -> int:
    """How much of a window is left for this row. After a gap, fresh rows must replace the old."""
    if mode == IDLE:
        return 0
    return min(filled, max(history - 2 * missed, 0)) if missed else filled


@compiled
def _runs(rows: Rows, slots: Array, counters: Array, rules: Rules, few: bool) -> Array:
    """[4, runs]: rank, slot, first row and length. Runs of one rank can share a turn."""
    history, full = rules.history_rows, rules.history_rows + rules.block_rows
    runs, count = np.empty((4, len(rows.time)), np.int64), 0
    for asset, slot in enumerate(slots):
        filled, row, end, nth = counters[slot].filled, rows.bounds[asset], rows.bounds[asset + 1], 0
        while row < end:
            first, warming = row, False
            while row < end:
                idle = rows.mode[row] == IDLE
                kept = rows_kept(filled, rows.mode[row], rows.missed[row], history)
                if row == first:
                    warming = idle or kept < history
                elif warming != (idle or kept < history) or (kept < filled and not warming):
                    break
                filled, row = kept + (not idle), row + 1
                if filled in (history, full):
                    break
            filled = history if filled == full else filled
            # Runs share a turn only with runs of like length, since the shorter ones are padded.
            # Among few rows, another call would cost more than that padding.
            size_class = 0 if warming else 1 + (0 if few else math.ceil(math.log2(row - first)))
            runs[0, count], runs[1, count] = nth * _SIZE_CLASSES + size_class, slot
            runs[2, count], runs[3, count] = first, row - first
            count, nth = count + 1, nth + 1
    return runs[:, :count]

"""Splits rows into micro-batches, each of which is one call of the detector.

An asset adapts after each block of its rows. So the rows of a block can be scored together, and
beside those of other assets, but an asset's blocks must follow one another.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from offkilter.data.columns import Array
from offkilter.engine.align.resample import IDLE, ROW_HEADER, Rows
from offkilter.engine.artifact import WindowSize
from offkilter.engine.jit import compiled, inlined

_SIZE_CLASSES = 64  # Runs that warm up take the first half of these, and scored runs the second.
_MAX_PADDING = 4


class MicroBatch(NamedTuple):
    """A run of consecutive rows from each of several assets. No run crosses the end of a block.

    A short run is padded to the length of the longest, by repeating its last row.
    """

    slots: Array  # [assets]
    length: Array  # [assets]
    row: Array  # [assets, rows]: each row's index in the `Rows` that it was cut from.
    header: Array  # [assets, rows]
    values: Array  # [assets, rows, sensors]
    is_warming: bool  # These rows only fill windows, and are not scored.


def micro_batches(
    rows: Rows, slots: Array, filled: Array, size: WindowSize, max_rows: int
) -> Iterator[MicroBatch]:
    """Yield batches of about `max_rows` at most. `filled` counts the rows in each window."""
    count = len(rows.header)
    if not count:
        return
    padded = len(slots) * np.diff(rows.bounds).max()
    is_small = bool(count <= max_rows and padded <= _MAX_PADDING * count)
    runs = _runs(rows, slots, filled, size, is_small)
    rank, slots, first, length = np.ascontiguousarray(runs[:, np.argsort(runs[0], kind="stable")])
    edges = [0, *(np.flatnonzero(rank[1:] != rank[:-1]) + 1).tolist()]
    widths = np.maximum.reduceat(length, edges).tolist()
    for (start, end), width in zip(pairwise([*edges, len(rank)]), widths, strict=True):
        is_warming = bool(rank[start] % _SIZE_CLASSES < _SIZE_CLASSES // 2)
        max_assets = max(1, max_rows // width)
        for at in range(start, end, max_assets):
            part = slice(at, min(at + max_assets, end))
            row, header, values = _gather(rows, first[part], length[part], width)
            yield MicroBatch(slots[part], length[part], row, header, values, is_warming)


@compiled
def _gather(rows: Rows, first: Array, length: Array, width: int) -> tuple[Array, Array, Array]:
    shape, sensors = (len(first), width), rows.values.shape[1]
    row, header = np.empty(shape, np.int64), np.empty(shape, ROW_HEADER)
    values = np.empty((len(first), width, sensors))
    for asset in range(len(first)):
        for step in range(width):
            at = row[asset, step] = first[asset] + min(step, length[asset] - 1)
            header[asset, step] = rows.header[at]
            for sensor in range(sensors):
                values[asset, step, sensor] = rows.values[at, sensor]
    return row, header, values


@inlined
def rows_kept(filled: int, mode: int, missed: int, history: int) -> int:
    """Return how much of a window is left for a row. After a gap, new rows must replace the old."""
    if mode == IDLE:
        return 0
    return min(filled, max(history - 2 * missed, 0)) if missed else filled


@compiled
def _runs(rows: Rows, slots: Array, windows: Array, size: WindowSize, is_small: bool) -> Array:
    """Return [4, runs]: rank, slot, first row and length. Runs of one rank can share a batch."""
    history, full = size.history_rows, size.history_rows + size.block_rows
    runs, count = np.empty((4, len(rows.header)), np.int64), 0
    for asset, slot in enumerate(slots):
        filled, row, end, nth = windows[asset], rows.bounds[asset], rows.bounds[asset + 1], 0
        while row < end:
            first, warming = row, False
            while row < end:
                header = rows.header[row]
                idle = header.mode == IDLE
                kept = rows_kept(filled, header.mode, header.missed, history)
                if row == first:
                    warming = idle or kept < history
                elif warming != (idle or kept < history) or (kept < filled and not warming):
                    break
                filled, row = kept + (not idle), row + 1
                if filled in (history, full):
                    break
            filled = history if filled == full else filled
            # Runs share a batch only with runs of like length, since the shorter ones are padded.
            # Among few rows, another call would cost more than that padding.
            size_class = 0 if is_small else math.ceil(math.log2(row - first))
            runs[0, count] = nth * _SIZE_CLASSES + size_class + _SIZE_CLASSES // 2 * (not warming)
            runs[1, count], runs[2, count], runs[3, count] = slot, first, row - first
            count, nth = count + 1, nth + 1
    return runs[:, :count]

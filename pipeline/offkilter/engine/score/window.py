"""Each asset's sliding window: the rows that a score needs, and then the block so far."""

import numpy as np

from offkilter.data.columns import Array
from offkilter.engine.align.resample import IDLE
from offkilter.engine.artifact import WindowSize
from offkilter.engine.jit import compiled
from offkilter.engine.score.batching import MicroBatch, rows_kept


@compiled
def append_rows(
    counts: Array, rows: Array, size: WindowSize, batch: MicroBatch, residuals: Array
) -> tuple[Array, Array]:
    """Add the batch to the windows.

    Returns the detector's input, and for each new row how many rows its asset had before it.
    """
    assets, width, sensors = residuals.shape
    history = size.history_rows
    given = np.zeros((assets, 0 if batch.is_warming else history + width, sensors), np.float32)
    row_number = np.zeros((assets, width), np.int64)
    for asset, slot in enumerate(batch.slots):
        own = counts[slot]
        for step in range(batch.length[asset]):
            header = batch.header[asset, step]
            kept = rows_kept(own.filled, header.mode, header.missed, history)
            if kept < own.filled:
                _copy_rows(rows[slot], own.filled - kept, rows[slot], kept)
            own.filled, row_number[asset, step] = kept, own.rows_seen
            if header.mode != IDLE:
                for sensor in range(sensors):
                    rows[slot, kept, sensor] = residuals[asset, step, sensor]
                own.filled, own.rows_seen = kept + 1, own.rows_seen + 1
        if not batch.is_warming:
            span = history + batch.length[asset]
            _copy_rows(rows[slot], own.filled - span, given[asset], span)
    return given, row_number


@compiled
def slide(counts: Array, rows: Array, size: WindowSize, slots: Array, move: Array) -> None:
    """Keep only the newest `history_rows`, and measure them from levels that have just moved."""
    for asset, slot in enumerate(slots):
        dropped = counts[slot].filled - size.history_rows
        for place in range(size.history_rows):
            for sensor in range(rows.shape[2]):
                rows[slot, place, sensor] = (
                    rows[slot, place + dropped, sensor] - move[asset, sensor]
                )
        counts[slot].filled = size.history_rows


@compiled
def _copy_rows(source: Array, start: int, target: Array, count: int) -> None:
    """Copy to the start of `target`, which may be `source` itself."""
    given, copied = source[start : start + count].reshape(-1), target.reshape(-1)
    for index in range(len(given)):  # The compiler can vectorise one flat loop.
        copied[index] = given[index]

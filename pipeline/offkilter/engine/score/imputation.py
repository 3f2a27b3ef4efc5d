"""Gives every sensor a value in every row, and says which of those values cannot be trusted."""

import math

import numpy as np

from offkilter.data.columns import Array
from offkilter.engine.align.resample import IDLE
from offkilter.engine.artifact import BaselineStats
from offkilter.engine.jit import compiled, inlined
from offkilter.engine.score.batching import MicroBatch

SOUND, MISSING, STUCK, BAD_QUALITY, SILENT = range(5)  # What can be wrong with a sensor's data.
MAX_SCALED = 1e6  # Scaled values are clipped to this, so that their squares fit in float32.


@compiled
def hold_values(inputs: Array, stats: BaselineStats, batch: MicroBatch) -> tuple[Array, Array]:
    """Scale the values, and carry the last good one forward. Return them, and each one's fault."""
    scaled, faults = np.zeros(batch.values.shape, np.float32), np.zeros(batch.values.shape, np.int8)
    for asset, slot in enumerate(batch.slots):
        for step in range(batch.length[asset]):
            header = batch.header[asset, step]
            for sensor in range(len(stats.scale)):
                own, value = inputs[slot, sensor], batch.values[asset, step, sensor]
                if header.mode == IDLE:
                    own.repeats = 0  # A machine at rest repeats itself.
                elif header.missed:
                    own.missing_rows = min(
                        own.missing_rows + header.missed, stats.hold_rows[sensor]
                    )
                if math.isfinite(value):
                    value = (value - stats.centre[sensor]) / stats.scale[sensor]
                    new = np.float32(min(max(value, -MAX_SCALED), MAX_SCALED))
                    own.repeats = own.repeats + 1 if new == own.last_value else 0
                    own.last_value, own.missing_rows = new, 0
                    own.fault = STUCK if own.repeats >= stats.stuck_rows[sensor] else SOUND
                elif not math.isnan(value):
                    own.fault = BAD_QUALITY
                elif header.mode != IDLE and own.fault in (SOUND, STUCK):
                    own.missing_rows += 1
                    if own.missing_rows > stats.hold_rows[sensor]:
                        own.fault = MISSING
                scaled[asset, step, sensor], faults[asset, step, sensor] = own.last_value, own.fault
    return scaled, faults


@compiled
def impute(residuals: Array, faults: Array, stats: BaselineStats) -> None:
    """Replace faulty residuals by what the other sensors imply, so that those can be scored.

    A value that is frozen far from normal stays in view as an anomaly, so it loses its fault.
    """
    assets, rows, sensors = residuals.shape
    for asset in range(assets):
        for step in range(rows):
            has_fault = False
            for sensor in range(sensors):
                if faults[asset, step, sensor] == STUCK and (
                    abs(residuals[asset, step, sensor]) >= stats.jump_limit[sensor]
                ):
                    faults[asset, step, sensor] = SOUND
                has_fault |= faults[asset, step, sensor] != SOUND
            if has_fault:
                _regress_on_others(residuals[asset, step], faults[asset, step], stats.relations)


@inlined
def unscale(value: float, stats: BaselineStats, sensor: int) -> float:
    """Return a scaled value in the user's units."""
    return float(value * stats.scale[sensor] + stats.centre[sensor])


@inlined
def _regress_on_others(row: Array, faults: Array, relations: Array) -> None:
    for sensor in range(len(row)):
        if faults[sensor]:
            implied = 0.0
            for other in range(len(row)):
                if not faults[other]:
                    implied -= relations[sensor, other] * row[other]
            row[sensor] = implied / relations[sensor, sensor] if implied else 0.0

"""The guard: lets each sensor's level follow drift, but never lets it hide a fault.

How it works
------------
Each sensor of each asset has a *level*, which is subtracted before the detector sees a row, and a
*reference mean*, which is frozen at what training saw. After each block:

1. With no anomaly open, the level takes a step towards the mean of the rows that the gate permits.
   That is an exponential moving average, so slow and harmless drift raises no anomaly.
2. While an anomaly is open the level stands still, so the fault stays visible. If the anomaly lasts
   `settle_rows`, its mean becomes the new level, so that a further fault can be seen. The sensor's
   drift limit then shrinks to half of the step, so even a small step counts as a shift.
3. The level's distance from the reference mean is measured in drift limits, both by itself and
   given the other sensors' levels. Past 1, a `shift` opens.

So whatever the level absorbs is either within the drift limit or reported. When a shifted sensor
is repaired, its level goes straight back to the reference mean, so the repair is no new fault.
"""

import math
from typing import NamedTuple

import numpy as np

from offkilter.data.columns import Array
from offkilter.engine.adapt.gate import Permits
from offkilter.engine.artifact import AdaptationPolicy, BaselineStats
from offkilter.engine.incidents.shift import Drift
from offkilter.engine.jit import compiled
from offkilter.engine.score.batching import MicroBatch
from offkilter.engine.score.imputation import unscale

SHIFTED_SPEEDUP = 4  # Once a shift is reported there is nothing to hide, so the level keeps up.
SETTLED_NOISE = 0.5  # A lasting change of less than this much noise is not a new level.
MIN_RETURN_ROWS = 16  # The mean of a shorter block is too noisy to show a repair.


class Guard(NamedTuple):
    """This stage's part of the state."""

    assets: Array  # [slots]
    sensors: Array  # [slots, sensors]


@compiled
def levels_for(
    guard: Guard, stats: BaselineStats, batch: MicroBatch, scaled: Array, has_shift: Array
) -> Array:
    """Return each row's levels. A shifted sensor that jumps back takes its level with it."""
    levels = np.zeros_like(scaled)
    for asset, slot in enumerate(batch.slots):
        for step in range(batch.length[asset]):
            for sensor in range(scaled.shape[2]):
                own = guard.sensors[slot, sensor]
                if has_shift[asset] and math.isfinite(batch.values[asset, step, sensor]):
                    drift = abs(own.level - own.reference_mean)
                    is_back = abs(scaled[asset, step, sensor] - own.reference_mean) < drift / 4
                    if is_back and drift > 2 * stats.jump_limit[sensor]:
                        own.level = own.reference_mean
                levels[asset, step, sensor] = own.level
    return levels


def start_levels(guard: Guard, stats: BaselineStats, slots: Array, means: Array) -> Array:
    """Start the levels where the warm-up's `means` suggest, within what training showed.

    An asset that training did not see also takes its reference mean from there. Returns the move.
    """
    (level_gain, reference_gain), (level_limit, limit) = stats.start_gain, stats.start_limit
    is_unseen = guard.assets["is_unseen"][slots, None]
    move: Array = is_unseen * np.clip(reference_gain * means, -limit, limit)
    guard.sensors["reference_mean"][slots] += move
    move += np.clip(level_gain * (means - move), -level_limit, level_limit)
    guard.sensors["level"][slots] += move
    guard.assets["has_started"][slots] = 1
    return move


@compiled
def update_levels(
    guard: Guard,
    stats: BaselineStats,
    policy: AdaptationPolicy,
    slots: Array,
    blocks: Array,
    permits: Permits,
    has_shift: Array,
) -> tuple[Array, Array]:
    """Move the levels after full blocks of residuals. Return the moves, and who has settled."""
    moves = np.zeros((len(slots), blocks.shape[2]), np.float32)
    has_settled = np.zeros(len(slots), np.bool_)
    for asset, slot in enumerate(slots):
        block, move, is_shifted = blocks[asset], moves[asset], has_shift[asset]
        if not permits.is_in_fault[asset]:
            _follow(policy.trend_rate, is_shifted, block, permits.trend[asset], move)
        elif is_shifted and _undo_repaired_shifts(guard.sensors[slot], block, move):
            guard.assets[slot].settling_rows = 0
        elif permits.may_settle[asset]:
            has_settled[asset] = _settle(guard, stats, policy, slot, is_shifted, block, move)
        for sensor, own in enumerate(guard.sensors[slot]):
            own.level += move[sensor]
    return moves, has_settled


@compiled
def measure_drift(guard: Guard, stats: BaselineStats, slots: Array, has_settled: Array) -> Drift:
    shape = len(slots), len(stats.scale)
    drift = Drift(
        np.zeros(len(slots)), has_settled, np.empty(shape), np.empty(shape), np.empty(shape)
    )
    offsets = np.empty(shape[1], np.float32)
    for asset, slot in enumerate(slots):
        for sensor, own in enumerate(guard.sensors[slot]):
            offsets[sensor] = own.level - own.reference_mean
        for sensor, own in enumerate(guard.sensors[slot]):
            alone, unexplained = abs(offsets[sensor]) / own.drift_limit, 0.0
            for other in range(shape[1]):
                unexplained += stats.relations[sensor, other] * offsets[other]
            distance = max(alone, abs(unexplained))
            drift.distance[asset] = max(drift.distance[asset], distance)
            # A broken relation points at both of its ends, so we blame the end that has moved.
            drift.weight[asset, sensor] = alone * distance
            drift.level[asset, sensor] = unscale(own.level, stats, sensor)
            drift.reference[asset, sensor] = unscale(own.reference_mean, stats, sensor)
    return drift


def restart_settling(guard: Guard, slots: Array) -> None:
    guard.assets["settling_rows"][slots] = 0


def restore_drift_limits(guard: Guard, stats: BaselineStats, slots: Array) -> None:
    """Undo the shrinking of the limits, once a shift is over."""
    guard.sensors["drift_limit"][slots] = stats.drift_limit


def accept_levels(guard: Guard, stats: BaselineStats, slots: Array, move: Array) -> None:
    """Move the levels, and make them the new reference means."""
    guard.sensors["level"][slots] += move
    guard.sensors["reference_mean"][slots] = guard.sensors["level"][slots]
    guard.assets["was_accepted"][slots] = 1
    restore_drift_limits(guard, stats, slots)
    restart_settling(guard, slots)


@compiled
def trend_share(rate: float, rows: float) -> float:
    """Return how far the level moves towards the mean of this many rows."""
    return float(1 - (1 - rate) ** rows)


@compiled
def _follow(rate: float, is_shifted: bool, block: Array, permitted: Array, move: Array) -> None:
    """Step towards the mean of the block's permitted rows."""
    count = 0
    for step in range(len(block)):
        if permitted[step]:
            count += 1
            for sensor in range(len(move)):
                move[sensor] += block[step, sensor]
    if count:
        share = trend_share(rate, float(count * (SHIFTED_SPEEDUP if is_shifted else 1))) / count
        for sensor in range(len(move)):
            move[sensor] *= share


@compiled
def _undo_repaired_shifts(sensors: Array, block: Array, move: Array) -> bool:
    """Move back the shifted sensors that spent the block near their reference means.

    These are the repairs that are too small to see in one row. Returns whether there was any.
    """
    has_returned = False
    for sensor, own in enumerate(sensors):
        drift, total = own.level - own.reference_mean, 0.0
        for step in range(len(block)):
            total += block[step, sensor]
        is_back = abs(drift + total / len(block)) < abs(drift) / 4
        if is_back and len(block) >= MIN_RETURN_ROWS and abs(drift) > own.drift_limit:
            move[sensor], has_returned = -drift, True
    return has_returned


@compiled
def _settle(
    guard: Guard,
    stats: BaselineStats,
    policy: AdaptationPolicy,
    slot: int,
    is_shifted: bool,
    block: Array,
    move: Array,
) -> bool:
    """Take a lasting anomaly's mean as the new level. Return whether a sensor has moved away."""
    asset, sensors = guard.assets[slot], guard.sensors[slot]
    if not asset.settling_rows:  # The block in which the anomaly began is partly normal.
        for own in sensors:
            own.settling_sum = 0
        asset.settling_rows = 1
        return False
    asset.settling_rows += len(block)
    nearer = 0.0
    for sensor, own in enumerate(sensors):
        for step in range(len(block)):
            own.settling_sum += block[step, sensor]
        mean = own.settling_sum / (asset.settling_rows - 1)
        nearer += mean * (block[-1, sensor] - mean / 2) / stats.noise[sensor] ** 2
    # An incident outlasts its fault a little, so the newest row must be nearer to the mean than
    # to the old level.
    if asset.settling_rows <= policy.settle_rows or nearer < 0:
        return False

    has_moved_away = False
    for sensor, own in enumerate(sensors):
        drift, mean = own.level - own.reference_mean, own.settling_sum / (asset.settling_rows - 1)
        before, after = abs(drift), abs(drift + mean)
        if after > before + SETTLED_NOISE * stats.noise[sensor]:
            own.drift_limit = min(own.drift_limit, (before + after) / 2)
            move[sensor], has_moved_away = mean, True
        elif after < before or is_shifted:
            move[sensor] = mean
    asset.settling_rows = 0
    return has_moved_away

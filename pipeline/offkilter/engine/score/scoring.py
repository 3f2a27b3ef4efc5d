"""Turns a detector's output into scores, expected values and each sensor's attribution."""

import math
from typing import NamedTuple

import numpy as np

from offkilter.data.columns import Array
from offkilter.engine.align.resample import FILLED
from offkilter.engine.artifact import BaselineStats
from offkilter.engine.jit import compiled, inlined
from offkilter.engine.score.batching import MicroBatch
from offkilter.engine.score.imputation import unscale

FAST_RATE = 0.25
SLOW_RATE = 0.005
CLIP_LIMITS = 3.0  # A row counts as this many jump limits at most in a mean, so spikes pass soon.
DETECTOR_WEIGHT = 9.0  # All of its evidence weighs as much as one sensor moving by 4 noise widths.
OVERFLOW_SCORE = 1e9  # This stands for a score that overflowed, which must not read as healthy.
MAX_IMPUTED_ROWS = 100  # A detector is taken to remember an imputed value for this long at most.


class Prepared(NamedTuple):
    """A micro-batch's rows, ready to be scored."""

    scaled: Array  # The last good value of each sensor.
    level: Array
    residual: Array  # The scaled value less the level, or an imputed residual.
    fault: Array
    row_number: Array  # [assets, rows]: how many rows the asset had before this one.


class DetectorOutput(NamedTuple):
    """What the `score` graph returned, with the score divided by the threshold."""

    score: Array
    evidence: Array
    expected: Array


class Scored(NamedTuple):
    score: Array  # NaN for a row with no values.
    level_jump: Array  # The furthest short-run mean from its level, in jump limits.
    expected: Array  # In the user's units.
    attribution: Array  # An incident sums these to rank its sensors.


@compiled
def score_rows(
    averages: Array, stats: BaselineStats, batch: MicroBatch, rows: Prepared, output: DetectorOutput
) -> Scored:
    residuals, faults, evidence = rows.residual, rows.fault, output.evidence
    assets, width, sensors = residuals.shape
    scores, jumps = np.full((assets, width), np.nan), np.zeros((assets, width))
    expected, attribution = np.full(residuals.shape, np.nan), np.zeros_like(residuals)
    for asset, slot in enumerate(batch.slots):
        for step in range(batch.length[asset]):
            has_value, has_imputed = batch.header[asset, step].mode == FILLED, False
            for sensor in range(sensors):
                own, limit = averages[slot, sensor], stats.jump_limit[sensor]
                value = _clip(residuals[asset, step, sensor], CLIP_LIMITS * limit)
                own.fast_ewma += FAST_RATE * (value - own.fast_ewma)
                jumps[asset, step] = max(jumps[asset, step], abs(own.fast_ewma) / limit)
                if faults[asset, step, sensor]:
                    own.imputed_rows = min(own.imputed_rows + 2, MAX_IMPUTED_ROWS)
                else:
                    has_value |= math.isfinite(batch.values[asset, step, sensor])
                    own.imputed_rows = max(own.imputed_rows - 1, 0)
                has_imputed |= own.imputed_rows > 0
            if not has_value:
                continue

            score = output.score[asset, step]
            if has_imputed:
                score *= _discount_imputed(evidence[asset, step], averages[slot], stats)
            scores[asset, step] = score if math.isfinite(score) else OVERFLOW_SCORE

            # Sensors that have plainly moved are to blame. If none has, the detector knows best.
            total = 0.0
            for sensor in range(sensors):
                total += evidence[asset, step, sensor]
            for sensor in range(sensors):
                own, value = averages[slot, sensor], residuals[asset, step, sensor]
                # A forecast soon follows a sensor that has jumped, so we expect its level instead.
                forecast = output.expected[asset, step, sensor]
                if abs(own.fast_ewma) > stats.jump_limit[sensor] or not math.isfinite(forecast):
                    forecast = 0.0
                forecast += rows.level[asset, step, sensor]
                expected[asset, step, sensor] = unscale(forecast, stats, sensor)
                moved = min(abs(value), abs(value - own.slow_ewma)) / stats.noise[sensor]
                reach = CLIP_LIMITS * stats.jump_limit[sensor]
                own.slow_ewma += SLOW_RATE * _clip(value - own.slow_ewma, reach)
                if not faults[asset, step, sensor]:
                    share = evidence[asset, step, sensor] / total if 0 < total < np.inf else 0.0
                    attribution[asset, step, sensor] = (
                        max(moved - 1, 0) ** 2 + DETECTOR_WEIGHT * share
                    )
    return Scored(scores, jumps, expected, attribution)


@compiled
def rebase_averages(averages: Array, slots: Array, move: Array) -> None:
    """Measure the moving averages from levels that have just moved."""
    for asset, slot in enumerate(slots):
        for sensor, own in enumerate(averages[slot]):
            own.fast_ewma -= move[asset, sensor]
            own.slow_ewma -= move[asset, sensor]


@inlined
def _clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@compiled
def _discount_imputed(evidence: Array, averages: Array, stats: BaselineStats) -> float:
    """Zero the evidence of sensors that were imputed. Return the share of the score that stays."""
    total, left, inflation = 0.0, 0.0, 1.0
    for sensor in range(len(evidence)):
        total += evidence[sensor]
        if averages[sensor].imputed_rows:
            evidence[sensor], inflation = 0, max(inflation, stats.missing_inflation[sensor])
        left += evidence[sensor]
    return (math.sqrt(left / total) if total > 0 else 1.0) / inflation

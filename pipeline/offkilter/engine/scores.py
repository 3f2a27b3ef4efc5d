"""Turns a detector's verdicts into scores, expected values and each sensor's blame."""

import math

import numpy as np

from offkilter.data.columns import Array
from offkilter.engine.batch import HELD, Batch, compiled
from offkilter.engine.schedule import Turn
from offkilter.engine.state import State
from offkilter.engine.trained import Normal, Rules

RECENT_RATE = 0.25  # of the short-run mean
USUAL_RATE = 0.005  # of the mean from which a sensor is seen to have moved
REACH = 3.0  # one row moves these means by this many step limits at most, so a spike passes quickly
DETECTOR_SAY = 9.0  # all of its evidence weighs as much as one sensor moving by 4 times its noise
BROKEN_SCORE = 1e9  # stands for a score that overflowed, which must not read as healthy
MAX_STALE = 100  # rows for which a detector may remember the stand-in for a missing value


@compiled
def measure_leaps(state: State, normal: Normal, batch: Batch, turn: Turn, expected: Array) -> Array:
    """Each row's furthest short-run mean from its level, in step limits. Fills in `expected`."""
    leaps = np.zeros((len(turn.slots), turn.width))
    for asset, slot in enumerate(turn.slots):
        start = state.counters[slot].filled - turn.length[asset]
        for step in range(turn.length[asset]):
            row = turn.first[asset] + step
            for sensor in range(len(normal.scale)):
                limit = normal.step_limit[sensor]
                value = min(
                    max(state.rows[slot, start + step, sensor], -REACH * limit), REACH * limit
                )
                state.recent[slot, sensor] += RECENT_RATE * (value - state.recent[slot, sensor])
                leap = abs(state.recent[slot, sensor]) / limit
                leaps[asset, step] = max(leaps[asset, step], leap)
                # A detector may follow a sensor that has leapt; then its level is what is expected.
                if leap <= 1 and math.isfinite(expected[asset, step, sensor]):
                    batch.expected[row, sensor] += expected[asset, step, sensor]
                batch.expected[row, sensor] *= normal.scale[sensor]
                batch.expected[row, sensor] += normal.centre[sensor]
    return leaps


@compiled
def score_rows(
    state: State,
    normal: Normal,
    rules: Rules,
    batch: Batch,
    turn: Turn,
    raw_score: Array,
    evidence: Array,
) -> None:
    """Fill in the score and blame of each row that has a value."""
    sensors = len(normal.scale)
    for asset, slot in enumerate(turn.slots):
        start = state.counters[slot].filled - turn.length[asset]
        for step in range(turn.length[asset]):
            row = turn.first[asset] + step
            present, stale = batch.mode[row] == HELD, False
            for sensor in range(sensors):
                probe = state.probes[slot, sensor]
                if batch.overdue[row, sensor]:
                    probe.stale = min(probe.stale + 2, MAX_STALE)
                else:
                    present |= math.isfinite(batch.values[row, sensor])
                    probe.stale = max(probe.stale - 1, 0)
                stale |= probe.stale > 0
            if not present:
                continue
            score = raw_score[asset, step] / rules.threshold
            if stale:
                score *= _without_stand_ins(
                    evidence[asset, step], state.probes[slot], normal.leeway
                )
            batch.score[row] = score if math.isfinite(score) else BROKEN_SCORE

            # Sensors that have plainly moved are to blame. If none has, the detector knows best.
            total = evidence[asset, step].sum()
            for sensor in range(sensors):
                value, usual = state.rows[slot, start + step, sensor], state.usual[slot, sensor]
                reach = REACH * normal.step_limit[sensor]
                state.usual[slot, sensor] += USUAL_RATE * min(max(value - usual, -reach), reach)
                moved = min(abs(value), abs(value - usual)) / normal.noise[sensor]
                share = evidence[asset, step, sensor] / total if 0 < total < np.inf else 0.0
                blame = max(moved - 1, 0) ** 2 + DETECTOR_SAY * share
                batch.blame[row, sensor] = 0 if batch.overdue[row, sensor] else blame


@compiled
def _without_stand_ins(evidence: Array, probes: Array, leeway: Array) -> float:
    """Strike out the evidence of made-up values. Returns the share of the score that is left."""
    total, most = evidence.sum(), 1.0
    for sensor in range(len(evidence)):
        if probes[sensor].stale:
            evidence[sensor], most = 0, max(most, leeway[sensor])
    return (math.sqrt(evidence.sum() / total) if total > 0 else 1.0) / most

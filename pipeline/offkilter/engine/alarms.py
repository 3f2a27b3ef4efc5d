"""Turns a detector's verdicts into scores and `anomaly` incidents."""

import math

import numpy as np

from offkilter.engine.batch import Batch, compiled
from offkilter.engine.incidents import CLOSED, OPENED, UPDATED, Change, begin, report
from offkilter.engine.schedule import Turn
from offkilter.engine.state import ACTUAL, ANOMALY, EXPECTED, WEIGHT, State
from offkilter.engine.trained import Normal, Rules
from offkilter.readings.columns import Array

RELEASE = 0.8  # what has passed 1.0 counts until it falls below this, so that it does not flap
CALM_WORTH = 5  # towards closing, a calm row is worth this many that are merely released
RECENT_RATE = 0.25  # of the short-run mean
RECENT_REACH = 3.0  # one row counts for this many step limits at most, so a spike passes quickly
USUAL_RATE = 0.005  # of the mean from which a sensor is seen to have moved
DETECTOR_SAY = 9.0  # all of its evidence weighs as much as one sensor moving by 4 times its noise
BROKEN_SCORE = 1e9  # stands for a score that overflowed, which must not read as healthy
MOST_STALE = 100  # rows for which a detector may remember the stand-in for a missing value
NAMED_SHARE = 0.05  # events leave out sensors with less of the evidence


@compiled
def judge(
    state: State,
    normal: Normal,
    rules: Rules,
    batch: Batch,
    turn: Turn,
    raw_score: Array,
    evidence: Array,
    expected: Array,
) -> list[Change]:
    """Score the turn's rows one by one, and mark those that may be learned."""
    sensors = len(normal.scale)
    changes = []
    for asset, slot in enumerate(turn.slots):
        counters, incident = state.counters[slot], state.incidents[slot, ANOMALY]
        for step in range(turn.length[asset]):
            row = turn.order[turn.first[asset] + step]
            later = turn.length[asset] - step
            place = counters.filled - later

            present, overdue, stale, leap = False, False, False, 0.0
            for sensor in range(sensors):
                present |= math.isfinite(batch.values[row, sensor])
                if batch.overdue[row, sensor]:
                    overdue = True
                    state.stale[slot, sensor] = min(state.stale[slot, sensor] + 2, MOST_STALE)
                elif state.stale[slot, sensor]:
                    state.stale[slot, sensor] -= 1
                stale |= state.stale[slot, sensor] > 0
                limit = normal.step_limit[sensor]
                reach = RECENT_REACH * limit
                value = min(max(state.rows[slot, place, sensor], -reach), reach)
                state.recent[slot, sensor] += RECENT_RATE * (value - state.recent[slot, sensor])
                distance = abs(state.recent[slot, sensor]) / limit
                leap = max(leap, distance)
                # A detector may follow a sensor that has leapt, or blame its neighbours.
                if distance <= 1 and math.isfinite(expected[asset, step, sensor]):
                    batch.expected[row, sensor] += expected[asset, step, sensor]
                batch.expected[row, sensor] *= normal.scale[sensor]
                batch.expected[row, sensor] += normal.centre[sensor]

            state.normal[slot, place - rules.history_rows] = 0
            if not present:
                continue
            score = raw_score[asset, step] / rules.threshold
            if stale:
                score *= _without_stand_ins(evidence[asset, step], state.stale[slot])
            if not math.isfinite(score):
                score = BROKEN_SCORE
            bar = RELEASE if incident.open else 1.0
            if leap > bar:  # whatever the detector says: a forecaster soon forgets a step
                score = max(score, leap)
            batch.score[row] = score

            # Sensors that have plainly moved are to blame. If none has, the detector knows best.
            total = evidence[asset, step].sum()
            for sensor in range(sensors):
                value, usual = state.rows[slot, place, sensor], state.usual[slot, sensor]
                reach = RECENT_REACH * normal.step_limit[sensor]
                state.usual[slot, sensor] += USUAL_RATE * min(max(value - usual, -reach), reach)
                moved = min(abs(value), abs(value - usual)) / normal.noise[sensor]
                share = evidence[asset, step, sensor] / total if 0 < total < np.inf else 0.0
                blame = max(moved - 1, 0) ** 2 + DETECTOR_SAY * share
                batch.blame[row, sensor] = 0 if batch.overdue[row, sensor] else blame

            if score > bar:
                if not incident.open and not counters.over:
                    begin(state, slot, ANOMALY, batch.time[row])
                    incident.row -= later
                    counters.settling = 0
                counters.over += 1
                counters.calm = 0
                _gather(state, batch, slot, row)
                if incident.open or counters.over >= rules.open_rows:
                    batch.anomaly[row] = True
                    if _name_leaders(state, slot):
                        action = UPDATED if incident.open else OPENED
                        changes.append(report(state, slot, ANOMALY, action, row))
            else:
                counters.over = 0
                if not incident.open:
                    state.normal[slot, place - rules.history_rows] = not overdue
                elif not batch.overdue[row, state.evidence[slot, ANOMALY, WEIGHT].argmax()]:
                    # A fault has not ended because the sensor that showed it has gone missing.
                    counters.calm += CALM_WORTH if score <= rules.calm_score else 1
                    if counters.calm >= CALM_WORTH * rules.close_rows:
                        changes.append(report(state, slot, ANOMALY, CLOSED, row))
    return changes


@compiled
def _gather(state: State, batch: Batch, slot: int, row: int) -> None:
    """Add a row's blame to the incident, and keep the values of its worst row."""
    incident, gathered = state.incidents[slot, ANOMALY], state.evidence[slot, ANOMALY]
    for sensor in range(gathered.shape[1]):
        gathered[WEIGHT, sensor] += batch.blame[row, sensor]
        if batch.score[row] > incident.peak:
            gathered[ACTUAL, sensor] = batch.values[row, sensor]
            gathered[EXPECTED, sensor] = batch.expected[row, sensor]
    incident.peak = max(incident.peak, batch.score[row])


@compiled
def _name_leaders(state: State, slot: int) -> bool:
    """Whether there is news: the incident opens, or a sensor not yet named has taken the lead."""
    weight, named = state.evidence[slot, ANOMALY, WEIGHT], state.named[slot]
    is_open = state.incidents[slot, ANOMALY].open
    if is_open and named[weight.argmax()]:
        return False
    least = min(NAMED_SHARE * weight.sum(), weight.max())
    for sensor in range(len(weight)):
        named[sensor] = weight[sensor] >= least or (is_open and named[sensor])
    return True


@compiled
def _without_stand_ins(evidence: Array, stale: Array) -> float:
    """Strike out the evidence of made-up values. Returns the share of the score that is left."""
    total = evidence.sum()
    for sensor in range(len(evidence)):
        if stale[sensor]:
            evidence[sensor] = 0
    return math.sqrt(evidence.sum() / total) if total > 0 else 1.0

"""Turns scores into `anomaly` incidents."""

import math

from offkilter.data.columns import Array
from offkilter.engine.batch import Batch, compiled
from offkilter.engine.incidents import CLOSED, OPENED, UPDATED, Change, begin, report
from offkilter.engine.schedule import Turn
from offkilter.engine.state import ACTUAL, ANOMALY, EXPECTED, WEIGHT, State
from offkilter.engine.trained import Normal, Rules

RELEASE = 0.8  # what has passed 1.0 counts until it falls below this, so that it does not flap
CALM_WORTH = 5  # towards closing, a calm row is worth this many that are merely released
TAKEOVER = 2  # times the blame of the sensor that led the incident's last event


@compiled
def judge(
    state: State, normal: Normal, rules: Rules, batch: Batch, turn: Turn, leaps: Array
) -> list[Change]:
    """Go through the turn's scores one by one, and mark the rows that may be learned."""
    changes = []
    for asset, slot in enumerate(turn.slots):
        counters, incident = state.counters[slot], state.incidents[slot, ANOMALY]
        for step in range(turn.length[asset]):
            row = turn.first[asset] + step
            later = turn.length[asset] - step
            in_block = counters.filled - later - rules.history_rows
            state.normal[slot, in_block] = 0
            if math.isnan(batch.score[row]):
                continue
            bar = RELEASE if incident.open else 1.0
            if leaps[asset, step] > bar:  # whatever the detector says: a forecaster soon forgets
                batch.score[row] = max(batch.score[row], leaps[asset, step])

            score = batch.score[row]
            if score > bar:
                if not incident.open and not counters.over:
                    begin(state, slot, ANOMALY, batch.time[row])
                    incident.row -= later
                    counters.settling = 0
                counters.over += 1
                counters.calm = 0
                _gather(state, normal, batch, slot, row, counters.filled - later)
                if incident.open or counters.over >= rules.open_rows:
                    batch.anomaly[row] = True
                    if _has_new_leader(state, slot):
                        action = UPDATED if incident.open else OPENED
                        changes.append(report(state, slot, ANOMALY, action, row, batch.time[row]))
            else:
                counters.over = 0
                if not incident.open:
                    state.normal[slot, in_block] = not batch.overdue[row].any()
                elif not _is_hidden(batch, row, state.evidence[slot, ANOMALY, WEIGHT].argmax()):
                    counters.calm += CALM_WORTH if score <= rules.calm_score else 1
                    if counters.calm >= CALM_WORTH * rules.close_rows:
                        changes.append(report(state, slot, ANOMALY, CLOSED, row, batch.time[row]))
    return changes


@compiled
def _is_hidden(batch: Batch, row: int, sensor: int) -> bool:
    """A fault has not ended because the sensor that showed it has gone missing."""
    return bool(batch.overdue[row, sensor] and not math.isfinite(batch.values[row, sensor]))


@compiled
def _gather(state: State, normal: Normal, batch: Batch, slot: int, row: int, place: int) -> None:
    """Add a row's blame to the incident, and keep the values of its worst row."""
    incident, gathered = state.incidents[slot, ANOMALY], state.evidence[slot, ANOMALY]
    for sensor in range(gathered.shape[1]):
        gathered[WEIGHT, sensor] += batch.blame[row, sensor]
        if batch.score[row] > incident.peak:
            actual = batch.values[row, sensor]
            if math.isnan(actual) and not batch.overdue[row, sensor]:  # the last value stands
                held = state.rows[slot, place, sensor] + state.level[slot, sensor]
                actual = held * normal.scale[sensor] + normal.centre[sensor]
            gathered[ACTUAL, sensor] = actual
            gathered[EXPECTED, sensor] = batch.expected[row, sensor]
    incident.peak = max(incident.peak, batch.score[row])


@compiled
def _has_new_leader(state: State, slot: int) -> bool:
    """Whether there is news: the incident opens, or another sensor has clearly taken it over."""
    weight, counters = state.evidence[slot, ANOMALY, WEIGHT], state.counters[slot]
    if state.incidents[slot, ANOMALY].open and weight.max() <= TAKEOVER * weight[counters.leader]:
        return False
    counters.leader = weight.argmax()
    return True

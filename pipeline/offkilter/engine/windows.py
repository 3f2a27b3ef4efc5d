"""Takes new rows into each asset's window, and reports sensors that have gone missing."""

import math

import numpy as np

from offkilter.engine.batch import Batch, compiled
from offkilter.engine.incidents import CLOSED, OPENED, UPDATED, Change, begin, report
from offkilter.engine.schedule import Turn
from offkilter.engine.state import ACTUAL, DATA, EXPECTED, SHIFT, WEIGHT, State
from offkilter.engine.trained import Normal, Rules
from offkilter.readings.columns import Array

WILD = 1e6  # scaled values stop here, so that their squares fit in float32
HELD_GAPS = 2  # a missing value is the last one, for this many of the sensor's usual gaps
LOST_GAPS, LOST_ROWS = 3, 30  # missing for longer than both of these, it is an incident
NO_NEWS = -1


@compiled
def take_rows(
    state: State, normal: Normal, rules: Rules, batch: Batch, turn: Turn
) -> tuple[Array, list[Change]]:
    """Scale, fill and detrend the turn's rows. Returns the detector's input.

    Leaves the level that each row was measured from in `batch.expected`.
    """
    sensors, history = len(normal.scale), rules.history_rows
    windows = np.zeros((len(turn.slots), history + turn.width, sensors), np.float32)
    changes = []
    for asset, slot in enumerate(turn.slots):
        counters = state.counters[slot]
        shifted = state.incidents[slot, SHIFT].open
        for step in range(turn.length[asset]):
            row = turn.order[turn.first[asset] + step]
            place, overdue = counters.filled + step, False
            for sensor in range(sensors):
                value = batch.values[row, sensor]
                if math.isfinite(value):
                    scaled = (value - normal.centre[sensor]) / normal.scale[sensor]
                    state.held[slot, sensor] = min(max(scaled, -WILD), WILD)
                    state.missing[slot, sensor] = 0
                    if shifted and _is_back_home(state, normal, slot, sensor):
                        state.level[slot, sensor] = state.home[slot, sensor]
                else:
                    state.missing[slot, sensor] += 1
                    if state.missing[slot, sensor] > HELD_GAPS * normal.usual_gap[sensor]:
                        overdue = batch.overdue[row, sensor] = True
                level = state.level[slot, sensor]
                state.rows[slot, place, sensor] = state.held[slot, sensor] - level
                batch.expected[row, sensor] = level

            counters.seen += 1
            if overdue:
                _stand_in(state.rows[slot, place], batch.overdue[row], normal.relations)
            if overdue or state.incidents[slot, DATA].open:
                action = _check_missing(state, normal, slot, batch.time[row])
                if action != NO_NEWS:
                    changes.append(report(state, slot, DATA, action, row))

        if not turn.warming:
            oldest = counters.filled - history
            for step in range(history + turn.length[asset]):
                for sensor in range(sensors):
                    windows[asset, step, sensor] = state.rows[slot, oldest + step, sensor]
        counters.filled += turn.length[asset]
    return windows, changes


@compiled
def _is_back_home(state: State, normal: Normal, slot: int, sensor: int) -> bool:
    """Whether a shifted sensor has just jumped back. A repair is no new fault."""
    value, level, home = (
        state.held[slot, sensor],
        state.level[slot, sensor],
        state.home[slot, sensor],
    )
    beyond_noise = abs(level - home) > 2 * normal.step_limit[sensor]
    return bool(beyond_noise and abs(value - home) < abs(level - home) / 4)


@compiled
def _stand_in(row: Array, overdue: Array, relations: Array) -> None:
    """Give overdue sensors the values that the others imply, so that those can still be scored."""
    for sensor in range(len(row)):
        if overdue[sensor]:
            implied = 0.0
            for other in range(len(row)):
                if not overdue[other]:
                    implied -= relations[sensor, other] * row[other]
            row[sensor] = implied / relations[sensor, sensor] if implied else 0.0


@compiled
def _check_missing(state: State, normal: Normal, slot: int, time: int) -> int:
    """What has become of the asset's `data` incident, given the sensors that are now lost."""
    missing, was_open = state.missing[slot], state.incidents[slot, DATA].open
    lost, newly_lost = False, False
    for sensor in range(len(missing)):
        lost |= missing[sensor] >= _patience(normal, sensor)
        newly_lost |= missing[sensor] == _patience(normal, sensor)
    if not newly_lost:
        return CLOSED if was_open and not lost else NO_NEWS

    if not was_open:
        begin(state, slot, DATA, time)
    state.incidents[slot, DATA].peak = 1.0
    evidence = state.evidence[slot, DATA]
    for sensor in range(len(missing)):
        evidence[WEIGHT, sensor] = missing[sensor] >= _patience(normal, sensor)
        evidence[ACTUAL, sensor] = np.nan
        level = state.level[slot, sensor]
        evidence[EXPECTED, sensor] = level * normal.scale[sensor] + normal.centre[sensor]
    return UPDATED if was_open else OPENED


@compiled
def _patience(normal: Normal, sensor: int) -> int:
    return int(max(LOST_ROWS, LOST_GAPS * normal.usual_gap[sensor]))

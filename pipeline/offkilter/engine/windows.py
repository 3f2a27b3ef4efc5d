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
            lost, newly_lost = 0, 0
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
                    if state.missing[slot, sensor] >= normal.patience[sensor]:
                        lost += 1
                        newly_lost += state.missing[slot, sensor] == normal.patience[sensor]
                        state.held[slot, sensor] = state.level[slot, sensor]
                level = state.level[slot, sensor]
                state.rows[slot, counters.filled + step, sensor] = state.held[slot, sensor] - level
                batch.expected[row, sensor] = level

            counters.seen += 1
            was_open = state.incidents[slot, DATA].open
            if newly_lost:
                if not was_open:
                    begin(state, slot, DATA, batch.time[row])
                _name_lost_sensors(state, normal, slot)
                changes.append(report(state, slot, DATA, UPDATED if was_open else OPENED, row))
            elif was_open and not lost:
                changes.append(report(state, slot, DATA, CLOSED, row))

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
    jumped = abs(value - level) > normal.step_limit[sensor]
    return bool(jumped and abs(value - home) < abs(level - home) / 4)


@compiled
def _name_lost_sensors(state: State, normal: Normal, slot: int) -> None:
    state.incidents[slot, DATA].peak = 1.0
    evidence = state.evidence[slot, DATA]
    for sensor in range(len(normal.scale)):
        evidence[WEIGHT, sensor] = state.missing[slot, sensor] >= normal.patience[sensor]
        evidence[ACTUAL, sensor] = np.nan
        evidence[EXPECTED, sensor] = (
            state.level[slot, sensor] * normal.scale[sensor] + normal.centre[sensor]
        )

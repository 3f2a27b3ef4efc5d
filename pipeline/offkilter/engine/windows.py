"""Takes new rows into each asset's window, holding or standing in for the values that they lack."""

import math

import numpy as np

from offkilter.data.columns import Array
from offkilter.engine.batch import IDLE, Batch, compiled, inlined
from offkilter.engine.incidents import Change
from offkilter.engine.quality import MIN_ROWS, check_sensors, end_silence, fall_silent
from offkilter.engine.schedule import Turn, rows_kept
from offkilter.engine.state import BAD_QUALITY, MISSING, SHIFT, SOUND, STUCK, State
from offkilter.engine.timing import NEVER
from offkilter.engine.trained import Normal, Rules

WILD = 1e6  # scaled values stop here, so that their squares fit in float32


@compiled
def take_rows(
    state: State, normal: Normal, rules: Rules, batch: Batch, turn: Turn
) -> tuple[Array, list[Change]]:
    """Scale, fill and detrend the turn's rows. Returns the detector's input.

    Leaves the level that each row was measured from in `batch.expected`.
    """
    sensors, history = len(normal.scale), rules.history_rows
    length = 0 if turn.warming else history + turn.width
    windows = np.zeros((len(turn.slots), length, sensors), np.float32)
    changes = []
    for asset, slot in enumerate(turn.slots):
        counters = state.counters[slot]
        shifted = state.incidents[slot, SHIFT].open
        for row in range(turn.first[asset], turn.first[asset] + turn.length[asset]):
            since, time = batch.silence[row, 0], batch.silence[row, 1]
            if since != NEVER and counters.seen >= MIN_ROWS and not counters.silent:
                changes.append(fall_silent(state, normal, slot, row, since, time))
            if counters.silent:
                changes.append(end_silence(state, normal, slot, row, batch.time[row]))
            if batch.missed[row] or batch.mode[row] == IDLE:
                _start_again(state, normal, rules, slot, batch.mode[row], batch.missed[row])

            place, overdue = counters.filled, False
            for sensor in range(sensors):
                probe, value = state.probes[slot, sensor], batch.values[row, sensor]
                if math.isfinite(value):
                    scaled = (value - normal.centre[sensor]) / normal.scale[sensor]
                    held = np.float32(min(max(scaled, -WILD), WILD))
                    probe.repeats = probe.repeats + 1 if held == probe.held else 0
                    probe.held, probe.missing, probe.flaw = held, 0, SOUND
                    if shifted and _is_back_home(state, normal, slot, sensor):
                        state.level[slot, sensor] = state.home[slot, sensor]
                    # A value that is far from normal stays in view, frozen or not.
                    if probe.repeats >= normal.stuck_rows[sensor] and (
                        abs(held - state.level[slot, sensor]) < normal.step_limit[sensor]
                    ):
                        probe.flaw = STUCK
                elif not math.isnan(value):
                    probe.flaw = BAD_QUALITY
                elif batch.mode[row] != IDLE and probe.flaw == SOUND:
                    probe.missing += 1
                    probe.flaw = MISSING if probe.missing > normal.hold_rows[sensor] else SOUND
                if probe.flaw != SOUND:
                    overdue = batch.overdue[row, sensor] = True
                level = state.level[slot, sensor]
                state.rows[slot, place, sensor] = probe.held - level
                batch.expected[row, sensor] = level
            if batch.mode[row] == IDLE:
                continue

            counters.seen += 1
            counters.filled += 1
            if overdue:
                _stand_in(state.rows[slot, place], batch.overdue[row], normal.relations)
            if overdue or counters.ailing:
                check_sensors(state, normal, slot, row, batch.time[row], changes)

        if not turn.warming:
            span = history + turn.length[asset]
            for step in range(span):
                for sensor in range(sensors):
                    value = state.rows[slot, counters.filled - span + step, sensor]
                    windows[asset, step, sensor] = value
    return windows, changes


@compiled
def _start_again(
    state: State, normal: Normal, rules: Rules, slot: int, mode: int, missed: int
) -> None:
    """Drop the rows that a gap or a stop has made too old to share a window with the next."""
    counters = state.counters[slot]
    kept = rows_kept(counters.filled, mode, missed, rules.history_rows)
    for place in range(kept):
        state.rows[slot, place] = state.rows[slot, counters.filled - kept + place]
    counters.filled, counters.over = kept, 0
    for sensor, probe in enumerate(state.probes[slot]):
        if mode == IDLE:
            probe.repeats = 0  # a machine at rest repeats itself
        else:
            probe.missing = min(probe.missing + missed, normal.hold_rows[sensor])


@inlined
def _is_back_home(state: State, normal: Normal, slot: int, sensor: int) -> bool:
    """Whether a shifted sensor has just jumped back. A repair is no new fault."""
    level, home = state.level[slot, sensor], state.home[slot, sensor]
    beyond_noise = abs(level - home) > 2 * normal.step_limit[sensor]
    near_home = abs(state.probes[slot, sensor].held - home) < abs(level - home) / 4
    return bool(beyond_noise and near_home)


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

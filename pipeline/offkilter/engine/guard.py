"""Moves each asset's level, and reports a `shift` when it has moved more than may stay unsaid."""

import numpy as np

from offkilter.data.columns import Array
from offkilter.engine.alarms import RELEASE
from offkilter.engine.batch import REFUSED_STEPS, TAKEN_STEPS, Batch, compiled
from offkilter.engine.incidents import CLOSED, OPENED, UPDATED, Change, begin, report
from offkilter.engine.schedule import Turn
from offkilter.engine.state import ACTUAL, ANOMALY, EXPECTED, SHIFT, WEIGHT, State
from offkilter.engine.trained import Normal, Rules

SHIFTED_HASTE = 4  # once a shift is reported there is nothing to hide, so the level keeps up
SETTLED_NOISE = 0.5  # a lasting change of less than this much noise is not a new level


@compiled
def trend_share(rate: float, rows: float) -> float:
    """How far the level moves towards the mean of this many rows."""
    return float(1 - (1 - rate) ** rows)


@compiled
def end_warm_ups(state: State, normal: Normal, rules: Rules, turn: Turn) -> None:
    """Start each level where the first rows suggest, within what training showed to be harmless."""
    for slot in turn.slots:
        if state.counters[slot].warmed or state.counters[slot].filled < rules.history_rows:
            continue
        state.counters[slot].warmed = 1
        for sensor in range(len(normal.scale)):
            offset = state.rows[slot, : rules.history_rows, sensor].mean()
            moved = 0.0
            if state.counters[slot].unknown:
                limit = normal.start_limit[1, sensor]
                moved = min(max(normal.start_gain[1, sensor] * offset, -limit), limit)
                state.home[slot, sensor] += moved
            limit = normal.start_limit[0, sensor]
            moved += min(max(normal.start_gain[0, sensor] * (offset - moved), -limit), limit)
            state.level[slot, sensor] += moved
            for place in range(rules.history_rows):
                state.rows[slot, place, sensor] -= moved


@compiled
def end_blocks(
    state: State, normal: Normal, rules: Rules, batch: Batch, turn: Turn, adapt: bool
) -> list[Change]:
    """For each asset whose block is full: move its level, check it, and slide its window."""
    sensors, history, block = len(normal.scale), rules.history_rows, rules.block_rows
    changes = []
    move = np.empty(sensors, np.float32)
    for asset, slot in enumerate(turn.slots):
        counters = state.counters[slot]
        if counters.filled < history + block:
            continue
        move[:] = 0
        anomaly, shift = state.incidents[slot, ANOMALY], state.incidents[slot, SHIFT]
        learns = not (anomaly.open or counters.frozen) and state.normal[slot].any()
        batch.steps[TAKEN_STEPS if learns else REFUSED_STEPS] += 1
        if adapt and rules.trend_rate > 0:
            row = turn.first[asset] + turn.length[asset] - 1
            time, settled = batch.time[row], False
            if anomaly.open and not rules.trend_takes_faults:
                returned = shift.open and _return_home(state, rules, slot, move)
                if not (returned or counters.frozen):
                    settled = _settle(state, normal, rules, slot, move)
            elif not counters.frozen:
                _follow(state, rules, slot, move)
            for sensor in range(sensors):
                state.level[slot, sensor] += move[sensor]
                state.recent[slot, sensor] -= move[sensor]
                state.usual[slot, sensor] -= move[sensor]

            distance = _distance_from_home(state, normal, slot)
            if distance > 1 and not shift.open:
                begin(state, slot, SHIFT, anomaly.started if settled else time)
                _describe_shift(state, normal, slot, distance)
                changes.append(report(state, slot, SHIFT, OPENED, row, time))
            elif shift.open and (settled or distance > shift.peak):
                _describe_shift(state, normal, slot, distance)
                if settled:
                    changes.append(report(state, slot, SHIFT, UPDATED, row, time))
            elif shift.open and distance < RELEASE and not anomaly.open:
                for sensor in range(sensors):
                    state.tolerance[slot, sensor] = normal.drift_limit[sensor]
                changes.append(report(state, slot, SHIFT, CLOSED, row, time))

        for place in range(history):
            for sensor in range(sensors):
                later = state.rows[slot, place + block, sensor]
                state.rows[slot, place, sensor] = later - move[sensor]
        counters.filled = history
    return changes


@compiled
def _follow(state: State, rules: Rules, slot: int, move: Array) -> None:
    """Step towards the mean of the block's normal rows."""
    count = 0
    for step in range(rules.block_rows):
        if rules.trend_takes_faults or state.normal[slot, step]:
            count += 1
            for sensor in range(len(move)):
                move[sensor] += state.rows[slot, rules.history_rows + step, sensor]
    if count:
        haste = SHIFTED_HASTE if state.incidents[slot, SHIFT].open else 1
        share = trend_share(rules.trend_rate, count * haste) / count
        for sensor in range(len(move)):
            move[sensor] *= share


@compiled
def _return_home(state: State, rules: Rules, slot: int, move: Array) -> bool:
    """Undo the shift of sensors that spent the block at home: repairs too small to see in a row."""
    returned = False
    for sensor in range(len(move)):
        drift = state.level[slot, sensor] - state.home[slot, sensor]
        mean = state.rows[slot, rules.history_rows :, sensor].mean()
        sure = rules.block_rows >= 16 and abs(drift) > state.tolerance[slot, sensor]
        if sure and abs(drift + mean) < abs(drift) / 4:
            move[sensor] = -drift
            state.counters[slot].settling = 0
            returned = True
    return returned


@compiled
def _settle(state: State, normal: Normal, rules: Rules, slot: int, move: Array) -> bool:
    """Take a lasting anomaly's mean as the new level. True if a sensor has thereby left home."""
    counters, total = state.counters[slot], state.fault_sum[slot]
    if not counters.settling:  # the block in which it began is partly normal
        total[:] = 0
        counters.settling = 1
        return False
    for step in range(rules.block_rows):
        for sensor in range(len(move)):
            total[sensor] += state.rows[slot, rules.history_rows + step, sensor]
    counters.settling += rules.block_rows
    if counters.settling <= rules.settle_rows:
        return False
    means = total / (counters.settling - 1)
    if not _is_still_there(state, normal, slot, means):  # an incident outlasts its fault a little
        return False

    left_home = False
    for sensor, mean in enumerate(means):
        drift = state.level[slot, sensor] - state.home[slot, sensor]
        before, after = abs(drift), abs(drift + mean)
        if after > before + SETTLED_NOISE * normal.noise[sensor]:
            # However small the step, it raised an alarm: it is a shift until it is half undone.
            state.tolerance[slot, sensor] = min(state.tolerance[slot, sensor], (before + after) / 2)
            move[sensor] = mean
            left_home = True
        elif after < before or state.incidents[slot, SHIFT].open:
            move[sensor] = mean
    counters.settling = 0
    return left_home


@compiled
def _is_still_there(state: State, normal: Normal, slot: int, means: Array) -> bool:
    """Whether the newest row is nearer to these means than to the level."""
    nearer = 0.0
    for sensor, mean in enumerate(means):
        nearer += mean * (state.rows[slot, -1, sensor] - mean / 2) / normal.noise[sensor] ** 2
    return nearer >= 0


@compiled
def _sensor_distances(state: State, normal: Normal, slot: int, sensor: int) -> tuple[float, float]:
    """A level's distance from home, in limits: by itself, and given the other sensors' levels."""
    unexplained = 0.0
    for other in range(len(normal.scale)):
        drift = state.level[slot, other] - state.home[slot, other]
        unexplained += normal.relations[sensor, other] * drift
    drift = state.level[slot, sensor] - state.home[slot, sensor]
    return abs(drift) / state.tolerance[slot, sensor], abs(unexplained)


@compiled
def _distance_from_home(state: State, normal: Normal, slot: int) -> float:
    distance = 0.0
    for sensor in range(len(normal.scale)):
        alone, unexplained = _sensor_distances(state, normal, slot, sensor)
        distance = max(distance, alone, unexplained)
    return distance


@compiled
def _describe_shift(state: State, normal: Normal, slot: int, distance: float) -> None:
    incident, evidence = state.incidents[slot, SHIFT], state.evidence[slot, SHIFT]
    incident.peak = max(incident.peak, distance)
    for sensor in range(len(normal.scale)):
        alone, unexplained = _sensor_distances(state, normal, slot, sensor)
        # A broken relation points at both of its ends; the one that moved takes the blame.
        evidence[WEIGHT, sensor] = alone * max(alone, unexplained)
        scale, centre = normal.scale[sensor], normal.centre[sensor]
        evidence[ACTUAL, sensor] = state.level[slot, sensor] * scale + centre
        evidence[EXPECTED, sensor] = state.home[slot, sensor] * scale + centre


def bound_weights(
    proposed: Array, current: Array, trained: Array, bound: float
) -> tuple[Array, int]:
    """Keep adapted weights within `bound` of the trained ones; refuse and count any not finite."""
    offset = proposed - trained
    with np.errstate(all="ignore"):
        distance = np.sqrt(np.einsum("aw,aw->a", offset, offset))
        outside = distance > bound
        proposed[outside] = trained + offset[outside] * (bound / distance[outside, None])
    broken = ~np.isfinite(distance)
    proposed[broken] = current[broken]
    return proposed, int(broken.sum())

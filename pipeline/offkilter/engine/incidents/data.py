"""Turns silence, and sensors that are missing, stuck or of bad quality, into `data` incidents."""

from typing import NamedTuple

import numpy as np

from offkilter.data.columns import Array
from offkilter.engine.align.resample import IDLE, silence_time
from offkilter.engine.align.timing import NEVER, Timing
from offkilter.engine.artifact import BaselineStats
from offkilter.engine.incidents.transitions import (
    OPEN,
    Change,
    Incidents,
    Trigger,
    begin,
    fire,
    no_changes,
)
from offkilter.engine.jit import compiled
from offkilter.engine.score.batching import MicroBatch
from offkilter.engine.score.imputation import SILENT, SOUND, STUCK, unscale
from offkilter.engine.score.scoring import Prepared

# Faulty rows count up to this and sound ones count down, so a flickering sensor is one incident.
LOST_ROWS = 28
SOUND_WORTH = 2
MIN_ROWS = 3  # An asset that has never sent this many rows is not missed.


class Health(NamedTuple):
    """This stage's part of the state."""

    assets: Array  # [slots]
    sensors: Array  # [slots, sensors]
    incidents: Incidents


class _Moment(NamedTuple):
    """One asset at one row."""

    slot: int
    row: int
    row_number: int
    scaled: Array  # [sensors]
    level: Array  # [sensors]


@compiled
def update_health(
    health: Health, stats: BaselineStats, batch: MicroBatch, rows: Prepared
) -> list[Change]:
    """Count each row for or against each sensor, and report what that changes."""
    changes = no_changes(health.incidents)
    for asset, slot in enumerate(batch.slots):
        own = health.assets[slot]
        for step in range(batch.length[asset]):
            header, number = batch.header[asset, step], rows.row_number[asset, step]
            was_silent = own.is_silent or (header.quiet_since != NEVER and number >= MIN_ROWS)
            is_degraded = own.is_degraded != 0
            for sensor in range(len(stats.scale)):
                is_degraded |= rows.fault[asset, step, sensor] != SOUND
            if not (was_silent or is_degraded):
                continue

            row, time = batch.row[asset, step], header.time
            scaled, level = rows.scaled[asset, step], rows.level[asset, step]
            if was_silent:
                now = _Moment(slot, row, number, scaled, level)
                if not own.is_silent:  # Only this row shows the silence, as in a backtest.
                    own.is_silent = 1
                    _report_loss(health, stats, now, header.quiet_since, header.silent_at, changes)
                own.is_silent = 0
                if _has_lost_sensor(health.sensors[slot]):
                    _report_loss(health, stats, now, time, time, changes)
                else:
                    fire(health.incidents, slot, Trigger.RECOVERED, row, time, changes)
            if is_degraded and header.mode != IDLE:
                if _count_faults(health, slot, rows.fault[asset, step]):
                    now = _Moment(slot, row, number + 1, scaled, level)
                    _report_loss(health, stats, now, time, time, changes)
                elif not _has_lost_sensor(health.sensors[slot]):
                    fire(health.incidents, slot, Trigger.RECOVERED, row, time, changes)
    return changes


@compiled
def silence_timeouts(assets: Array, clocks: Array, rows_seen: Array, timing: Timing) -> Array:
    """Return how long after its last row each asset is silent.

    The arrays are copies for the assets in question. An asset that is off or already silent has
    an infinite timeout.
    """
    timeouts = np.full(len(assets), np.inf)
    for asset, clock in enumerate(clocks):
        last = clock.last_row_time
        is_known = rows_seen[asset] >= MIN_ROWS and last != NEVER
        if is_known and not (clock.is_off or assets[asset].is_silent):
            timeouts[asset] = (
                silence_time(last, clock.observed_interval, clock.muted_until, timing) - last
            )
    return timeouts


@compiled
def report_silence(
    health: Health,
    stats: BaselineStats,
    slots: Array,
    rows_seen: Array,
    levels: Array,
    quiet_since: Array,
    silent_at: Array,
) -> list[Change]:
    """Report a silence that no later row has shown yet."""
    changes = no_changes(health.incidents)
    for asset, slot in enumerate(slots):
        health.assets[slot].is_silent = 1
        now = _Moment(slot, -1, rows_seen[asset], levels[asset], levels[asset])
        _report_loss(health, stats, now, quiet_since[asset], silent_at[asset], changes)
    return changes


@compiled
def _count_faults(health: Health, slot: int, faults: Array) -> bool:
    """Count one row. Return whether a sensor has thereby been lost."""
    is_newly_lost = is_degraded = False
    for sensor, own in enumerate(health.sensors[slot]):
        if faults[sensor] == SOUND:
            own.fault_count = max(own.fault_count - SOUND_WORTH, 0)
        elif faults[sensor] == STUCK:  # It has taken many rows to tell that already.
            own.fault_count = LOST_ROWS
        else:
            own.fault_count = min(own.fault_count + 1, LOST_ROWS)
        if own.fault_count == LOST_ROWS and own.reported_fault == SOUND:
            own.reported_fault, is_newly_lost = faults[sensor], True
        elif not own.fault_count:
            own.reported_fault = SOUND
        is_degraded |= own.fault_count > 0
    health.assets[slot].is_degraded = is_degraded
    return is_newly_lost


@compiled
def _has_lost_sensor(sensors: Array) -> bool:
    is_lost = False
    for own in sensors:
        is_lost |= own.reported_fault != SOUND
    return is_lost


@compiled
def _report_loss(
    health: Health, stats: BaselineStats, now: _Moment, since: int, time: int, changes: list[Change]
) -> None:
    """Open or update the incident, naming every sensor that is lost."""
    incident, is_silent = health.incidents.record[now.slot], health.assets[now.slot].is_silent
    if incident.phase != OPEN:
        begin(health.incidents, now.slot, since, now.row_number)
    incident.peak_score, incident.cause = 1.0, SILENT if is_silent else SOUND
    for sensor, evidence in enumerate(health.incidents.evidence[now.slot]):
        fault = health.sensors[now.slot, sensor].reported_fault
        incident.cause = incident.cause or fault
        evidence.weight = is_silent or fault != SOUND
        evidence.expected = unscale(now.level[sensor], stats, sensor)
        is_stuck = fault == STUCK and not is_silent
        evidence.actual = unscale(now.scaled[sensor], stats, sensor) if is_stuck else np.nan
    fire(health.incidents, now.slot, Trigger.DATA_LOST, now.row, time, changes)

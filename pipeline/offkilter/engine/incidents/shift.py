"""Turns the guard's measure of drift into `shift` incidents."""

from typing import NamedTuple

from offkilter.data.columns import Array
from offkilter.engine.incidents.anomaly import RELEASE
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


class Drift(NamedTuple):
    """How far the levels are from their reference means, after a block."""

    distance: Array  # [assets]: the furthest sensor's, where 1.0 is its limit.
    has_settled: Array  # [assets]: an anomaly has just been taken as a new level.
    weight: Array  # [assets, sensors]: each sensor's part in the drift.
    level: Array  # [assets, sensors], in the user's units.
    reference: Array  # [assets, sensors], in the user's units.


class BlockEnds(NamedTuple):
    """The last row of the block that each of some assets has just filled."""

    slots: Array
    row: Array
    time: Array
    rows_seen: Array
    anomaly: Array  # A copy of the record of the asset's anomaly.


@compiled
def update_shifts(shifts: Incidents, ends: BlockEnds, drift: Drift) -> list[Change]:
    changes = no_changes(shifts)
    for asset, slot in enumerate(ends.slots):
        shift, anomaly = shifts.record[slot], ends.anomaly[asset]
        row, time = ends.row[asset], ends.time[asset]
        distance, has_settled = drift.distance[asset], drift.has_settled[asset]
        if shift.phase != OPEN:
            if distance > 1:
                begin(shifts, slot, anomaly.started if has_settled else time, ends.rows_seen[asset])
                _take_evidence(shifts, slot, drift, asset)
                fire(shifts, slot, Trigger.DRIFTED, row, time, changes)
        elif has_settled or distance > shift.peak_score:
            _take_evidence(shifts, slot, drift, asset)
            if has_settled:
                fire(shifts, slot, Trigger.SETTLED, row, time, changes)
        elif distance < RELEASE and anomaly.phase != OPEN:
            fire(shifts, slot, Trigger.RECOVERED, row, time, changes)
    return changes


@compiled
def _take_evidence(shifts: Incidents, slot: int, drift: Drift, asset: int) -> None:
    shift = shifts.record[slot]
    shift.peak_score = max(shift.peak_score, drift.distance[asset])
    for sensor, evidence in enumerate(shifts.evidence[slot]):
        evidence.weight = drift.weight[asset, sensor]
        evidence.actual = drift.level[asset, sensor]
        evidence.expected = drift.reference[asset, sensor]

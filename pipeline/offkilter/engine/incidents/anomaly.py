"""Turns scores into `anomaly` incidents."""

import math
from typing import NamedTuple

import numpy as np

from offkilter.data.columns import Array
from offkilter.engine.artifact import AlertPolicy, BaselineStats
from offkilter.engine.incidents.transitions import (
    INACTIVE,
    OPEN,
    Change,
    Incidents,
    Trigger,
    begin,
    fire,
    fire_each,
    no_changes,
)
from offkilter.engine.jit import compiled
from offkilter.engine.score.batching import MicroBatch
from offkilter.engine.score.imputation import unscale
from offkilter.engine.score.scoring import Prepared, Scored

RELEASE = 0.8  # Hysteresis: what has passed 1.0 counts until it falls below this.
RECOVERED_WORTH = 5  # Towards closing, a recovered row is worth this many that are merely released.
TAKEOVER = 2  # A sensor takes the lead with this many times the evidence of the last leader.


class Alerts(NamedTuple):
    score: Array  # [assets, rows]: the detector's score, or a level jump that is higher.
    is_anomalous: Array  # [assets, rows]: above the threshold, in an open incident.
    is_normal: Array  # [assets, rows]: below the threshold, with no incident open.
    has_begun: Array  # [assets]: a new breach began among these rows.


@compiled
def update_alerts(
    anomalies: Incidents,
    streaks: Array,
    policy: AlertPolicy,
    stats: BaselineStats,
    batch: MicroBatch,
    rows: Prepared,
    scored: Scored,
) -> tuple[Alerts, list[Change]]:
    """Go through the scores in order, and open, update and close each asset's anomaly."""
    shape, changes = scored.score.shape, no_changes(anomalies)
    alerts = Alerts(
        scored.score.copy(),
        np.zeros(shape, np.bool_),
        np.zeros(shape, np.bool_),
        np.zeros(shape[0], np.bool_),
    )
    for asset, slot in enumerate(batch.slots):
        streak, incident = streaks[slot], anomalies.record[slot]
        for step in range(batch.length[asset]):
            row, time = batch.row[asset, step], batch.header[asset, step].time
            score, limit = scored.score[asset, step], RELEASE if incident.phase == OPEN else 1.0
            # A jump counts whatever the detector says, since a forecaster soon gets used to one.
            if scored.level_jump[asset, step] > limit and not math.isnan(score):
                score = alerts.score[asset, step] = max(score, scored.level_jump[asset, step])
            if streak.breach_rows and (score <= limit or batch.header[asset, step].missed):
                streak.breach_rows = 0
                fire(anomalies, slot, Trigger.BREACH_ENDED, row, time, changes)

            if score > limit:
                if incident.phase == INACTIVE:
                    begin(anomalies, slot, time, rows.row_number[asset, step])
                    fire(anomalies, slot, Trigger.BREACH, row, time, changes)
                    alerts.has_begun[asset] = True
                streak.breach_rows, streak.recovery_count = streak.breach_rows + 1, 0
                _add_evidence(anomalies, stats, batch, rows, scored, asset, step, score)
                evidence = anomalies.evidence[slot]
                leader = _leader(evidence)
                if incident.phase == OPEN:
                    if evidence[leader].weight > TAKEOVER * evidence[streak.leader].weight:
                        streak.leader = leader
                        fire(anomalies, slot, Trigger.NEW_LEADER, row, time, changes)
                elif streak.breach_rows >= policy.open_rows:
                    streak.leader = leader
                    fire(anomalies, slot, Trigger.BREACH_LASTED, row, time, changes)
                alerts.is_anomalous[asset, step] = incident.phase == OPEN
            elif score <= limit and incident.phase != OPEN:
                alerts.is_normal[asset, step] = True
            elif score <= limit:
                # A fault has not ended just because the sensor that showed it has gone missing.
                leader = _leader(anomalies.evidence[slot])
                has_value = math.isfinite(batch.values[asset, step, leader])
                if has_value or not rows.fault[asset, step, leader]:
                    has_recovered = score <= policy.recovered_score
                    streak.recovery_count += RECOVERED_WORTH if has_recovered else 1
                    if streak.recovery_count >= RECOVERED_WORTH * policy.close_rows:
                        fire(anomalies, slot, Trigger.RECOVERED, row, time, changes)
    return alerts, changes


def end_breaches(anomalies: Incidents, streaks: Array, slots: Array) -> None:
    """Forget breaches that have not opened yet, since the next row will not follow on from them."""
    if len(slots := slots[streaks["breach_rows"][slots] > 0]):
        streaks["breach_rows"][slots] = 0
        fire_each(anomalies, slots, Trigger.BREACH_ENDED, np.zeros_like(slots))


@compiled
def _add_evidence(
    anomalies: Incidents,
    stats: BaselineStats,
    batch: MicroBatch,
    rows: Prepared,
    scored: Scored,
    asset: int,
    step: int,
    score: float,
) -> None:
    """Add a row's attribution to the incident, and keep the values of its worst row."""
    incident = anomalies.record[batch.slots[asset]]
    for sensor, evidence in enumerate(anomalies.evidence[batch.slots[asset]]):
        evidence.weight += scored.attribution[asset, step, sensor]
        if score > incident.peak_score:
            evidence.expected = scored.expected[asset, step, sensor]
            evidence.actual = batch.values[asset, step, sensor]
            if math.isnan(evidence.actual) and not rows.fault[asset, step, sensor]:
                evidence.actual = unscale(rows.scaled[asset, step, sensor], stats, sensor)
    incident.peak_score = max(incident.peak_score, score)


@compiled
def _leader(evidence: Array) -> int:
    """Return the sensor with the most evidence."""
    leader = 0
    for sensor in range(1, len(evidence)):
        if evidence[sensor].weight > evidence[leader].weight:
            leader = sensor
    return leader

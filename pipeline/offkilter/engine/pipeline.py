"""Runs the stages on a micro-batch, handing each its own part of the state.

This is the only module that sees all of the state. What one stage needs to know of another's part,
such as whether an incident is open, it gets from here as a copy.
"""

import numpy as np

from offkilter.data.columns import Array
from offkilter.engine.adapt import gate, guard
from offkilter.engine.adapt.weights import update_weights
from offkilter.engine.artifact import ModelArtifact
from offkilter.engine.incidents import anomaly, data, shift
from offkilter.engine.incidents.transitions import (
    ANOMALY,
    CLOSED,
    DATA,
    OPEN,
    SHIFT,
    Change,
    Incidents,
    Trigger,
    fire_each,
)
from offkilter.engine.results import RowResults, scatter
from offkilter.engine.score import imputation, scoring, window
from offkilter.engine.score.batching import MicroBatch
from offkilter.engine.score.sessions import Device, load_graph
from offkilter.engine.state.fields import State

ACCEPTED_ROWS = 32  # In an anomaly, the mean of this many newest rows is accepted as the new level.
MOVED_NOISE, BLAMED_SHARE = 2, 0.25


class Pipeline:
    """Owns a model's ONNX sessions, and counts the adaptation steps taken and refused."""

    def __init__(self, trained: ModelArtifact, adapt: bool, alert: bool, device: Device) -> None:
        self._trained, self._stats = trained, trained.stats
        self._follows_drift, self._alerts = adapt and trained.adaptation.trend_rate > 0, alert
        self.score_graph = load_graph(trained.graphs["score"], device)
        learn = trained.graphs.get("learn")
        self._learn_graph = load_graph(learn, device) if learn and adapt else None
        self.steps_taken = self.steps_refused = 0

    def run(self, state: State, batch: MicroBatch, results: RowResults) -> list[Change]:
        """Score first, and learn afterwards."""
        rows, windows = self._prepare(state, batch)
        changes = data.update_health(health_part(state), self._stats, batch, rows)
        if batch.is_warming:
            anomaly.end_breaches(incidents_part(state, ANOMALY), state.streaks, batch.slots)
            self._end_warm_ups(state, batch.slots)
            return changes

        output = self._detect(state, batch, windows)
        scored = scoring.score_rows(state.averages, self._stats, batch, rows, output)
        alerts, alert_changes = self._alert(state, batch, rows, scored)
        found = RowResults(alerts.score, alerts.is_anomalous, scored.expected, scored.attribution)
        scatter(batch, found, results)

        in_block = state.counts["filled"][batch.slots] - self._trained.window.history_rows
        gate.mark_learnable(state.learnable, batch, in_block, alerts.is_normal, rows.fault)
        if (is_full := in_block == self._trained.window.block_rows).any():
            alert_changes += self._learn(state, _block_ends(state, batch, is_full))
        return changes + alert_changes

    def accept(self, state: State, slot: int) -> list[Change]:
        """Take the asset as it is now for its normal, which closes its anomaly and its shift."""
        slots, filled = np.array([slot]), state.counts["filled"][slot]
        move = np.zeros_like(self._stats.noise)
        if has_open(state, ANOMALY, slots) and filled:
            move = state.rows[slot, max(filled - ACCEPTED_ROWS, 0) : filled].mean(axis=0)
            weight = state.evidence["weight"][slot, ANOMALY]
            # So few rows of a healthy sensor may be only one phase of its cycle.
            has_moved = np.abs(move) > MOVED_NOISE * self._stats.noise
            move *= has_moved | (weight > BLAMED_SHARE * weight.max())
            state.rows[slot, :filled] -= move
            # The detector and the gate must not remember the rows from before the move.
            state.memory[slot], state.learnable[slot] = self._stats.memory, 0
            state.averages["fast_ewma"][slot] = state.averages["slow_ewma"][slot] = 0
            anomaly.end_breaches(incidents_part(state, ANOMALY), state.streaks, slots)
        guard.accept_levels(guard_part(state), self._stats, slots, move)
        times = state.clocks["last_row_time"][slots]
        return [
            change
            for kind in (ANOMALY, SHIFT)
            for change in fire_each(incidents_part(state, kind), slots, Trigger.ACCEPTED, times)
        ]

    def _prepare(self, state: State, batch: MicroBatch) -> tuple[scoring.Prepared, Array]:
        """Scale, detrend and impute the rows. Return them, and the windows that they end."""
        stats, has_shift = self._stats, has_open(state, SHIFT, batch.slots)
        scaled, faults = imputation.hold_values(state.inputs, stats, batch)
        levels = guard.levels_for(guard_part(state), stats, batch, scaled, has_shift)
        residuals = scaled - levels
        imputation.impute(residuals, faults, stats)
        size = self._trained.window
        windows, row_number = window.append_rows(state.counts, state.rows, size, batch, residuals)
        return scoring.Prepared(scaled, levels, residuals, faults, row_number), windows

    def _end_warm_ups(self, state: State, slots: Array) -> None:
        size = self._trained.window
        is_full = state.counts["filled"][slots] >= max(size.history_rows, 1)
        if len(slots := slots[is_full & (state.guard["has_started"][slots] == 0)]):
            means = state.rows[slots, : size.history_rows].mean(axis=1)
            move = guard.start_levels(guard_part(state), self._stats, slots, means)
            window.slide(state.counts, state.rows, size, slots, move)

    def _detect(self, state: State, batch: MicroBatch, windows: Array) -> scoring.DetectorOutput:
        weights, memory = state.weights[batch.slots], state.memory[batch.slots]
        output = self.score_graph({"rows": windows, "weights": weights, "memory": memory})
        if "new_memory" in output:
            after_each_row = output["new_memory"].reshape(*batch.row.shape, -1)
            memory = after_each_row[np.arange(len(memory)), batch.length - 1]
            state.memory[batch.slots] = np.where(np.isfinite(memory), memory, 0)
        score = output["score"].astype(np.float64) / self._trained.alerts.threshold
        return scoring.DetectorOutput(score, output["evidence"], output["expected"])

    def _alert(
        self, state: State, batch: MicroBatch, rows: scoring.Prepared, scored: scoring.Scored
    ) -> tuple[anomaly.Alerts, list[Change]]:
        if not self._alerts:
            never = np.zeros(batch.row.shape, bool)
            return anomaly.Alerts(scored.score, never, ~np.isnan(scored.score), never[:, 0]), []
        anomalies, policy = incidents_part(state, ANOMALY), self._trained.alerts
        alerts, changes = anomaly.update_alerts(
            anomalies, state.streaks, policy, self._stats, batch, rows, scored
        )
        if alerts.has_begun.any():
            guard.restart_settling(guard_part(state), batch.slots[alerts.has_begun])
        return alerts, changes

    def _learn(self, state: State, ends: shift.BlockEnds) -> list[Change]:
        """Adapt the weights and the levels after full blocks, and slide the windows on."""
        trained, slots = self._trained, ends.slots
        has_anomaly = ends.anomaly["phase"] == OPEN
        permits = gate.permits(
            state.learnable[slots], state.is_frozen[slots], has_anomaly, trained.adaptation
        )
        learns = permits.weights.any(axis=1)
        taken = int(learns.sum())
        if self._learn_graph and taken:
            learners, rows = slots[learns], permits.weights[learns]
            taken -= update_weights(
                state.weights, self._learn_graph, trained, learners, state.rows[learners], rows
            )
        self.steps_taken += taken
        self.steps_refused += len(slots) - taken

        move, changes = np.zeros((len(slots), len(trained.sensors)), np.float32), list[Change]()
        if self._follows_drift:
            move, changes = self._follow_drift(state, ends, permits)
        window.slide(state.counts, state.rows, trained.window, slots, move)
        return changes

    def _follow_drift(
        self, state: State, ends: shift.BlockEnds, permits: gate.Permits
    ) -> tuple[Array, list[Change]]:
        own, stats, slots = guard_part(state), self._stats, ends.slots
        blocks = state.rows[slots, self._trained.window.history_rows :]
        has_shift, policy = has_open(state, SHIFT, slots), self._trained.adaptation
        move, settled = guard.update_levels(own, stats, policy, slots, blocks, permits, has_shift)
        scoring.rebase_averages(state.averages, slots, move)
        if not self._alerts:
            return move, []
        drift = guard.measure_drift(own, stats, slots, settled)
        changes = shift.update_shifts(incidents_part(state, SHIFT), ends, drift)
        if closed := [change.slot for change in changes if change.event == CLOSED]:
            guard.restore_drift_limits(own, stats, np.array(closed))
        return move, changes


def incidents_part(state: State, kind: int) -> Incidents:
    return Incidents(kind, state.incidents[:, kind], state.evidence[:, kind])


def health_part(state: State) -> data.Health:
    return data.Health(state.health, state.sensor_health, incidents_part(state, DATA))


def guard_part(state: State) -> guard.Guard:
    return guard.Guard(state.guard, state.levels)


def has_open(state: State, kind: int, slots: Array) -> Array:
    return np.asarray(state.incidents["phase"][slots, kind] == OPEN)


def _block_ends(state: State, batch: MicroBatch, is_full: Array) -> shift.BlockEnds:
    slots = batch.slots[is_full]
    # Padding repeats a run's last row, so the last column has every run's last row.
    return shift.BlockEnds(
        slots,
        batch.row[is_full, -1],
        batch.header["time"][is_full, -1],
        state.counts["rows_seen"][slots],
        state.incidents[slots, ANOMALY],
    )

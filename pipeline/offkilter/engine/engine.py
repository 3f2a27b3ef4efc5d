"""The one loop behind the worker, the backtest and calibration: score first, learn afterwards."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from offkilter.data.columns import Array
from offkilter.data.samples import Samples
from offkilter.engine.alarms import judge
from offkilter.engine.batch import REFUSED_STEPS, TAKEN_STEPS, Batch
from offkilter.engine.events import Event, describe
from offkilter.engine.graphs import Device, Graph, load_graph
from offkilter.engine.grid import Aligned, align
from offkilter.engine.guard import bound_weights, end_blocks, end_warm_ups
from offkilter.engine.incidents import Change
from offkilter.engine.schedule import Turn, turns
from offkilter.engine.scores import measure_leaps, score_rows
from offkilter.engine.state import ANOMALY, Fleet
from offkilter.engine.trained import Trained
from offkilter.engine.windows import take_rows


class Outcome(NamedTuple):
    """Of the rows that a step completed, which are not always those of its own samples."""

    assets: Sequence[str]
    slots: Array  # [assets]
    aligned: Aligned
    score: Array  # [rows] 1.0 is the threshold; NaN while warming up, off, or with no value
    anomaly: Array  # [rows]
    expected: Array  # [rows, sensors] in the user's units
    blame: Array  # [rows, sensors] an incident sums these to rank its sensors
    steps: Array  # [2] adaptation steps taken and refused
    events: list[Event]  # by the time of the rows that caused them
    event_rows: list[int]


class Engine:
    """Scores batches of samples, keeping each asset's clock, window, level and incidents."""

    def __init__(self, trained: Trained, *, adapt: bool = True, device: Device = "cpu") -> None:
        self.trained = trained
        self.fleet = Fleet(trained)
        self._adapt = adapt
        self._columns = {name: column for column, name in enumerate(trained.sensors)}
        self._score = load_graph(trained.graphs["score"], device)
        learn = trained.graphs.get("learn")
        self._learn = load_graph(learn, device) if learn and adapt else None
        self.device = self._score.device

    def step(
        self, samples: Samples, origin: Array | None = None, *, flush: bool = False
    ) -> Outcome:
        """Take the samples in their order. `origin` numbers them, to tell whose rows come out.

        With `flush`, the assets' rows then stop waiting for late values.
        """
        fleet, trained = self.fleet, self.trained
        slots = fleet.slots(samples.assets)
        aligned = align(
            samples,
            np.arange(len(samples)) if origin is None else origin,
            trained.timing,
            self._columns,
            fleet.state.clock,
            fleet.waiting,
            slots,
            flush=flush,
        )
        rows = aligned.rows
        batch = Batch(
            *(rows.time, rows.values, rows.mode, rows.missed, rows.silence),
            overdue=np.zeros(rows.values.shape, bool),
            score=np.full(len(rows.time), np.nan),
            anomaly=np.zeros(len(rows.time), bool),
            expected=np.empty(rows.values.shape),
            blame=np.zeros(rows.values.shape, np.float32),
            steps=np.zeros(2, np.int64),
        )
        most = min(self._score.most_values // len(trained.sensors), self._score.most_rows)
        changes: list[Change] = []
        for turn in turns(rows, slots, fleet.state.counters, trained.rules, most):
            changes += self._take_turn(batch, turn)
        batch.expected[np.isnan(batch.score)] = np.nan

        changes.sort(key=lambda change: (rows.time[change.row], change.row))
        event_rows = [change.row for change in changes]
        owners = rows.bounds.searchsorted(event_rows, side="right") - 1
        events = [
            describe(change, samples.assets[owner], trained)
            for change, owner in zip(changes, owners, strict=True)
        ]
        results = batch.score, batch.anomaly, batch.expected, batch.blame, batch.steps
        return Outcome(samples.assets, slots, aligned, *results, events, event_rows)

    def flush(self, assets: Sequence[str]) -> Outcome:
        """Score the rows of these assets that wait for late values."""
        return self.step(Samples.none(assets), flush=True)

    def _take_turn(self, batch: Batch, turn: Turn) -> list[Change]:
        state, normal, rules = self.fleet.state, self.trained.normal, self.trained.rules
        rows, changes = take_rows(state, normal, rules, batch, turn)
        if turn.warming:
            end_warm_ups(state, normal, rules, turn)
            return changes

        weights, memory = state.weights[turn.slots], state.memory[turn.slots]
        verdict = self._score({"rows": rows, "weights": weights, "memory": memory})
        if "new_memory" in verdict:
            after_each = verdict["new_memory"].reshape(len(memory), turn.width, -1)
            memory = after_each[np.arange(len(memory)), turn.length - 1]
            state.memory[turn.slots] = np.where(np.isfinite(memory), memory, 0)
        leaps = measure_leaps(state, normal, batch, turn, verdict["expected"])
        score_rows(state, normal, rules, batch, turn, verdict["score"], verdict["evidence"])
        changes += judge(state, normal, rules, batch, turn, leaps)
        if self._learn:
            broken = self._update_weights(self._learn, turn.slots)
            batch.steps[TAKEN_STEPS] -= broken
            batch.steps[REFUSED_STEPS] += broken
        return changes + end_blocks(state, normal, rules, batch, turn, self._adapt)

    def _update_weights(self, learn: Graph, slots: Array) -> int:
        """A gradient step for each asset that has a full block to learn. Returns how many broke."""
        state, trained = self.fleet.state, self.trained
        slots = slots[state.counters["filled"][slots] == state.rows.shape[1]]
        barred = state.incidents["open"][slots, ANOMALY] | state.counters["frozen"][slots]
        slots = slots[(barred == 0) & state.normal[slots].any(axis=1)]
        if not len(slots):
            return 0
        weights = state.weights[slots]
        given = {"rows": state.rows[slots], "normal": state.normal[slots], "weights": weights}
        state.weights[slots], broken = bound_weights(
            learn(given)["new_weights"], weights, trained.normal.weights, trained.rules.weight_bound
        )
        return broken

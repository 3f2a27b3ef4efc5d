"""The one loop behind the worker, the backtest and calibration: score first, learn afterwards."""

from typing import NamedTuple

import numpy as np

from offkilter.engine.alarms import judge
from offkilter.engine.batch import Batch
from offkilter.engine.events import Event, describe
from offkilter.engine.graphs import Device, Graph, load_graph
from offkilter.engine.guard import bound_weights, end_blocks, end_warm_ups
from offkilter.engine.incidents import Change
from offkilter.engine.schedule import Turn, turns
from offkilter.engine.scores import measure_leaps, score_rows
from offkilter.engine.state import ANOMALY, Fleet
from offkilter.engine.trained import Trained
from offkilter.engine.windows import take_rows
from offkilter.readings.columns import Array, Readings

# These keep a detector's working set small.
_VALUES_PER_TURN, _ROWS_PER_TURN = 16_384, 2048


class Outcome(NamedTuple):
    score: Array  # [rows] 1.0 is the threshold; NaN while warming up or with every sensor missing
    anomaly: Array  # [rows]
    expected: Array  # [rows, sensors] in the user's units
    blame: Array  # [rows, sensors] an incident sums these to rank its sensors
    events: list[Event]  # in the order of the rows that caused them


class Engine:
    """Scores batches of readings, keeping each asset's window, level, weights and incidents."""

    def __init__(self, trained: Trained, *, adapt: bool = True, device: Device = "cpu") -> None:
        self.trained = trained
        self.fleet = Fleet(trained)
        self._adapt = adapt
        self._score = load_graph(trained.graphs["score"], device)
        learn = trained.graphs.get("learn")
        self._learn = load_graph(learn, device) if learn and adapt else None
        self.device = self._score.device

    def step(self, readings: Readings) -> Outcome:
        """Score the readings, whose sensors must be in the model's order."""
        batch = Batch(
            # Fresh copies have one memory layout, for which the kernels are compiled once.
            np.array(readings.time, np.int64),
            np.array(readings.values, np.float64, order="C"),
            np.zeros(readings.values.shape, bool),
            np.full(len(readings), np.nan),
            np.zeros(len(readings), bool),
            np.empty(readings.values.shape),
            np.zeros(readings.values.shape, np.float32),
        )
        slots = self.fleet.slots(readings.assets)[readings.asset]
        filled = self.fleet.state.counters["filled"]
        most_rows = min(_VALUES_PER_TURN // len(self.trained.sensors), _ROWS_PER_TURN)
        changes: list[Change] = []
        for turn in turns(slots, filled, self.trained.rules, most_rows):
            changes += self._take_turn(batch, turn)
        batch.expected[np.isnan(batch.score)] = np.nan

        events = []
        for change in sorted(changes, key=lambda change: change.row):
            asset, time = readings.assets[readings.asset[change.row]], batch.time[change.row]
            events.append(describe(change, asset, int(time), self.trained))
        return Outcome(batch.score, batch.anomaly, batch.expected, batch.blame, events)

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
        changes += judge(state, rules, batch, turn, leaps)
        if self._learn:
            self._update_weights(self._learn, turn.slots)
        return changes + end_blocks(state, normal, rules, batch, turn, self._adapt)

    def _update_weights(self, learn: Graph, slots: Array) -> None:
        """One gradient step for each asset whose block is full and which has no open anomaly."""
        state, trained = self.fleet.state, self.trained
        full = state.counters["filled"][slots] == state.rows.shape[1]
        slots = slots[full & (state.incidents["open"][slots, ANOMALY] == 0)]
        if len(slots):
            weights = state.weights[slots]
            given = {"rows": state.rows[slots], "normal": state.normal[slots], "weights": weights}
            state.weights[slots] = bound_weights(
                learn(given)["new_weights"],
                weights,
                trained.normal.weights,
                trained.rules.weight_bound,
            )

"""The engine's interface. The worker, backtests and calibration all drive this one class."""

from collections.abc import Sequence
from typing import assert_never

import numpy as np

from offkilter.data.columns import LATEST, Array, format_time
from offkilter.data.samples import Samples
from offkilter.engine.align.aligner import align
from offkilter.engine.align.timing import NEVER
from offkilter.engine.artifact import ModelArtifact
from offkilter.engine.incidents import anomaly, data
from offkilter.engine.incidents.events import to_event
from offkilter.engine.incidents.transitions import ANOMALY, DATA, OPEN, Change
from offkilter.engine.pipeline import Pipeline, health_part, incidents_part
from offkilter.engine.results import Raised, RowResults, StepResult
from offkilter.engine.score.batching import micro_batches
from offkilter.engine.score.sessions import Device
from offkilter.engine.state.fields import CLEAR, CLEAR_IF_AHEAD
from offkilter.engine.state.status import statuses
from offkilter.engine.state.store import AssetStateStore
from offkilter.protocol import commands
from offkilter.protocol.state import StateSchema
from offkilter.protocol.status import Status


class Engine:
    """Owns the state of one model's assets. Callers refer to an asset by its slot.

    Without `adapt`, nothing is learned. Without `alert`, no anomaly or shift opens, so every row
    is learned and keeps the detector's own score, as calibration needs.
    """

    def __init__(
        self,
        trained: ModelArtifact,
        *,
        adapt: bool = True,
        alert: bool = True,
        device: Device = "cpu",
    ) -> None:
        self.trained = trained
        self._store = AssetStateStore(trained)
        self._pipeline = Pipeline(trained, adapt, alert, device)
        self._columns = {name: column for column, name in enumerate(trained.sensors)}
        graph = self._pipeline.score_graph
        self._max_rows = min(graph.max_values // len(trained.sensors), graph.max_rows)
        self.device = graph.device
        self.schema, self.snapshot_bytes = self._store.schema, self._store.snapshot_bytes

    @property
    def names(self) -> Sequence[str]:
        """The name of the asset in each slot."""
        return self._store.names

    def admit(self, names: Sequence[str]) -> Array:
        """Start these assets afresh, and return their slots."""
        return self._store.admit(names)

    def release(self, slots: Array) -> None:
        self._store.release(slots)

    def snapshot(self, slots: Array) -> list[bytes]:
        """Return each asset's whole state, which `schema` describes."""
        return self._store.snapshot(slots)

    def restore(self, slots: Array, snapshots: Sequence[bytes], schema: StateSchema) -> None:
        """Load snapshots of any model and any release into newly admitted slots."""
        self._store.restore(slots, snapshots, schema)

    def step(self, samples: Samples, slots: Array, origin: Array | None = None) -> StepResult:
        """Take the samples in their order. `slots` has the slot of each of `samples.assets`.

        `origin` numbers the samples, so that the caller can tell which of them a row came from.
        """
        origin = np.arange(len(samples)) if origin is None else origin
        return self._step(samples, slots, origin, flush=False)

    def flush(self, slots: Array) -> StepResult:
        """Score the rows of these assets that are waiting for late values."""
        return self._step(Samples.none(), slots, np.zeros(0), flush=True)

    def apply(self, command: commands.AssetCommand, slot: int) -> tuple[str, list[Raised]]:
        """Carry out a command. Return what was done, in words, and the events that it caused."""
        state, slots = self._store.state, np.array([slot])
        clock = state.clocks[slot]
        match command:
            case commands.Accept():
                changes = self._pipeline.accept(state, slot)
                return "its present level is its new normal", self._describe(changes)
            case commands.Freeze():
                state.is_frozen[slot] = True
                return "it learns nothing until it is unfrozen", []
            case commands.Unfreeze():
                state.is_frozen[slot] = False
                return "it learns again", []
            case commands.Reset():
                anomaly.end_breaches(incidents_part(state, ANOMALY), state.streaks, slots)
                is_ahead = clock["stream_time"] > command.time + self.trained.timing.silence
                self._store.reset(slots, [CLEAR, CLEAR_IF_AHEAD] if is_ahead else [CLEAR])
                return "it has forgotten what it learned", []
            case commands.Mute():
                start = command.time if clock["stream_time"] == NEVER else int(clock["stream_time"])
                until = command.until or min(start + command.length, int(LATEST))
                clock["muted_until"] = until
                return f"nothing is scored or learned up to {format_time(until)}", []
            case commands.Unmute():
                clock["muted_until"] = NEVER
                return "it is scored again", []
            case _:
                assert_never(command)

    def report_silence(self, slots: Array, quiet: Array) -> list[Raised]:
        """Open incidents for the assets that have been `quiet` for too long, in microseconds.

        The engine has no clock, so only its caller can know how long it has heard nothing.
        """
        state, timeouts = self._store.state, self._silence_timeouts(slots)
        slots, timeouts = slots[quiet > timeouts], timeouts[quiet > timeouts].astype(np.int64)
        since, rows_seen = self.last_row_times(slots), state.counts["rows_seen"][slots]
        health, levels = health_part(state), state.levels["level"][slots]
        changes = data.report_silence(
            health, self.trained.stats, slots, rows_seen, levels, since, since + timeouts
        )
        return self._describe(changes)

    def statuses(self, slots: Array) -> list[Status]:
        return statuses(self._store.state, self.trained, slots)

    def last_row_times(self, slots: Array) -> Array:
        return self._store.state.clocks["last_row_time"][slots]

    def has_pending_rows(self, slots: Array) -> Array:
        return self._store.state.clocks["pending_count"][slots] > 0

    def is_running(self, slots: Array) -> Array:
        """Tell which assets have been through their first warm-up, and are not switched off."""
        state = self._store.state
        return np.asarray(state.guard["has_started"][slots] > state.clocks["is_off"][slots])

    def is_active(self, slots: Array) -> Array:
        """Tell which assets may yet fall silent, or have an open incident other than silence."""
        state = self._store.state
        is_open = state.incidents["phase"][slots] == OPEN
        is_open[:, DATA] &= state.health["is_silent"][slots] == 0
        return np.asarray(is_open.any(axis=1) | np.isfinite(self._silence_timeouts(slots)))

    def _step(self, samples: Samples, slots: Array, origin: Array, *, flush: bool) -> StepResult:
        trained, pipeline, state = self.trained, self._pipeline, self._store.state
        aligned = align(
            state.clocks,
            self._store.pending,
            trained.timing,
            self._columns,
            samples,
            slots,
            origin,
            flush=flush,
        )
        rows, filled = aligned.rows, state.counts["filled"][slots]
        results, changes = RowResults.unscored(*rows.values.shape), list[Change]()
        pipeline.steps_taken = pipeline.steps_refused = 0
        for batch in micro_batches(rows, slots, filled, trained.window, self._max_rows):
            changes += pipeline.run(state, batch, results)
        times = rows.header["time"]
        changes.sort(key=lambda change: (times[change.row], change.row))
        raised = self._describe(changes)
        return StepResult(
            slots, aligned, results, raised, pipeline.steps_taken, pipeline.steps_refused
        )

    def _silence_timeouts(self, slots: Array) -> Array:
        state = self._store.state
        rows_seen, timing = state.counts["rows_seen"][slots], self.trained.timing
        return data.silence_timeouts(state.health[slots], state.clocks[slots], rows_seen, timing)

    def _describe(self, changes: list[Change]) -> list[Raised]:
        return [
            Raised(to_event(change, self.names[change.slot], self.trained), change.slot, change.row)
            for change in changes
        ]

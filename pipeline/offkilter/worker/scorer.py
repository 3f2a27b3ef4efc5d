"""One model's engine in one partition, and when each of its assets was last heard from.

Times here are the seconds for which the worker has been able to listen, not event times.
"""

from collections.abc import Sequence

import numpy as np

from offkilter.data.columns import Array
from offkilter.data.samples import Samples
from offkilter.engine.carry import blueprint_of
from offkilter.engine.engine import Engine, Outcome
from offkilter.engine.events import Event
from offkilter.engine.ordering import TAKEN
from offkilter.engine.silence import patience, report_silence
from offkilter.engine.state import DATA, grown
from offkilter.engine.timing import SECOND
from offkilter.worker.traces import Tracer


class Scorer:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.tracer = engine, Tracer(engine.trained)
        self.blueprint = blueprint_of(engine)
        self.identity = self.blueprint.identity
        self._heard = np.zeros(0)
        self._waits = np.zeros(0, bool)  # has rows that a flush may release
        self._running = np.zeros(0, bool)  # is warmed up, and not switched off

    @property
    def has_waiting_rows(self) -> bool:
        return bool(self._waits.any())

    def admit(self, assets: Sequence[str], now: float) -> None:
        """Start to listen for assets that are new, or have just been loaded."""
        fleet = self.engine.fleet
        slots, room = fleet.slots(assets), len(fleet.names)
        if room > len(self._heard):
            self._heard, self._waits = grown(self._heard, room), grown(self._waits, room)
            self._running = grown(self._running, room)
        self._heard[slots], self._waits[slots] = now, fleet.state.clock["waiting"][slots] > 0
        self._running[slots] = self._is_running(slots)
        self.tracer.admit(slots, room)

    def step(self, samples: Samples, offsets: Array, now: float) -> Outcome:
        outcome = self.engine.step(samples, offsets)
        heard = outcome.slots[samples.asset[outcome.aligned.fate == TAKEN]]
        self._heard[heard] = now
        self._waits[heard] = self.engine.fleet.state.clock["waiting"][heard] > 0
        self.tracer.note(outcome)
        return outcome

    def started_or_stopped(self, slots: Array) -> list[str]:
        """Those of the assets that have, since this was last asked."""
        flipped = slots[self._is_running(slots) != self._running[slots]]
        self._running[flipped] ^= True
        return [self.engine.fleet.names[slot] for slot in flipped]

    def flush(self, then: float) -> Outcome | None:
        """Score the rows of assets that had been quiet for their whole grace period by `then`."""
        grace = self.engine.trained.timing.grace / SECOND
        slots = np.flatnonzero(self._waits & (self._heard + grace < then))
        if not len(slots):
            return None
        self._waits[slots] = False
        outcome = self.engine.flush([self.engine.fleet.names[slot] for slot in slots])
        self.tracer.note(outcome)
        return outcome

    def notice_silence(self, then: float) -> list[Event]:
        fleet = self.engine.fleet
        slots = fleet.used()
        slots = slots[~self._waits[slots]]
        events = report_silence(self.engine, slots, (then - self._heard[slots]) * SECOND)
        for event, slot in zip(events, fleet.slots([e.subject for e in events]), strict=True):
            self.tracer.recall(event, slot)
        return events

    def watched(self, assets: Sequence[str]) -> Array:
        """Which assets must stay in memory: those that may yet fall silent, or are in trouble."""
        slots = self.engine.fleet.slots(assets)
        state = self.engine.fleet.state
        troubled = state.incidents["open"][slots] > 0
        troubled[:, DATA] &= state.counters["silent"][slots] == 0
        may_fall_silent = np.isfinite(patience(self.engine, slots))
        return np.asarray(self._waits[slots] | troubled.any(axis=1) | may_fall_silent)

    def _is_running(self, slots: Array) -> Array:
        state = self.engine.fleet.state
        return np.asarray(state.counters["warmed"][slots] > state.clock["stopped"][slots])

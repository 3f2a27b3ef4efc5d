"""Silence that no later reading has shown yet. The caller knows how long it has heard nothing."""

import numpy as np

from offkilter.data.columns import Array
from offkilter.engine.batch import compiled
from offkilter.engine.engine import Engine
from offkilter.engine.events import Event, describe
from offkilter.engine.grid import silence_time
from offkilter.engine.quality import MIN_ROWS, fall_silent
from offkilter.engine.timing import NEVER, Timing


def patience(engine: Engine, slots: Array) -> Array:
    """How long after its last row each asset is silent: never, if it is off or already silent."""
    state = engine.fleet.state
    return _patience(state.clock, state.counters, slots, engine.trained.timing)


def report_silence(engine: Engine, slots: Array, quiet: Array) -> list[Event]:
    """The events for those of the assets that have been `quiet` for too long, in microseconds."""
    fleet, trained, limits = engine.fleet, engine.trained, patience(engine, slots)
    events = []
    for slot, limit in zip(slots[quiet > limits], limits[quiet > limits], strict=True):
        since = fleet.state.clock["done"][slot]
        change = fall_silent(fleet.state, trained.normal, slot, 0, since, since + int(limit))
        events.append(describe(change, fleet.names[slot], trained))
    return events


@compiled
def _patience(clocks: Array, counters: Array, slots: Array, timing: Timing) -> Array:
    limits = np.full(len(slots), np.inf)
    for index, slot in enumerate(slots):
        clock = clocks[slot]
        known = counters[slot].seen >= MIN_ROWS and clock.done != NEVER
        if known and not (clock.stopped or counters[slot].silent):
            limits[index] = (
                silence_time(clock.done, clock.pace, clock.muted_until, timing) - clock.done
            )
    return limits

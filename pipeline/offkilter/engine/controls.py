"""What an operator can do to an asset."""

import numpy as np

from offkilter.engine.engine import Engine
from offkilter.engine.events import Event, describe
from offkilter.engine.incidents import CLOSED, report
from offkilter.engine.state import ANOMALY, SHIFT, WEIGHT
from offkilter.engine.timing import NEVER

_ACCEPTED_ROWS = 32  # the newest rows, whose mean is the new level of an asset in an anomaly
_MOVED_NOISE, _BLAMED = 2, 0.25


def accept(engine: Engine, asset: str) -> list[Event]:
    """Take the asset as it is now for its normal, which closes its shift and its anomaly."""
    (slot,) = engine.fleet.slots([asset])
    state, normal = engine.fleet.state, engine.trained.normal
    filled = state.counters["filled"][slot]
    if state.incidents["open"][slot, ANOMALY] and filled:
        move = state.rows[slot, max(filled - _ACCEPTED_ROWS, 0) : filled].mean(axis=0)
        blame = state.evidence[slot, ANOMALY, WEIGHT]
        # So few rows of a healthy sensor may be only one phase of its cycle.
        move *= (np.abs(move) > _MOVED_NOISE * normal.noise) | (blame > _BLAMED * blame.max())
        state.level[slot] += move
        state.rows[slot, :filled] -= move
        _forget_recent_rows(engine, slot)
    state.home[slot], state.tolerance[slot] = state.level[slot], normal.drift_limit
    state.counters["accepted"][slot] = 1
    time = state.clock["done"][slot]
    return [
        describe(report(state, slot, kind, CLOSED, 0, time), asset, engine.trained)
        for kind in (ANOMALY, SHIFT)
        if state.incidents["open"][slot, kind]
    ]


def set_frozen(engine: Engine, asset: str, frozen: bool) -> None:
    (slot,) = engine.fleet.slots([asset])
    engine.fleet.state.counters["frozen"][slot] = frozen


def mute(engine: Engine, asset: str, until: int) -> None:
    """Score and learn nothing that is dated up to this time."""
    (slot,) = engine.fleet.slots([asset])
    engine.fleet.state.clock["muted_until"][slot] = until


def latest_time(engine: Engine, asset: str) -> int | None:
    (slot,) = engine.fleet.slots([asset])
    now = int(engine.fleet.state.clock["now"][slot])
    return None if now == NEVER else now


def reset(engine: Engine, asset: str, now: int) -> None:
    """Forget all that was learned, and a clock that has run ahead of `now`.

    Open incidents stay, and close on their merits.
    """
    fleet = engine.fleet
    (slot,) = fleet.slots([asset])
    old, waiting = (
        np.frombuffer(fleet.dump([asset])[0], fleet.layout, 1)[0],
        fleet.waiting.get(slot),
    )
    fleet.forget([asset])
    (slot,) = fleet.slots([asset])
    state = fleet.state
    for name in ("incidents", "evidence", "probes"):
        getattr(state, name)[slot] = old[name]
    for name in ("seen", "leader", "ailing", "silent", "frozen"):
        state.counters[name][slot] = old["counters"][name]
    if old["clock"]["now"] <= now + engine.trained.timing.silence:
        state.clock[slot] = old["clock"]
        if waiting:
            fleet.waiting[int(slot)] = waiting


def _forget_recent_rows(engine: Engine, slot: np.integer) -> None:
    state = engine.fleet.state
    state.memory[slot] = engine.trained.normal.memory
    state.recent[slot] = state.usual[slot] = state.normal[slot] = 0
    for name in ("over", "calm", "settling"):
        state.counters[name][slot] = 0

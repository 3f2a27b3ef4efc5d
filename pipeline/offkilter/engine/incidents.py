"""The life of an incident of any kind: begun, reported, closed."""

from typing import NamedTuple

from offkilter.data.columns import Array
from offkilter.engine.batch import compiled
from offkilter.engine.state import State

OPENED, UPDATED, CLOSED = range(3)


class Change(NamedTuple):
    """A step in an incident's life, caused by one row of the batch."""

    row: int
    time: int
    kind: int
    action: int
    started: int
    started_row: int
    sequence: int
    cause: int
    score: float
    evidence: Array  # [3, sensors]


@compiled
def begin(state: State, slot: int, kind: int, time: int) -> None:
    """Start to gather evidence for an incident that may open."""
    incident = state.incidents[slot, kind]
    incident.started = incident.latest = time
    incident.row = state.counters[slot].seen
    incident.events = 0
    incident.peak = 0.0
    state.evidence[slot, kind] = 0.0


@compiled
def report(state: State, slot: int, kind: int, action: int, row: int, time: int) -> Change:
    incident = state.incidents[slot, kind]
    incident.open = action != CLOSED
    incident.events += 1
    incident.latest = max(incident.latest, time)  # a backlog ends a silence before it was noticed
    return Change(
        row,
        incident.latest,
        kind,
        action,
        incident.started,
        incident.row,
        incident.events,
        incident.cause,
        incident.peak,
        state.evidence[slot, kind].copy(),
    )

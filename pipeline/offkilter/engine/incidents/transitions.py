"""The life cycle of an incident, as one table. The manual's diagram is drawn from it.

An asset has at most one incident of each kind. The module of each kind decides when a trigger
happens and calls `fire`, which looks the trigger up here. A trigger that the table does not list
for the incident's present phase does nothing.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from offkilter.data.columns import Array
from offkilter.engine.jit import compiled

ANOMALY, SHIFT, DATA = range(3)  # The kinds, in the order of `protocol.events.KINDS`.
INACTIVE, OPEN, PENDING = range(3)  # The phases. These numbers are stored.
OPENED, UPDATED, CLOSED, NO_EVENT = range(4)


class Trigger(IntEnum):
    BREACH = 0
    BREACH_ENDED = 1
    BREACH_LASTED = 2
    NEW_LEADER = 3
    DRIFTED = 4
    SETTLED = 5
    DATA_LOST = 6
    RECOVERED = 7
    ACCEPTED = 8


class Transition(NamedTuple):
    kind: int
    phase: int
    trigger: Trigger
    next_phase: int
    event: int
    when: str


TRANSITIONS = [
    Transition(*row)
    for row in [
        (ANOMALY, INACTIVE, Trigger.BREACH, PENDING, NO_EVENT, "a row scores above 1"),
        (ANOMALY, PENDING, Trigger.BREACH_ENDED, INACTIVE, NO_EVENT, "the next does not"),
        (ANOMALY, PENDING, Trigger.BREACH_LASTED, OPEN, OPENED, "enough rows in a row do"),
        (ANOMALY, OPEN, Trigger.NEW_LEADER, OPEN, UPDATED, "another sensor leads"),
        (ANOMALY, OPEN, Trigger.RECOVERED, INACTIVE, CLOSED, "rows score as normal"),
        (ANOMALY, OPEN, Trigger.ACCEPTED, INACTIVE, CLOSED, "an operator accepts"),
        (SHIFT, INACTIVE, Trigger.DRIFTED, OPEN, OPENED, "the level passes its limit"),
        (SHIFT, OPEN, Trigger.SETTLED, OPEN, UPDATED, "another anomaly settles"),
        (SHIFT, OPEN, Trigger.RECOVERED, INACTIVE, CLOSED, "the level returns"),
        (SHIFT, OPEN, Trigger.ACCEPTED, INACTIVE, CLOSED, "an operator accepts"),
        (DATA, INACTIVE, Trigger.DATA_LOST, OPEN, OPENED, "silence, or a sensor is lost"),
        (DATA, OPEN, Trigger.DATA_LOST, OPEN, UPDATED, "what is lost changes"),
        (DATA, OPEN, Trigger.RECOVERED, INACTIVE, CLOSED, "good data returns"),
    ]
]


def _lookup_table() -> Array:
    """Return [kind, phase, trigger] -> (next phase, event), in a form that Numba can read."""
    table = np.full((3, 3, len(Trigger), 2), NO_EVENT)
    table[..., 0] = np.arange(3)[:, None]
    for kind, phase, trigger, next_phase, event, _ in TRANSITIONS:
        table[kind, phase, trigger] = next_phase, event
    return table


_LOOKUP = _lookup_table()


class Incidents(NamedTuple):
    """Every asset's incident of one kind."""

    kind: int
    record: Array  # [slots]
    evidence: Array  # [slots, sensors]


class Change(NamedTuple):
    """A transition that is to be published, with the incident as it was at that moment."""

    slot: int
    row: int  # The row that caused it, or -1 if none did.
    time: int
    kind: int
    event: int
    started: int
    started_row: int
    sequence: int
    cause: int
    score: float
    evidence: Array  # [sensors]


@compiled
def no_changes(incidents: Incidents) -> list[Change]:
    """Return an empty list. Numba can infer its type only from an example of an item."""
    return [Change(0, 0, 0, 0, 0, 0, 0, 0, 0, 0.0, incidents.evidence[0].copy())][:0]


@compiled
def begin(incidents: Incidents, slot: int, time: int, row_number: int) -> None:
    """Start a new incident's record. Its id is derived from `time` and `row_number`."""
    record = incidents.record[slot]
    record.started = record.last_event_time = time
    record.started_row, record.event_count, record.peak_score = row_number, 0, 0.0
    for sensor in incidents.evidence[slot]:
        sensor.weight = sensor.actual = sensor.expected = 0.0


@compiled
def fire(
    incidents: Incidents, slot: int, trigger: Trigger, row: int, time: int, changes: list[Change]
) -> None:
    """Make the transition for a trigger, and add its event, if it has one, to `changes`."""
    record = incidents.record[slot]
    record.phase, event = _LOOKUP[incidents.kind, record.phase, trigger.value]
    if event == NO_EVENT:
        return
    record.event_count += 1
    # A backlog can end a silence at a time before it was noticed, but events never go back.
    record.last_event_time = max(record.last_event_time, time)
    changes.append(
        Change(
            slot,
            row,
            record.last_event_time,
            incidents.kind,
            event,
            record.started,
            record.started_row,
            record.event_count,
            record.cause,
            record.peak_score,
            incidents.evidence[slot].copy(),
        )
    )


@compiled
def fire_each(incidents: Incidents, slots: Array, trigger: Trigger, times: Array) -> list[Change]:
    """Fire a trigger that no row caused, such as an operator's command."""
    changes = no_changes(incidents)
    for asset, slot in enumerate(slots):
        fire(incidents, slot, trigger, -1, times[asset], changes)
    return changes

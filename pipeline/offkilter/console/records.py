"""What the console takes from events and traces."""

from datetime import datetime
from typing import Any, NamedTuple

import msgspec
import numpy as np

from offkilter.console.rows import Rows
from offkilter.data.columns import EARLIEST, EPOCH, LATEST, MICROSECOND
from offkilter.model.incidents import Incident, incidents_of
from offkilter.protocol.audit import Audit
from offkilter.protocol.events import Event
from offkilter.protocol.traces import Trace


class Report(NamedTuple):
    """An incident as its events so far describe it."""

    id: str
    incident: Incident
    changed: int  # the time of its opening or its latest update
    cause: str | None
    model: str


class Action(NamedTuple):
    """What an operator did."""

    id: str
    time: int
    what: str
    subject: str  # an asset or a pattern
    by: str
    detail: str


def read_event(value: bytes) -> Report | Action | None:
    """None for a record that is not ours."""
    try:
        event = msgspec.json.decode(value)
        is_incident = event["type"].startswith("offkilter.incident.")
        return _report(event) if is_incident else _action(event)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def read_trace(value: bytes) -> tuple[str, Rows] | None:
    """An incident's id and some of its rows, or None for a record that is not ours."""
    try:
        trace = msgspec.json.decode(value, type=Trace)
        _check_times(min(trace.time), max(trace.time))
        time, order = np.unique(np.array(trace.time, np.int64), return_index=True)
        sensors = {
            sensor.name: np.array([trace.time, sensor.actual, sensor.expected], float).T[order, 1:]
            for sensor in trace.sensors  # stacked with the times, so that their lengths must agree
        }
    except (ValueError, RecursionError):
        return None
    return trace.incident, Rows(time, sensors)


def _check_times(*times: int) -> None:
    if not all(EARLIEST <= time <= LATEST for time in times):
        raise ValueError("a time that cannot be spelled")


def _report(event: dict[str, Any]) -> Report:
    data = msgspec.convert(event, Event).data
    (incident,) = incidents_of([event])
    _check_times(incident.started, incident.opened)
    model = f"{data.model.detector} {data.model.version}"
    return Report(data.incident, incident, incident.opened, data.cause, model)


def _action(event: dict[str, Any]) -> Action:
    audit = msgspec.convert(event, Audit)
    time = (datetime.fromisoformat(audit.time) - EPOCH) // MICROSECOND
    _check_times(time)
    _, thing, deed = audit.type.replace("_", " ").split(".")
    what = deed if thing == "asset" else f"{thing} {deed}"
    return Action(audit.id, time, what, audit.subject, audit.data.by, audit.data.detail)

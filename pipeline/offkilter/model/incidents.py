"""Events folded into the incidents that they tell of."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

from offkilter.data.columns import EPOCH, MICROSECOND


class Incident(NamedTuple):
    """As its latest event describes it. Times are microseconds since 1970."""

    asset: str
    kind: str
    started: int
    opened: int
    closed: int | None
    score: float
    sensors: list[dict[str, Any]]
    first_sensors: list[dict[str, Any]]  # as it opened


def incidents_of(events: Iterable[dict[str, Any]]) -> list[Incident]:
    """In the order in which they opened."""
    incidents: dict[str, Incident] = {}
    for event in events:
        data, time = event["data"], _microseconds(event["time"])
        earlier = incidents.get(data["incident"])
        incidents[data["incident"]] = Incident(
            asset=event["subject"],
            kind=data["kind"],
            started=_microseconds(data["started"]),
            opened=earlier.opened if earlier else time,
            closed=time if event["type"].endswith(".closed") else None,
            score=data["score"],
            sensors=data["sensors"],
            first_sensors=earlier.first_sensors if earlier else data["sensors"],
        )
    return list(incidents.values())


def _microseconds(time: str) -> int:
    return (datetime.fromisoformat(time) - EPOCH) // MICROSECOND

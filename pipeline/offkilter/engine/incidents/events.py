"""Describes an incident's change as the event that users get."""

import hashlib
import math
from typing import get_args

import numpy as np

from offkilter.data.columns import format_time
from offkilter.engine.artifact import ModelArtifact
from offkilter.engine.incidents.transitions import ANOMALY, Change
from offkilter.protocol.events import (
    KINDS,
    MAX_NAMED_SENSORS,
    Cause,
    Event,
    EventType,
    IncidentData,
    ModelId,
    Sensor,
)

MIN_NAMED_SHARE = 0.05  # Events leave out sensors with less of the evidence than this.
MAX_NEIGHBOURS = 3

_TYPES, _CAUSES = get_args(EventType), (None, *get_args(Cause))


def to_event(change: Change, asset: str, trained: ModelArtifact) -> Event:
    """The ids depend on the input alone, so a replay gives the same ones."""
    kind = KINDS[change.kind]
    identity = f"{asset}\0{kind}\0{change.started}\0{change.started_row}"
    incident = hashlib.sha256(identity.encode()).hexdigest()[:24]
    return Event(
        specversion="1.0",
        id=f"{incident}-{change.sequence}",
        source="/offkilter",
        type=_TYPES[change.event],
        subject=asset,
        time=format_time(change.time),
        data=IncidentData(
            incident=incident,
            kind=kind,
            started=format_time(change.started),
            score=float(f"{change.score:.3g}"),
            sensors=_leading_sensors(change, trained),
            model=ModelId(trained.detector, trained.version),
            cause=_CAUSES[change.cause],
        ),
    )


def _leading_sensors(change: Change, trained: ModelArtifact) -> list[Sensor]:
    evidence, scale = change.evidence, trained.stats.scale
    share = evidence["weight"] / (evidence["weight"].sum() or 1)
    graph = trained.training.get("findings", {}).get("neighbours", {})
    neighbours = graph if change.kind == ANOMALY else {}
    least = min(MIN_NAMED_SHARE, share.max() / 4)
    return [
        Sensor(
            name := trained.sensors[sensor],
            round(float(share[sensor]), 2),
            _rounded(evidence["actual"][sensor], scale[sensor]),
            _rounded(evidence["expected"][sensor], scale[sensor]),
            [other["name"] for other in neighbours.get(name, [])[:MAX_NEIGHBOURS]],
        )
        for sensor in np.argsort(-share, kind="stable")[:MAX_NAMED_SENSORS]
        if share[sensor] >= least
    ]


def _rounded(value: float, scale: float) -> float | None:
    """Round to about a hundredth of the sensor's spread, since further digits are noise."""
    if not math.isfinite(value):
        return None
    return round(float(value), 2 - math.floor(math.log10(scale)))

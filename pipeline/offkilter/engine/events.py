"""The event message: an incident's change as a CloudEvent."""

import hashlib
import math
from typing import Annotated, Literal, get_args

import msgspec
import numpy as np

from offkilter.data.columns import format_time
from offkilter.engine.incidents import Change
from offkilter.engine.state import ANOMALY
from offkilter.engine.trained import Trained

MAX_SENSORS = 20
NAMED_SHARE = 0.05  # events leave out sensors with less of the evidence
MAX_NEIGHBOURS = 3

Kind = Literal["anomaly", "shift", "data"]
Type = Literal[
    "offkilter.incident.opened", "offkilter.incident.updated", "offkilter.incident.closed"
]
Cause = Literal["missing", "stuck", "bad quality", "silent"]
Time = Annotated[str, msgspec.Meta(extra_json_schema={"format": "date-time"})]

KINDS, _TYPES, _CAUSES = get_args(Kind), get_args(Type), (None, *get_args(Cause))


class Sensor(msgspec.Struct, omit_defaults=True):
    """A sensor's share of the evidence, and its values at the incident's worst moment so far.

    `neighbours` are the sensors that its forecast relies on most, if the detector has a graph.
    """

    name: str
    share: float
    actual: float | None
    expected: float | None
    neighbours: list[str] = []


class ModelId(msgspec.Struct):
    """The model that raised the event."""

    detector: str
    version: str


class Incident(msgspec.Struct, omit_defaults=True):
    """`score` is the highest so far; 1.0 is the alarm threshold. Only `data` has a `cause`."""

    incident: str
    kind: Kind
    started: Time
    score: float
    sensors: list[Sensor]
    model: ModelId
    cause: Cause | None = None


class Event(msgspec.Struct):
    """A CloudEvent in structured JSON. `subject` is the asset and `time` is event time."""

    specversion: Literal["1.0"]
    id: str
    source: Literal["/offkilter"]
    type: Type
    subject: str
    time: Time
    data: Incident


def describe(change: Change, asset: str, trained: Trained) -> Event:
    kind = KINDS[change.kind]
    identity = f"{asset}\0{kind}\0{change.started}\0{change.started_row}"
    incident = hashlib.sha256(identity.encode()).hexdigest()[:24]
    return Event(
        specversion="1.0",
        id=f"{incident}-{change.sequence}",
        source="/offkilter",
        type=_TYPES[change.action],
        subject=asset,
        time=format_time(change.time),
        data=Incident(
            incident=incident,
            kind=kind,
            started=format_time(change.started),
            score=float(f"{change.score:.3g}"),
            sensors=_leading_sensors(change, trained),
            model=ModelId(trained.detector, trained.version),
            cause=_CAUSES[change.cause],
        ),
    )


def _leading_sensors(change: Change, trained: Trained) -> list[Sensor]:
    weight, actual, expected = change.evidence
    share = weight / (weight.sum() or 1)
    graph = trained.training.get("findings", {}).get("neighbours", {})
    neighbours = graph if change.kind == ANOMALY else {}
    least = min(NAMED_SHARE, share.max() / 4)
    return [
        Sensor(
            trained.sensors[sensor],
            round(float(share[sensor]), 2),
            _rounded(actual[sensor], trained.normal.scale[sensor]),
            _rounded(expected[sensor], trained.normal.scale[sensor]),
            [
                other["name"]
                for other in neighbours.get(trained.sensors[sensor], [])[:MAX_NEIGHBOURS]
            ],
        )
        for sensor in np.argsort(-share, kind="stable")[:MAX_SENSORS]
        if share[sensor] >= least
    ]


def _rounded(value: float, scale: float) -> float | None:
    """To about a hundredth of the sensor's spread: further digits are rounding noise."""
    if not math.isfinite(value):
        return None
    return round(float(value), 2 - math.floor(math.log10(scale)))

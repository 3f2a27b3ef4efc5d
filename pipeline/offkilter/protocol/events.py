"""The messages that a worker publishes about assets: incident events, and each row's score."""

from typing import Annotated, Literal, get_args

import msgspec

MAX_NAMED_SENSORS = 20

Kind = Literal["anomaly", "shift", "data"]
EventType = Literal[
    "offkilter.incident.opened", "offkilter.incident.updated", "offkilter.incident.closed"
]
Cause = Literal["missing", "stuck", "bad quality", "silent"]
Time = Annotated[str, msgspec.Meta(extra_json_schema={"format": "date-time"})]

KINDS: tuple[Kind, ...] = get_args(Kind)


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


class IncidentData(msgspec.Struct, omit_defaults=True):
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
    type: EventType
    subject: str
    time: Time
    data: IncidentData

    @property
    def action(self) -> str:
        """`opened`, `updated` or `closed`."""
        return self.type.rpartition(".")[2]


class Score(msgspec.Struct, gc=False):
    """One row's result. 1.0 is the threshold, and null means warming up, off or muted."""

    asset: str
    time: Time
    score: float | None
    anomaly: bool

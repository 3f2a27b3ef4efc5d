"""The rows around an event, which the worker publishes for the console's plots."""

import msgspec


class Series(msgspec.Struct):
    name: str
    actual: list[float | None]
    expected: list[float | None]


class Trace(msgspec.Struct):
    """Some rows of an incident's leading sensors. `time` is microseconds since 1970."""

    incident: str
    asset: str
    time: list[int]
    sensors: list[Series]

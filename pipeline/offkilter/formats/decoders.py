"""Chooses the decoder for a shape."""

from collections.abc import Sequence

from offkilter.data.samples import Decoder
from offkilter.formats.default import all_sensors, known_sensors
from offkilter.formats.mapping import Mapping
from offkilter.formats.shape import Shape


def decoder(shape: Shape, sensors: Sequence[str] | None) -> Decoder:
    """A decoder that keeps the named sensors, or with None all. A wrong shape is an InputError."""
    if shape.resolved() != Shape().resolved():
        return Mapping(shape, sensors)
    return all_sensors() if sensors is None else known_sensors(sensors)

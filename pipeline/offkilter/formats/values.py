"""What a message holds, read as the names, numbers and times of samples."""

import math
import reprlib
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import numpy as np

from offkilter.data.columns import Array
from offkilter.data.samples import BAD, Samples
from offkilter.formats.readings import LONGEST_NAME, numbered

_WORDS = (
    dict.fromkeys(["true", "on", "yes"], 1.0)
    | dict.fromkeys(["false", "off", "no"], 0.0)
    | dict.fromkeys(["", "null"], math.nan)
)
_LARGEST_SCALE = 300
_BRIEF = reprlib.Repr()
_BRIEF.maxlevel, _BRIEF.maxstring = 1, 60


def as_number(value: Any) -> float:
    """Text or an object in a number's place is how historians say that a point is bad."""
    if value is None:
        return math.nan
    try:
        return float(value)
    except (ValueError, TypeError, OverflowError):
        return _WORDS.get(value.strip().lower(), BAD) if isinstance(value, str) else BAD


def as_decimal(unscaled: bytes, scale: int) -> float:
    """A decimal as Avro and Kafka Connect store one."""
    if abs(scale) > _LARGEST_SCALE:
        raise ValueError(f"a decimal has the scale {scale}; the limit is {_LARGEST_SCALE}")
    number = int.from_bytes(unscaled, signed=True)
    try:
        return float(number / 10**scale)
    except OverflowError:
        return BAD


def as_text(value: Any) -> str | None:
    """Text, a number or a truth value as it would be typed. None for anything else."""
    if type(value) is str:
        return value
    if isinstance(value, int | float) and abs(value) < 1e40:  # a longer one is slow to spell
        return str(value).lower().removesuffix(".0")
    return None


def as_name(value: Any, what: str) -> str:
    name = value if type(value) is str else as_text(value)
    if not name or len(name) > LONGEST_NAME:
        raise ValueError(
            f"{what} must be a name of 1 to {LONGEST_NAME} characters, not {brief(value)}"
        )
    return name


def as_stamp(value: Any) -> float | datetime:
    """An epoch number or a moment."""
    kind = type(value)
    if kind is datetime or kind is float:
        return value  # type: ignore[no-any-return]
    if kind is int or (kind is str and len(value) <= LONGEST_NAME):
        # Digits alone could pass for an ISO date as well.
        spelled = kind is str and (":" in value or value[4:5] == "-")
        try:
            return datetime.fromisoformat(value) if spelled else float(value)
        except (ValueError, OverflowError):
            pass
    raise ValueError(f"the time {brief(value)} is neither ISO 8601 nor an epoch number")


def as_samples(
    assets: Iterable[str], time: Array, widths: Array, sensors: Iterable[str], values: Iterable[Any]
) -> Samples:
    """Each sample takes the next `width` of the sensors and values."""
    asset_names, asset = numbered(assets)
    sensor_names, sensor = numbered(sensors)
    value = np.array([v if type(v) is float else as_number(v) for v in values], np.float64)
    value[value == -np.inf] = BAD
    edges = np.concatenate([[0], np.cumsum(widths)])
    return Samples(sensor_names, asset_names, asset, time, edges, sensor, value)


def brief(value: Any) -> str:
    """A part of a message, short enough to quote in a reason."""
    return _BRIEF.repr(value)

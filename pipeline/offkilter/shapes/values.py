"""What a message holds, read as the names, numbers and times of samples."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from offkilter.readings.columns import Array
from offkilter.readings.messages import numbered
from offkilter.readings.samples import BAD, Samples

_WORDS = {"true": 1.0, "false": 0.0, "": math.nan, "null": math.nan}


def as_number(value: Any) -> float:
    """Text or an object in a number's place is how historians say that a point is bad."""
    if value is None:
        return math.nan
    try:
        return float(value)
    except (ValueError, TypeError, OverflowError):
        return _WORDS.get(value.strip().lower(), BAD) if isinstance(value, str) else BAD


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

"""Round places for an axis's ticks."""

import math
from typing import NamedTuple

import numpy as np

from offkilter.data.columns import format_time

_MAX_TIME_TICKS = 5
_SECOND, _MINUTE, _DAY = 10**6, 60 * 10**6, 86_400 * 10**6
_TIME_STEPS = [
    *(1000 * count for count in (1, 10, 50, 200, 500)),
    *(_SECOND * count for count in (1, 2, 5, 10, 15, 30)),
    *(_MINUTE * count for count in (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720)),
    *(_DAY * count for count in (1, 2, 3, 7, 14, 30, 60, 120, 180, 365)),
]


class Tick(NamedTuple):
    value: float
    label: str


def value_ticks(low: float, high: float) -> list[Tick]:
    """Two to four multiples of 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10((high - low) / 4))
    step = next(power * size for size in (1, 2, 5, 10) if power * size >= (high - low) / 4)
    values = np.arange(math.ceil(low / step), math.floor(high / step) + 1) * step
    return [Tick(value, f"{value:.8g}") for value in values]


def score_ticks(highest: float) -> list[Tick]:
    """The threshold and a few round scores above it."""
    decades = math.floor(math.log10(highest))
    above = [10.0**power for power in range(decades, 0, -max(1, math.ceil(decades / 3)))]
    return [Tick(value, f"{value:g}") for value in (0, 1, *(above or [2, 5])) if value <= highest]


def time_ticks(start: int, end: int) -> list[Tick]:
    """Each says only as much of its time as tells it from the others."""
    least = math.ceil((end - start) / _MAX_TIME_TICKS)
    step = next((step for step in _TIME_STEPS if step >= least), least)
    first = 0 if step >= _DAY else 5 if end - start > _DAY else 11
    last = 10 if step >= _DAY else 16 if step >= _MINUTE else 19 if step >= _SECOND else 23
    times = range(start + -start % step, end + 1, step)
    return [Tick(time, format_time(time)[first:last].replace("T", " ")) for time in times]

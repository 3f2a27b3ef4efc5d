"""Makes up sensor faults, to grade or teach a detector where none are labelled."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from offkilter.data.columns import Array

ROWS_PER_FAULT = 300
FAULT_ROWS = (20, 60)  # the shortest and the longest
FAULT_SPREADS = (3.0, 8.0)  # the smallest and the largest, in the sensor's standard deviations
_CONSTANT_SPREAD = 0.01  # of its value, for a sensor that never moved


def inject_faults(values: Array, rng: Generator) -> tuple[Array, Array]:
    """A copy of one asset's [rows, sensors] values with faults in it, and a label for each row.

    Each fault is on one sensor, in the later half of its own stretch of about 300 rows, so a
    detector can warm up before the first and calm down between them. Missing values stay missing.
    """
    faulty, labels = np.array(values, np.float64), np.zeros(len(values), bool)
    spread = _spread(faulty)
    for stretch in np.array_split(np.arange(len(values)), max(len(values) // ROWS_PER_FAULT, 1)):
        length = min(int(rng.integers(*FAULT_ROWS, endpoint=True)), len(stretch) // 4)
        if length:
            start = rng.choice(stretch[len(stretch) // 2 : -length])
            rows = slice(start, start + length)
            labels[rows] = add_fault(faulty[rows], spread, rng)
    return faulty, labels


def add_fault(values: Array, spread: Array, rng: Generator) -> bool:
    """Spoil one sensor all through [rows, sensors] `values`, in place. False if none has values."""
    present = np.isfinite(values)
    if not present.any():
        return False
    sensor = rng.choice(values.shape[1], p=present.sum(axis=0) / present.sum())
    healthy = values[present[:, sensor], sensor]
    size = rng.choice([-1, 1]) * rng.uniform(*FAULT_SPREADS) * spread[sensor]
    kinds = [_step, _ramp, _spikes, _noise, _oscillation]
    if healthy.std() > spread[sensor] / 2:  # a sensor that is quiet anyway cannot be seen to stick
        kinds.append(_stuck)
    kind: Callable[[Array, float, Generator], Array] = kinds[rng.integers(len(kinds))]
    values[present[:, sensor], sensor] = kind(healthy, size, rng)
    return True


def _spread(values: Array) -> Array:
    """Each sensor's standard deviation, which a few wild values do not inflate."""
    spread = np.zeros(values.shape[1])
    for sensor, column in enumerate(values.T):
        if len(known := column[np.isfinite(column)]):
            low, high = np.quantile(known, [0.005, 0.995])
            constant = _CONSTANT_SPREAD * (abs(high) or 1)
            spread[sensor] = known.clip(low, high).std() if high > low else constant
    return spread


def _step(healthy: Array, size: float, rng: Generator) -> Array:
    return healthy + size


def _ramp(healthy: Array, size: float, rng: Generator) -> Array:
    return healthy + size * np.arange(1, len(healthy) + 1) / len(healthy)


def _spikes(healthy: Array, size: float, rng: Generator) -> Array:
    spiking = rng.random(len(healthy)) < 0.4
    spiking[[0, -1]] = True  # so that the label starts and ends with the burst
    return np.where(spiking, healthy + size, healthy)


def _noise(healthy: Array, size: float, rng: Generator) -> Array:
    return healthy + rng.normal(0, abs(size), len(healthy))


def _oscillation(healthy: Array, size: float, rng: Generator) -> Array:
    period = rng.uniform(4, 12)
    return healthy + size * np.cos(2 * np.pi * np.arange(len(healthy)) / period)


def _stuck(healthy: Array, size: float, rng: Generator) -> Array:
    return np.full_like(healthy, healthy[0])

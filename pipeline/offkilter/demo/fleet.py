"""Six pumps that report once a minute."""

import numpy as np

from offkilter.data.columns import Array, Readings

STORY = """\
Six pumps report five sensors once a minute, for three days.
  pump-2 warms up with the weather. That is harmless, and raises nothing.
  pump-4 has its inlet blocked for three hours on the second day.
  pump-6 has a bearing that slowly fails."""

PUMPS = [f"pump-{number}" for number in range(1, 7)]
SENSORS = ["flow", "pressure", "current", "vibration", "bearing_temp"]
FLOW, PRESSURE, CURRENT, VIBRATION, BEARING_TEMP = range(5)

_DAY = 24 * 60
_NEW_YEAR = 1_767_225_600 // 60  # 2026, in minutes since 1970
_USUAL = np.array([32.0, 4.2, 15.0, 1.5, 58.0])
_PER_LOAD = np.array([2.0, -0.15, 0.9, 0.04, 0.3])
_NOISE = np.array([0.3, 0.03, 0.15, 0.05, 0.25])


def history() -> Readings:
    """Two healthy weeks, in which the weather comes and goes."""
    minutes = np.arange(-14 * _DAY, 0)
    values = _healthy(minutes, seed=1)
    values[..., BEARING_TEMP] += 2 * np.sin(2 * np.pi * minutes / (7 * _DAY))[:, None]
    return _as_readings(minutes, values)


def live() -> Readings:
    """The three days of `STORY`."""
    minutes = np.arange(3 * _DAY)
    values = _healthy(minutes, seed=2)
    values[:, 1, BEARING_TEMP] += 4 * minutes / len(minutes)
    blocked = slice(_DAY + 9 * 60, _DAY + 12 * 60)
    values[blocked, 3, FLOW] -= 9
    values[blocked, 3, PRESSURE] -= 0.3
    wear = np.maximum(minutes / _DAY - 1, 0) ** 2
    values[:, 5, VIBRATION] += 0.1 * wear
    values[:, 5, BEARING_TEMP] += 0.5 * wear
    return _as_readings(minutes, values)


def _healthy(minutes: Array, seed: int) -> Array:
    """[minutes, pumps, sensors]. Each pump has its own levels, and its own 90-minute duty cycle."""
    pump = np.arange(len(PUMPS))
    load = np.sin(2 * np.pi * minutes[:, None] / 90 + pump)
    levels = _USUAL * (1 + 0.02 * np.cos(pump[:, None] * np.arange(1, 6)))
    # NumPy keeps only this generator's numbers the same from release to release.
    noise = np.random.RandomState(seed).standard_normal((*load.shape, len(SENSORS)))
    values: Array = levels + load[..., None] * _PER_LOAD + noise * _NOISE
    return values


def _as_readings(minutes: Array, values: Array) -> Readings:
    asset = np.tile(np.arange(len(PUMPS)), len(minutes))
    time = np.repeat((_NEW_YEAR + minutes) * 60_000_000, len(PUMPS))
    return Readings(SENSORS, PUMPS, asset, time, values.reshape(-1, len(SENSORS)).round(3))

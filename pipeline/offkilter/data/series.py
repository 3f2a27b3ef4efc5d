"""Small helpers for rows in time order."""

import numpy as np

from offkilter.data.columns import Array, Readings


def rows_by_asset(readings: Readings) -> dict[str, Array]:
    """Return each asset's row indices, in time order."""
    order = np.lexsort((readings.time, readings.asset))
    edges = np.searchsorted(readings.asset[order], np.arange(1, len(readings.assets)))
    return dict(zip(readings.assets, np.split(order, edges), strict=True))


def usual_step(time: Array) -> float:
    """Return the median time between rows, so that outages count for nothing."""
    steps = np.diff(time)
    return float(np.median(steps[steps > 0])) if steps.any() else 0.0


def runs(flags: Array) -> Array:
    """Return [runs, 2]: where each run of true flags starts, and the index after its end."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)

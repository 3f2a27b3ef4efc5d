"""Backtests made by hand, for what reads their results."""

import numpy as np
import polars as pl

from offkilter.data.columns import Readings, format_time
from offkilter.model.backtest import Backtest

SECOND = 1_000_000


def made_up_backtest(score, labels=None, events=(), assets=("a",), values=None):
    """The assets take turns, each with a row a second. A row above 1 is anomalous."""
    score, rows = np.asarray(score, float), np.arange(len(score))
    values = score[:, None] if values is None else values
    readings = Readings(
        [f"s{index}" for index in range(values.shape[1])],
        list(assets),
        rows % len(assets),
        rows // len(assets) * SECOND,
        values,
        None if labels is None else np.asarray(labels, bool),
    )
    scores = pl.DataFrame({"score": pl.Series(score, nan_to_null=True), "anomaly": score > 1})
    return Backtest(readings, scores, np.zeros_like(values), np.zeros_like(values), list(events))


def opening(second, asset="a", kind="anomaly", sensor="s0", score=2.0):
    time = format_time(second * SECOND)
    data = {
        "incident": f"{asset} {kind} {second}",
        "kind": kind,
        "started": time,
        "score": score,
        "sensors": [{"name": sensor, "share": 1.0, "actual": 1.0, "expected": 0.0}],
    }
    return {"type": "offkilter.incident.opened", "subject": asset, "time": time, "data": data}

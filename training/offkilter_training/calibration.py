"""Sets the alarm threshold from held-out normal rows, scored as the worker would score them."""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from offkilter.data.columns import Array, Readings
from offkilter.data.samples import BAD
from offkilter.engine.align.timing import SECOND, Timing
from offkilter.engine.artifact import AlertPolicy, ModelArtifact
from offkilter.engine.incidents.anomaly import RELEASE
from offkilter.model.backtest import run_backtest
from offkilter_training.detector import Detector
from offkilter_training.history import Split

_WEEK = 7 * 24 * 3600e6
_MIN_RECOVERED = 0.4
_MAX_TRIED, _TRIED_ROWS = 64, 300
_DOUBT = 8  # over the root of the row count: a short history has not shown all that is normal


def calibrate(trained: ModelArtifact, split: Split, detector: Detector[Any]) -> ModelArtifact:
    stats = trained.stats._replace(missing_inflation=_missing_inflation(trained, split))
    return dataclasses.replace(trained, alerts=_alert_policy(trained, split, detector), stats=stats)


def _alert_policy(trained: ModelArtifact, split: Split, detector: Detector[Any]) -> AlertPolicy:
    """The rules, with a threshold that normal rows pass about as often as the user allows.

    That is far rarer than once in the rows at hand, so the step from their top tenth to their top
    hundredth is repeated for each further factor of ten. A short fault in them moves neither.
    """
    if detector.unseen_scores is None:
        scores = _sustained_scores(trained, split)
    else:
        scores = sliding_window_view(detector.unseen_scores, trained.alerts.open_rows).min(axis=1)
    tenth, hundredth = np.quantile(scores, [0.9, 0.99]).tolist()
    chance = detector.settings.false_incidents_per_week * (trained.timing.step or SECOND) / _WEEK
    threshold: float = tenth + (hundredth - tenth) * math.log10(max(0.1 / chance, 1))
    doubt = 1 + _DOUBT / math.sqrt(len(scores))
    threshold = detector.threshold or max(threshold * doubt, detector.least_threshold)
    recovered_score = min(max(hundredth * doubt / threshold, _MIN_RECOVERED), RELEASE)
    return trained.alerts._replace(
        threshold=float(threshold), recovered_score=float(recovered_score)
    )


def _sustained_scores(trained: ModelArtifact, split: Split) -> Array:
    """For each held-out normal row, the lowest raw score of the last `open_rows`."""
    open_rows = trained.alerts.open_rows
    length = trained.window.history_rows + open_rows
    ends = split.window_ends(length, held_out=True)
    needed = np.zeros(len(split.normal), bool)
    for span in split.spans:
        first = span.start + np.argmax(split.held_out[span]) - length
        needed[max(first, span.start) : span.stop] = True

    values = np.where(split.normal[:, None], split.readings.values, np.nan)
    readings = dataclasses.replace(split.readings, values=values).take(needed)
    scores = np.full(len(needed), np.nan)
    scores[needed] = _raw_scores(trained, readings)
    return np.asarray(scores[ends[:, None] - np.arange(open_rows)].min(axis=1))


def _missing_inflation(trained: ModelArtifact, split: Split) -> Array:
    """A sensor that helps to forecast the others must not raise an anomaly by going missing.

    Among very many sensors, others stand in for it well enough.
    """
    sensors, history = len(trained.sensors), trained.window.history_rows
    if not 1 < sensors <= _MAX_TRIED:
        return trained.stats.missing_inflation
    end = split.window_ends(history + 1, held_out=True)[-1] + 1
    span = next(span for span in split.spans if end <= span.stop)
    whole = split.readings.take(slice(max(end - history - _TRIED_ROWS, span.start), end))
    usual = _usual_score(trained, whole)
    inflation = np.ones(sensors, np.float32)
    for sensor in range(sensors):
        values = np.where(np.arange(sensors) == sensor, BAD, whole.values)
        inflation[sensor] = _usual_score(trained, dataclasses.replace(whole, values=values)) / usual
    return np.fmax(inflation, 1)


def _usual_score(trained: ModelArtifact, readings: Readings) -> float:
    return max(float(np.quantile(np.nan_to_num(_raw_scores(trained, readings)), 0.95)), 1e-6)


def _raw_scores(trained: ModelArtifact, readings: Readings) -> Array:
    """Return the detector's own scores, with no alarm to stop it learning."""
    on_grid = dataclasses.replace(trained, timing=Timing())  # The rows are aligned already.
    return np.asarray(run_backtest(on_grid, readings, alert=False).scores["score"].to_numpy())

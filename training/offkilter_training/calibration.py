"""Sets the alarm threshold from held-out normal rows, scored as the worker would score them."""

import dataclasses
import math

import numpy as np

from offkilter.engine.trained import Trained
from offkilter.model.backtest import run_backtest
from offkilter.readings.columns import Array
from offkilter_training.history import Split

_WEEK = 7 * 24 * 3600e6
_NEVER = 1e30  # a threshold that no score reaches
_TAIL = 0.1  # the share of scores from which rarer ones are extrapolated
_LEAST_THRESHOLD = 0.1  # in case every held-out score is 0, as on constant data


def calibrate(trained: Trained, split: Split, false_incidents_per_week: float) -> float:
    """The raw score that normal rows stay above for `open_rows` about as often as is allowed.

    That is far rarer than once in the held-out rows, so their tail is extended as an exponential.
    """
    scores = _sustained_scores(trained, split)
    start = np.quantile(scores, 1 - _TAIL)
    mean_excess = np.maximum(scores - start, 0).mean() / _TAIL
    chance = false_incidents_per_week * _row_interval(split) / _WEEK
    threshold = start + mean_excess * math.log(max(_TAIL / chance, 1))
    return max(float(threshold), _LEAST_THRESHOLD)


def _sustained_scores(trained: Trained, split: Split) -> Array:
    """For each held-out normal row, the lowest raw score of the last `open_rows`."""
    rules = trained.rules
    length = rules.history_rows + rules.open_rows
    ends = split.window_ends(length, held_out=True)
    needed = np.zeros(len(split.normal), bool)
    for span in split.spans:
        first = span.start + np.argmax(split.held_out[span]) - length
        needed[max(first, span.start) : span.stop] = True

    values = np.where(split.normal[:, None], split.readings.values, np.nan)
    readings = dataclasses.replace(split.readings, values=values).take(needed)
    silent = dataclasses.replace(
        trained,
        rules=rules._replace(threshold=_NEVER),
        normal=trained.normal._replace(step_limit=np.full_like(trained.normal.noise, _NEVER)),
    )
    scores = np.full(len(needed), np.nan)
    scores[needed] = run_backtest(silent, readings).scores["score"].to_numpy() * _NEVER
    return np.asarray(scores[ends[:, None] - np.arange(rules.open_rows)].min(axis=1))


def _row_interval(split: Split) -> float:
    """The usual time between an asset's rows, in microseconds."""
    steps = np.concatenate([np.diff(split.readings.time[span]) for span in split.spans])
    return float(np.median(steps) or steps.mean() or 1e6)

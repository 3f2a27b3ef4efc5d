"""Trains detectors on the earlier part of some history, and grades them on the later part."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from offkilter.data.columns import Array, Readings
from offkilter.data.samples import Samples
from offkilter.data.series import rows_by_asset
from offkilter.engine.artifact import ModelArtifact
from offkilter.engine.engine import Engine
from offkilter.errors import InputError
from offkilter.model.backtest import for_readings, run_backtest
from offkilter.model.grading import Grade, grade
from offkilter_training.detectors import detector_type
from offkilter_training.faults import inject_faults
from offkilter_training.training import train_detector

log = logging.getLogger("offkilter.compare")

_TIMED_ROWS = 5000


class Trial(NamedTuple):
    """Each asset's rows, sorted by time and cut in two."""

    readings: Readings  # as they were given
    graded: Readings  # the same, or with faults injected into the later part
    later: Array  # [rows]

    @property
    def injected(self) -> bool:
        return self.graded is not self.readings


class Entry(NamedTuple):
    detector: str
    grade: Grade
    reading_microseconds: float  # of processor time
    training_seconds: float
    learned_injected: bool


class Refusal(NamedTuple):
    detector: str
    reason: str


def plan_trial(readings: Readings, train_share: float, seed: int) -> Trial:
    """Faults are injected if none is labelled in the later part."""
    readings = readings.by_asset()
    later = np.zeros(len(readings), bool)
    ends = [rows[round(train_share * len(rows)) :] for rows in rows_by_asset(readings).values()]
    for rows in ends:
        later[rows] = True
    if later.all() or not later.any():
        raise InputError("there are too few rows to split in two: compare on a longer history")
    if readings.labels is not None and readings.labels[later].any():
        return Trial(readings, readings, later)

    rng = np.random.default_rng(seed)
    values, labels = readings.values.copy(), np.zeros(len(readings), bool)
    for rows in filter(len, ends):
        values[rows], labels[rows] = inject_faults(values[rows], rng)
    return Trial(readings, replace(readings, values=values, labels=labels), later)


def compare_detectors(
    trial: Trial, detectors: Sequence[str], seed: int, settings: Mapping[str, Any]
) -> list[Entry | Refusal]:
    """Each detector gets those of `settings` that it has."""
    known = {name: detector_type(name).settings_type.model_fields for name in detectors}
    if unknown := set(settings).difference(*known.values()):
        raise InputError(f"no chosen detector has the setting {min(unknown)!r}: check --set")
    earlier = trial.readings.take(~trial.later)
    has_faults = earlier.labels is not None and earlier.labels.any()

    outcomes: list[Entry | Refusal] = []
    for number, name in enumerate(known, 1):
        log.info("trying %s (%d of %d)", name, number, len(known))
        wanted = {"inject_faults": not has_faults, **settings}
        own = {setting: value for setting, value in wanted.items() if setting in known[name]}
        started = time.perf_counter()
        try:
            trained = train_detector(earlier, name, seed, own)
        except InputError as error:
            outcomes.append(Refusal(name, str(error)))
            continue
        seconds = time.perf_counter() - started
        graded, cost = _grade(trained, trial), _cost(trained, trial.readings)
        outcomes.append(Entry(name, graded, cost, seconds, bool(own.get("inject_faults"))))
    return outcomes


def _grade(trained: ModelArtifact, trial: Trial) -> Grade:
    graded = _grade_later(trained, trial.graded, trial.later)
    if not trial.injected:
        return graded
    # Counted on the real rows, so that the after-effects of a made-up fault are not among them.
    real = _grade_later(trained, trial.readings, trial.later)
    return graded._replace(false_incidents=real.false_incidents, false_per_week=real.false_per_week)


def _grade_later(trained: ModelArtifact, readings: Readings, later: Array) -> Grade:
    """Detectors warm up on the last earlier rows, so that all are graded on the same ones."""
    needed = later.copy()
    for rows in rows_by_asset(readings).values():
        earlier = rows[~later[rows]]
        needed[earlier[max(len(earlier) - trained.window.history_rows, 0) :]] = True
    result, kept = run_backtest(trained, readings.take(needed)), later[needed]
    return grade(
        replace(
            result,
            readings=result.readings.take(kept),
            scores=result.scores.filter(kept),
            expected=result.expected[kept],
        )
    )


def _cost(trained: ModelArtifact, readings: Readings) -> float:
    """Processor time per reading in microseconds, once the engine is loaded and warm."""
    sample = readings.take(slice(_TIMED_ROWS))
    span = int(np.ptp(sample.time)) + (trained.timing.step or 1)
    engine = Engine(for_readings(trained, readings))
    slots = engine.admit(sample.assets)
    engine.step(Samples.of(sample), slots)
    started = time.process_time()
    engine.step(Samples.of(replace(sample, time=sample.time + span)), slots)
    return (time.process_time() - started) * 1e6 / len(sample)

"""From history to a model: prepare, fit, export, calibrate."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pydantic
import torch

from offkilter.data.columns import Readings
from offkilter.engine.artifact import AdaptationPolicy, AlertPolicy, ModelArtifact, WindowSize
from offkilter.errors import InputError
from offkilter.model.format import versioned
from offkilter_training.calibration import calibrate
from offkilter_training.detector import Detector
from offkilter_training.detectors import detector_type
from offkilter_training.export import export_graphs
from offkilter_training.gridding import on_grid
from offkilter_training.history import History, Split
from offkilter_training.normal import baseline_stats, scale_and_detrend

log = logging.getLogger(__name__)

CLOSE_ROWS = 30


def train_detector(
    readings: Readings, name: str, seed: int = 0, settings: Mapping[str, Any] | None = None
) -> ModelArtifact:
    """The same readings, settings and seed give the same model on the same machine."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        detector = build_detector(name, readings.sensors, settings or {})
        chosen = detector.settings
        gridded = on_grid(readings, chosen)
        split = _split(gridded.readings, detector.history_rows + chosen.shortest_fault_rows)

        trend_rate = 1 / chosen.trend_rows if chosen.detrend else 0.0
        scaled = scale_and_detrend(split, 0.0 if detector.trend_takes_faults else trend_rate)
        rows = torch.tensor(scaled.rows, dtype=torch.float32)
        device = "cuda" if torch.cuda.is_available() else "cpu"
        detector.to(device).fit(History(split, rows.to(device)))
        detector.cpu().eval()
        graphs = export_graphs(detector, rows[split.normal])

    weights, memory = detector.first_weights().detach(), detector.first_memory()
    trained = ModelArtifact(
        detector=name,
        sensors=list(readings.sensors),
        assets=list(split.readings.assets),
        timing=gridded.timing,
        window=WindowSize(detector.history_rows, detector.block_rows),
        alerts=AlertPolicy(
            threshold=1.0,  # Calibration sets these two.
            recovered_score=1.0,
            open_rows=chosen.shortest_fault_rows,
            close_rows=CLOSE_ROWS,
        ),
        adaptation=AdaptationPolicy(
            trend_rate=trend_rate,
            trend_takes_faults=detector.trend_takes_faults,
            settle_rows=chosen.settle_rows,
            weight_bound=float(detector.weight_bound),
        ),
        stats=baseline_stats(
            split, scaled, gridded, detector.history_rows, weights.numpy(), memory.numpy()
        ),
        graphs=graphs,
        training={
            "seed": seed,
            "normal_rows": int(split.normal.sum()),
            "settings": chosen.model_dump(mode="json"),
            "findings": detector.findings(),
        },
    )
    return versioned(calibrate(trained, split, detector))


def _split(readings: Readings, length: int) -> Split:
    """Refuses too little data, before any work. Windows span gaps only if too few lie between."""

    def checked(rows: Readings) -> Split:
        split = Split.of(rows)
        for held_out in (False, True):
            split.window_ends(length, held_out=held_out)
        return split

    try:
        return checked(readings)
    except InputError:
        joined = checked(readings.take(np.isfinite(readings.values).sum(axis=1) > 0))
        log.warning("the history has few rows between its gaps, so it is learned as if it had none")
        return joined


def build_detector(name: str, sensors: Sequence[str], settings: Mapping[str, Any]) -> Detector[Any]:
    kind = detector_type(name)
    try:
        return kind(sensors, kind.settings_type(**settings))
    except pydantic.ValidationError as error:
        problems = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
        known = ", ".join(kind.settings_type.model_fields)
        raise InputError(f"bad setting {'; '.join(problems)}. {name} takes {known}") from error

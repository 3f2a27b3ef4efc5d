"""The recurrent autoencoder ensembles on NAB, against one autoencoder, as the members grow."""

import json
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.datasets import Series, series_of
from benchmarks.papers.unexported import fit_unexported
from offkilter_training.detector import sliding_windows
from offkilter_training.detectors.srnn import (
    Ensemble,
    EnsembleSettings,
    IndependentEnsemble,
    SharedEnsemble,
    SharedSettings,
)

MEMBERS = (10, 20, 30, 40)
EVERY = 2  # of the series with an anomaly, in name order
SINGLE = "one LSTM autoencoder"
MEASURES = ("average precision", "ROC-AUC", "ROC-AUC at the labelled instants")


def run(data: Path) -> None:
    chosen = [series for series in series_of(data, "nab") if series.labels.any()][::EVERY]
    grades = defaultdict(list)
    for seed, series in enumerate(chosen):
        torch.manual_seed(seed)
        instants = _labelled_instants(data, series)
        for name, candidates in _scores(series).items():
            each = [_grade(scores, series.labels, instants) for scores in candidates]
            grades[name].append(np.mean(each, axis=0))

    share = np.mean([series.labels.mean() for series in chosen])
    print(f"Means over {len(chosen)} series; chance has an average precision of {share:.3f}.")
    print("In brackets, the gain over one autoencoder ± its standard error.\n")
    print(f"| model | {' | '.join(MEASURES)} |\n|---|{'---|' * len(MEASURES)}")
    for name, rows in grades.items():
        gains = np.subtract(rows, grades[SINGLE])
        errors = gains.std(axis=0, ddof=1) / len(gains) ** 0.5
        cells = [
            f"{mean:.3f}" if name == SINGLE else f"{mean:.3f} ({gain:+.3f} ± {error:.3f})"
            for mean, gain, error in zip(np.mean(rows, 0), gains.mean(0), errors, strict=True)
        ]
        print(f"| {name} | {' | '.join(cells)} |")


def _scores(series: Series) -> dict[str, np.ndarray]:
    """Each model's scores of the test rows, as [instances of the model, rows]."""
    settings = EnsembleSettings(members=max(MEMBERS), scale_errors=False)
    errors = _member_errors(IndependentEnsemble(["value"], settings), series)
    scores = {SINGLE: errors[:1], "one sparse autoencoder": errors[1:]}
    # Independent members do not affect each other, so any of them make a smaller ensemble.
    shuffled = errors[torch.randperm(len(errors)).numpy()]
    for members in MEMBERS:
        scores[f"IF, {members} members"] = np.median(shuffled[:members], axis=0, keepdims=True)
    for members in MEMBERS:
        shared = SharedEnsemble(["value"], SharedSettings(members=members, scale_errors=False))
        errors = _member_errors(shared, series)
        scores[f"SF, {members} members"] = np.median(errors, axis=0, keepdims=True)
    return scores


def _member_errors(ensemble: Ensemble[Any], series: Series) -> np.ndarray:
    """Fit on the training rows. Returns the squared errors [members, test rows]."""
    scale = fit_unexported(ensemble, series.train.select(ensemble.sensors))
    rows = scale(pl.concat([series.train.tail(ensemble.history_rows), series.test]))
    windows = sliding_windows(rows[None], ensemble.settings.window)[0]
    rebuilt = torch.cat([ensemble.newest_rows(batch) for batch in windows.split(128)], 1)
    return (rebuilt - windows[:, -1]).square().sum(-1).numpy()


def _labelled_instants(data: Path, series: Series) -> np.ndarray:
    """True on the test row nearest to each instant that NAB's windows were drawn around."""
    spelled = json.loads((data / "nab/combined_labels.json").read_bytes())[f"{series.name}.csv"]
    times = series.test["timestamp"].to_numpy()
    instants = np.zeros(len(times), bool)
    for text in spelled:
        instants[np.abs(times - np.datetime64(datetime.fromisoformat(text))).argmin()] = True
    return instants & series.labels


def _grade(scores: np.ndarray, labels: np.ndarray, instants: np.ndarray) -> list[float]:
    certain = instants | ~labels  # most other rows of a window look normal
    return [
        average_precision_score(labels, scores),
        roc_auc_score(labels, scores),
        roc_auc_score(instants[certain], scores[certain]),
    ]

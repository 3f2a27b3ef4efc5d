"""M2N2's ablation: the plain autoencoder, detrending, test-time adaptation, and both."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import f1_score, roc_auc_score

from benchmarks.datasets import Series, series_of
from benchmarks.papers.unguarded import unguarded_scores
from offkilter.data.frames import Layout, read_frame
from offkilter.engine.artifact import ModelArtifact
from offkilter_training.training import train_detector

SEEDS = 5
WINDOW = 5
VARIANTS = {  # name: (detrends, adapts)
    "plain": (False, False),
    "detrend only": (True, False),
    "adapt only": (False, True),
    "full": (True, True),
}


class Experiment(NamedTuple):
    """The authors chose these figures for each series, with no validation split."""

    folder: str
    name: str
    trend_kept: float  # the share of the level that is kept after each window
    adapt_rate: float
    percentile: float  # of the training rows' scores, as the threshold
    undo_bad_steps: bool = False  # our safeguard, which the paper lacks


EXPERIMENTS = [
    Experiment("smd", "machine-1-4", 0.4, 0.1, 97),
    Experiment("smd", "machine-2-1", 0.99, 0.05, 99.76),
    Experiment("msl", "P-15", 0.6, 0.1, 99.9),
    Experiment("smap", "T-3", 0.8, 1.0, 96),
    Experiment("msl", "P-15", 0.6, 0.1, 99.9, undo_bad_steps=True),
]


def run(data: Path) -> None:
    print(
        f"F1 ± its deviation over {SEEDS} seeds (ROC-AUC), with the paper's per-series settings.\n"
    )
    print(f"| series | {' | '.join(VARIANTS)} |\n|---|{'---|' * len(VARIANTS)}")
    for experiment in EXPERIMENTS:
        series = next(s for s in series_of(data, experiment.folder) if s.name == experiment.name)
        grades = np.array([_grade_variants(experiment, series, seed) for seed in range(SEEDS)])
        cells = [
            f"{f1.mean():.3f} ± {f1.std():.3f} ({auc.mean():.2f})"
            for f1, auc in grades.transpose(1, 2, 0)
        ]
        note = ", bad steps undone" if experiment.undo_bad_steps else ""
        print(f"| {experiment.name}{note} | {' | '.join(cells)} |", flush=True)


def _grade_variants(experiment: Experiment, series: Series, seed: int) -> list[tuple[float, float]]:
    """F1 and ROC-AUC of each variant. All share one network and one threshold."""
    trained = _train(experiment, series, seed)
    usual = unguarded_scores(_variant(trained, False, False), series.train)[WINDOW - 1 :]
    threshold = float(np.percentile(usual, experiment.percentile))
    grades = []
    for switches in VARIANTS.values():
        scores = unguarded_scores(_variant(trained, *switches), series.test, threshold)
        f1 = f1_score(series.labels, scores > threshold)
        grades.append((f1, roc_auc_score(series.labels, scores)))
    return grades


def _train(experiment: Experiment, series: Series, seed: int) -> ModelArtifact:
    settings = {
        "window": WINDOW,
        "latent": 16,
        "batch_size": 8,
        "epochs": 10,
        "patience": 10,
        "epoch_windows": len(series.train) // WINDOW,  # the paper's windows do not overlap
        "scale_errors": False,
        "trend_rows": 1 / (1 - experiment.trend_kept ** (1 / WINDOW)),
        "trend_takes_faults": True,
        "adapt": "all",
        "adapt_rows": WINDOW,
        "adapt_rate": experiment.adapt_rate,
        "adapt_bound": 1e6,
        "undo_bad_steps": experiment.undo_bad_steps,
    }
    trained = train_detector(read_frame(series.train, Layout()), "m2n2", seed, settings)
    # The paper leaves a sensor that never moved in its own units. Its training rows are 0 in any.
    constant = np.ptp(series.train.select(trained.sensors).to_numpy(), axis=0) == 0
    scale = np.where(constant, 1.0, trained.stats.scale)
    return dataclasses.replace(trained, normal=trained.stats._replace(scale=scale))


def _variant(trained: ModelArtifact, detrends: bool, adapts: bool) -> ModelArtifact:
    return dataclasses.replace(
        trained,
        adaptation=trained.adaptation._replace(trend_rate=trained.adaptation.trend_rate * detrends),
        graphs=trained.graphs if adapts else {"score": trained.graphs["score"]},
    )

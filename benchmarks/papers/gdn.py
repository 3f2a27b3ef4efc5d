"""GDN on BATADAL and SMD, against a complete graph and against no attention."""

from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score, f1_score, precision_recall_curve

from benchmarks.datasets import Series, series_of
from benchmarks.papers.unguarded import unguarded_scores
from offkilter.data.frames import Layout, read_frame
from offkilter_training.history import Split
from offkilter_training.training import train_detector

SEEDS = {"batadal": 3, "smd": 1}  # SMD has nine series, and BATADAL one
PAPER = {"neighbours": 15, "detrend": False}  # as for SWaT, which has about as many sensors
VARIANTS: dict[str, dict[str, object]] = {
    "GDN": {},
    "complete graph": {"graph": "complete"},
    "no attention": {"attention": False},
}


def run(data: Path) -> None:
    print("Means over the runs. The best F1 takes its threshold from the test labels.\n")
    print("| data | runs | variant | F1 | best F1 | average precision |\n|---|---|---|---|---|---|")
    for name, seeds in SEEDS.items():
        for variant, settings in VARIANTS.items():
            grades = [
                _grade(series, PAPER | settings, seed)
                for series in series_of(data, name)
                for seed in range(seeds)
            ]
            cells = " | ".join(f"{mean:.3f}" for mean in np.mean(grades, axis=0))
            print(f"| {name} | {len(grades)} | {variant} | {cells} |", flush=True)


def _grade(series: Series, settings: dict[str, object], seed: int) -> tuple[float, float, float]:
    """F1 above the highest held-out score, as in the paper; best F1; average precision."""
    readings = read_frame(series.train, Layout())
    trained = train_detector(readings, "gdn", seed, settings)
    warm_up = trained.window.history_rows
    held_out = series.train.tail(Split.of(readings).held_out.sum() + warm_up)
    threshold = unguarded_scores(trained, held_out).max()

    scores = unguarded_scores(trained, series.test)
    precision, recall, _ = precision_recall_curve(series.labels, scores)
    return (
        f1_score(series.labels, scores > threshold),
        np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12)),
        average_precision_score(series.labels, scores),
    )

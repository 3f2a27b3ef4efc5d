"""PTAD trained on simulated labelled series and tested on NAB, as its threshold moves."""

import math
from pathlib import Path

import numpy as np
import polars as pl
import torch
from torch import Tensor

from benchmarks.datasets import Series, series_of
from benchmarks.papers.unexported import fit_unexported
from benchmarks.papers.unguarded import unguarded_scores
from offkilter.data.frames import Layout, read_frame
from offkilter_training.detector import sliding_windows
from offkilter_training.detectors.ptad import PTAD, PTADSettings
from offkilter_training.episodes import Episodes
from offkilter_training.faults import inject_faults
from offkilter_training.training import train_detector

SEED = 0
SIMULATED_SERIES, SIMULATED_ROWS = 100, 3000
SCALING_ROWS = 1000
PROBABILITIES = (0.1, 0.5, 0.9, 0.99, 0.999)
SETTINGS = {"detrend": False, "roughen": False}  # neither is in the paper
COLUMNS = ("precision", "recall", "F1", "windows with an alarm", "alarms on faultless series")


class Classifier(PTAD):
    """PTAD's network and episodes, fitted by cross-entropy and blind to its own decisions.

    Alarms change no later row, so the best policy is to alarm wherever that pays on average.
    """

    def policy(self, windows: Tensor, decisions: Tensor) -> tuple[Tensor, Tensor]:
        logit, value = super().policy(windows, torch.zeros_like(decisions))
        return logit - self._break_even(), value

    def _break_even(self) -> float:
        """The logit of a fault at which an alarm and silence earn the same."""
        (silence, false_alarm), (miss, true_alarm) = self.rewards.tolist()
        return math.log((silence - false_alarm) / (true_alarm - miss))

    def _learn_from(self, episodes: Episodes, optimizer: torch.optim.Optimizer) -> None:
        size = self.settings.update_rows
        states = self._windows(episodes.rows).split(size, 1)
        answers = episodes.labels[:, self.history_rows :].float().split(size, 1)
        for windows, labels in zip(states, answers, strict=True):
            flat = windows.flatten(0, 1)
            logit, _ = super().policy(flat, torch.zeros(flat.shape[:2]))
            optimizer.zero_grad()
            torch.nn.functional.binary_cross_entropy_with_logits(logit, labels.flatten()).backward()
            optimizer.step()


def run(data: Path) -> None:
    simulated = _simulate(np.random.default_rng(SEED))
    nab = pl.concat(_nab_frame(series) for series in series_of(data, "nab"))
    print(f"Counts pooled over {nab['asset'].n_unique()} series, row by row.\n")
    print(f"| detector | {' | '.join(COLUMNS)} |\n|---|{'---|' * len(COLUMNS)}")
    for probability in PROBABILITIES:
        # The seed gives the same policy each time. Its decisions feed back, so each needs a run.
        settings = {**SETTINGS, "alarm_probability": probability}
        trained = train_detector(read_frame(simulated, Layout()), "ptad", SEED, settings)
        scores = unguarded_scores(trained, nab.select("asset", "time", "value"))
        _print_row(f"PTAD, threshold {probability}", nab, scores > trained.alerts.threshold)
    _print_row("cost-sensitive classifier", nab, _classify(simulated, nab))
    _print_row("over 3 standard deviations", nab, nab["value"].abs().to_numpy() > 3)
    _print_row("always alarm", nab, np.ones(len(nab), bool))


def _simulate(rng: np.random.Generator) -> pl.DataFrame:
    frames = []
    for index in range(SIMULATED_SERIES):
        values, labels = inject_faults(_standardise(_healthy_series(rng))[:, None], rng)
        frames.append(pl.DataFrame({"asset": str(index), "value": values[:, 0], "label": labels}))
    return pl.concat(frames)


def _healthy_series(rng: np.random.Generator) -> pl.Series:
    """A cycle from round to square, slow wandering and noise, in random amounts; some skewed."""
    phase = 2 * np.pi * np.arange(SIMULATED_ROWS) / rng.uniform(24, 300) + rng.uniform(0, 2 * np.pi)
    cycle = np.tanh(np.sin(phase) * 10 ** rng.uniform(-0.5, 1))
    wander = pl.Series(rng.normal(size=SIMULATED_ROWS)).ewm_mean(span=rng.uniform(5, 200))
    parts = np.stack([cycle, wander.to_numpy(), rng.normal(size=SIMULATED_ROWS)])
    values = rng.dirichlet(np.ones(len(parts))) @ (parts / parts.std(axis=1, keepdims=True))
    return pl.Series(np.exp(values) if rng.random() < 0.3 else values)


def _standardise(values: pl.Series) -> np.ndarray:
    """Each value against the rows up to it, which makes series in any units alike."""
    mean = values.rolling_mean(SCALING_ROWS, min_samples=1)
    spread = values.rolling_std(SCALING_ROWS, min_samples=2) + 1e-6 * mean.abs() + 1e-12
    return ((values - mean) / spread).fill_null(0).to_numpy()


def _nab_frame(series: Series) -> pl.DataFrame:
    """A whole series. Its first rows only set the scale, and have no label to be graded by."""
    values = pl.concat([series.train, series.test])["value"].cast(pl.Float64)
    return pl.DataFrame(
        {
            "asset": series.name,
            "time": np.arange(len(values)),
            "value": _standardise(values),
            "label": [None] * len(series.train) + series.labels.tolist(),
        }
    )


def _classify(simulated: pl.DataFrame, nab: pl.DataFrame) -> np.ndarray:
    torch.manual_seed(SEED)
    classifier = Classifier(["value"], PTADSettings(**SETTINGS))
    rows = fit_unexported(classifier, simulated)(nab)
    # Windows that span two series end in the later one's first rows, which are not graded.
    windows = sliding_windows(rows[None], classifier.settings.window)[0]
    logits = [classifier.policy(batch, batch[..., 0])[0] for batch in windows.split(1024)]
    return np.pad(torch.cat(logits).numpy() > 0, (classifier.history_rows, 0))


def _print_row(name: str, nab: pl.DataFrame, alarms: np.ndarray) -> None:
    rows = nab.with_columns(alarm=alarms, stretch=pl.col("label").rle_id()).drop_nulls("label")
    faults = rows.filter("label")
    precision = faults["alarm"].sum() / max(rows["alarm"].sum(), 1)
    recall = faults["alarm"].mean()
    f1 = 2 * faults["alarm"].sum() / (len(faults) + rows["alarm"].sum())
    windows = faults.group_by("stretch").agg(pl.col("alarm").any())["alarm"]
    faultless = rows.filter(~pl.col("label").any().over("asset"))["alarm"].mean()
    print(
        f"| {name} | {precision:.3f} | {recall:.3f} | {f1:.3f} "
        f"| {windows.sum()} of {len(windows)} | {faultless:.2%} of rows |",
        flush=True,
    )

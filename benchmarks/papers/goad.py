"""GOAD on the Thyroid and Arrhythmia tables, by the paper's protocol.

It trains on half of the normal rows, and tests on the other half and all anomalies. As many rows
are flagged as there are anomalies: a threshold that comes from the test labels. The authors
take the first half in file order; random halves show how much hangs on that.
"""

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import torch

from offkilter.data.frames import Layout, read_frame
from offkilter_training.detectors.goad import GOAD, GOADSettings
from offkilter_training.history import History, Split

TABLES = ("thyroid", "arrhythmia")
RUNS = 20
PAPER = {"transformations": 256, "epochs": 1, "whiten": False}

Scorer = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Trial(NamedTuple):
    train: np.ndarray
    test: np.ndarray
    labels: np.ndarray  # of the test rows


def run(data: Path) -> None:
    scorers: dict[str, Scorer] = {
        "GOAD, the paper's network": partial(_goad, PAPER),
        "the same with `offset=0`": partial(_goad, PAPER | {"offset": 0}),
        "GOAD, defaults": partial(_goad, {}),
        "distance from the mean": lambda train, test: np.linalg.norm(test, axis=1),
    }
    print(f"F1 ± its deviation over {RUNS} runs. The threshold comes from the test labels.\n")
    print(f"| method | trained on | {' | '.join(TABLES)} |\n|---|---|{'---|' * len(TABLES)}")
    for method, scorer in scorers.items():
        for shuffle, half in ((False, "the first half"), (True, "a random half")):
            cells = []
            for table in TABLES:
                f1 = [_f1(scorer, trial) for trial in _trials(data, table, shuffle)]
                cells.append(f"{np.mean(f1):.3f} ± {np.std(f1):.3f}")
            print(f"| {method} | {half} | {' | '.join(cells)} |", flush=True)


def _trials(data: Path, name: str, shuffle: bool) -> Iterator[Trial]:
    """Each run's rows, z-scored on its training half. Also seeds torch for the run."""
    table = pl.read_parquet(data / "odds" / f"{name}.parquet")
    values, labels = table.drop("label").to_numpy().astype(float), table["label"].to_numpy() > 0
    for seed in range(RUNS):
        torch.manual_seed(seed)
        normal = np.flatnonzero(~labels)
        if shuffle:
            normal = np.random.default_rng(seed).permutation(normal)
        in_training = np.isin(np.arange(len(labels)), normal[: len(normal) // 2])
        train = values[in_training]
        scaled = (values - train.mean(0)) / np.where(np.ptp(train, axis=0), train.std(0), 1)
        yield Trial(scaled[in_training], scaled[~in_training], labels[~in_training])


def _f1(scorer: Scorer, trial: Trial) -> float:
    """With as many rows flagged as there are anomalies, precision, recall and F1 are all equal."""
    flagged = np.argsort(-scorer(trial.train, trial.test), kind="stable")[: trial.labels.sum()]
    return float(trial.labels[flagged].mean())


def _goad(settings: dict[str, Any], train: np.ndarray, test: np.ndarray) -> np.ndarray:
    # The protocol holds nothing out, so a copy of the training rows stands in for held-out ones.
    rows = np.vstack([train, train])
    split = Split.of(read_frame(pl.DataFrame(rows, orient="row"), Layout()))
    split = dataclasses.replace(split, held_out=np.arange(len(rows)) >= len(train))
    detector = GOAD(split.readings.sensors, GOADSettings(window=1, **settings))
    detector.fit(History(split, torch.tensor(rows, dtype=torch.float32)))
    batches = torch.tensor(test, dtype=torch.float32).split(16)
    return torch.cat([detector.confusion(batch) for batch in batches]).numpy()

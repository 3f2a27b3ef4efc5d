"""The public data sets, read in place from a folder that `--data` names."""

import json
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

SKAB_TRAINING_ROWS = 400


class Series(NamedTuple):
    """Frames hold sensors and perhaps a time, but never labels."""

    name: str
    train: pl.DataFrame
    test: pl.DataFrame
    labels: np.ndarray  # of the test rows


def series_of(data: Path, name: str) -> Iterator[Series]:
    """Every series of `skab`, `nab`, `tep`, `asd`, `batadal`, `msl`, `smap` or `smd`."""
    if name == "skab":
        return _skab(data / name)
    if name == "nab":
        return _nab(data / name)
    return _split_in_files(data / name)


def nab_windows(data: Path, series: Series) -> list[tuple[int, int]]:
    """The first and last test row of each labelled window; negative if in the training rows."""
    times = pl.concat([series.train, series.test])["timestamp"].to_numpy()
    offset = len(series.train)
    return [
        (first - offset, last - offset)
        for first, last in _windows(data / "nab", series.name, times)
    ]


def _split_in_files(folder: Path) -> Iterator[Series]:
    for path in sorted(folder.glob("*.test.parquet")):
        name = path.name.removesuffix(".test.parquet")
        own = folder / f"{name}.train.parquet"
        train = pl.read_parquet(own if own.exists() else folder / "train.parquet")
        test = pl.read_parquet(path)
        labels = test["label"].to_numpy() > 0
        yield Series(name, train.drop("label", strict=False), test.drop("label"), labels)


def _skab(folder: Path) -> Iterator[Series]:
    for path in sorted(folder.glob("*/*.csv")):
        if path.parent.name != "anomaly-free":
            table = pl.read_csv(path, separator=";", try_parse_dates=True, infer_schema_length=None)
            name, labels = f"{path.parent.name}/{path.stem}", table["anomaly"].to_numpy() > 0
            yield _cut(name, table.drop("anomaly", "changepoint"), labels, SKAB_TRAINING_ROWS)


def _nab(folder: Path) -> Iterator[Series]:
    for path in sorted(folder.glob("*/*.parquet")):
        name, table = f"{path.parent.name}/{path.stem}", pl.read_parquet(path)
        labels = np.zeros(len(table), bool)
        for first, last in _windows(folder, name, table["timestamp"].to_numpy()):
            labels[first : last + 1] = True
        probation = min(int(0.15 * len(table)), 750)
        yield _cut(name, table.select("timestamp", "value"), labels, probation)


def _windows(folder: Path, name: str, times: np.ndarray) -> Iterator[tuple[int, int]]:
    for window in json.loads((folder / "combined_windows.json").read_bytes())[f"{name}.csv"]:
        start, end = (np.datetime64(datetime.fromisoformat(edge)) for edge in window)
        inside = np.flatnonzero((times >= start) & (times <= end))
        yield int(inside[0]), int(inside[-1])


def _cut(name: str, table: pl.DataFrame, labels: np.ndarray, rows: int) -> Series:
    return Series(name, table[:rows], table[rows:], labels[rows:])

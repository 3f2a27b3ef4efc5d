"""Data files to readings."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from offkilter.readings.columns import Readings
from offkilter.readings.frames import Layout, read_frame


def read_files(
    paths: Sequence[Path], layout: Layout, sensors: Sequence[str] | None = None
) -> Readings:
    """Readings from one or more files, in their row order."""
    tables = [pl.read_parquet(p) if p.suffix == ".parquet" else _read_csv(p) for p in paths]
    return read_frame(pl.concat(tables), layout, sensors)


def _read_csv(path: Path) -> pl.DataFrame:
    header = pl.read_lines(path, n_rows=1).item()
    return pl.read_csv(path, separator=max(",;\t", key=header.count), infer_schema_length=None)

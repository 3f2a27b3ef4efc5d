"""Frames of pandas or polars to readings."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from offkilter.errors import InputError
from offkilter.readings.columns import Readings
from offkilter.readings.combine import combine
from offkilter.readings.layout import Layout
from offkilter.readings.tables import DEFAULT_ASSET, Columns, read_table

__all__ = ["DEFAULT_ASSET", "Layout", "columns_of", "read_frame"]

log = logging.getLogger(__name__)


def read_frame(frame: Any, layout: Layout, sensors: Sequence[str] | None = None) -> Readings:
    """Readings from a pandas or polars frame, in its row order.

    With `sensors`, those are read, in that order; without, every column that holds numbers.
    """
    part = read_table(columns_of(frame), layout, sensors, log.warning)
    return combine([part], sensors, log.warning)


def columns_of(frame: Any, prefix: str = "") -> Columns:
    """A frame's columns. The fields of a nested one are named `column.field`."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if hasattr(frame, "iloc"):
        return _columns_of_pandas(frame.to_frame() if frame.ndim == 1 else frame)
    if not isinstance(frame, pl.DataFrame):
        raise InputError(f"expected a pandas or polars frame, not {type(frame).__name__}")
    columns: Columns = []
    for cells in frame:
        name, cells = prefix + cells.name, cells.alias("")
        if cells.dtype == pl.Struct:
            columns += columns_of(cells.struct.unnest(), f"{name}.")
        else:
            columns.append((name, cells))
    return columns


def _columns_of_pandas(frame: Any) -> Columns:
    """By way of NumPy, since `pl.from_pandas` needs pyarrow."""
    levels = map(frame.index.get_level_values, range(frame.index.nlevels))
    index = [
        (level.name or "", level.to_series())
        for level in levels
        if level.name not in frame.columns and (level.name or level.dtype.kind == "M")
    ]
    return [(str(name), _series(cells)) for name, cells in (*index, *frame.items())]


def _series(cells: Any) -> pl.Series:
    if getattr(cells.dtype, "tz", None):
        return _series(cells.dt.tz_convert(None)).dt.replace_time_zone("UTC")
    if cells.dtype.kind in "Mm":
        return pl.Series(cells.to_numpy().astype(f"{cells.dtype.kind}8[us]"))
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biuf":
        return pl.Series(cells.to_numpy())
    texts = [None if gap else str(cell) for cell, gap in zip(cells, cells.isna(), strict=True)]
    return pl.Series(texts, dtype=pl.String)

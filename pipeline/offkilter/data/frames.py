"""Frames of pandas or polars to readings."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from offkilter.data.columns import Readings
from offkilter.data.combine import combine
from offkilter.data.layout import USUAL_NAMES, Layout, fold, usual_for
from offkilter.data.tables import DEFAULT_ASSET, Columns, read_table
from offkilter.errors import InputError

__all__ = ["DEFAULT_ASSET", "Layout", "columns_of", "read_frame"]

log = logging.getLogger(__name__)


def read_frame(frame: Any, layout: Layout, sensors: Sequence[str] | None = None) -> Readings:
    """Readings from a pandas or polars frame, in its row order.

    With `sensors`, those are read, in that order; without, every column that holds numbers.
    """
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        columns = columns_of(frame.lazy().collect())
    elif hasattr(frame, "iloc"):
        columns = _columns_of_pandas(frame.to_frame() if frame.ndim == 1 else frame, layout)
    else:
        raise InputError(f"expected a pandas or polars frame, not {type(frame).__name__}")
    return combine([read_table(columns, layout, sensors, log.warning)], sensors, log.warning)


def columns_of(frame: pl.DataFrame, prefix: str = "") -> Columns:
    """The fields of a nested column are named `column.field`."""
    columns: Columns = []
    for cells in frame:
        name, cells = prefix + cells.name, cells.alias("")
        if cells.dtype == pl.Struct:
            columns += columns_of(cells.struct.unnest(), f"{name}.")
        else:
            columns.append((name, cells))
    return columns


def _columns_of_pandas(frame: Any, layout: Layout) -> Columns:
    """By way of NumPy, since `pl.from_pandas` needs pyarrow. The index is never a sensor."""
    index = []
    for level in map(frame.index.get_level_values, range(frame.index.nlevels)):
        is_row_number = level.name is None and level.dtype.kind in "iu"
        if is_row_number or (level.name and level.name in frame.columns):
            continue
        has_role = any(
            usual_for(role, [level.name]) or fold(level.name) == fold(layout.named(role) or "")
            for role in USUAL_NAMES
        )
        index.append((level.name if has_role else "", level.to_series()))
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

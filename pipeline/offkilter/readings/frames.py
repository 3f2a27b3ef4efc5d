"""Tables to readings: which column is the time, the asset, the label, a sensor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from offkilter.errors import InputError
from offkilter.readings.columns import Readings, epoch_to_microseconds

DEFAULT_ASSET = "default"


@dataclass(frozen=True)
class Layout:
    """What a user says about a table's columns, where the usual names do not tell."""

    time_column: str | None = None
    asset_column: str | None = None
    label_column: str | None = None
    ignore: Sequence[str] = ()


def read_frame(frame: Any, layout: Layout, sensors: Sequence[str] | None = None) -> Readings:
    """Readings from a pandas or polars frame, in its row order.

    With `sensors`, those columns are read, in that order; without, every remaining column.
    """
    table: pl.DataFrame = frame if isinstance(frame, pl.DataFrame) else pl.from_pandas(frame)
    time = _find(table, layout.time_column, ("timestamp", "datetime", "time", "ts"))
    asset = _find(table, layout.asset_column, ("asset", "device"))
    label = _find(table, layout.label_column, ("label", "anomaly"))
    if sensors is None:
        sensors = [c for c in table.columns if c not in {time, asset, label, *layout.ignore}]
    if absent := [sensor for sensor in sensors if sensor not in table.columns]:
        raise InputError(f"the data has no column for the sensors {absent}")

    if time is None:
        times = np.arange(len(table)) * 1_000_000
    elif table[time].dtype.is_numeric():
        times = epoch_to_microseconds(table[time].cast(pl.Float64).to_numpy()).astype(np.int64)
    else:
        column = table[time].str.to_datetime() if table[time].dtype == pl.String else table[time]
        times = column.dt.epoch("us").to_numpy()
    names = table[asset].cast(pl.String) if asset else pl.Series([DEFAULT_ASSET] * len(table))
    assets = names.unique(maintain_order=True).to_list()
    return Readings(
        sensors,
        assets,
        names.cast(pl.Enum(assets)).to_physical().to_numpy().astype(np.int64),
        times,
        table.select(pl.col(sensors).cast(pl.Float64)).to_numpy(order="c"),
        table[label].cast(pl.Boolean).to_numpy() if label else None,
    )


def _find(table: pl.DataFrame, chosen: str | None, usual: Sequence[str]) -> str | None:
    return chosen or next((c for c in table.columns if c.lower() in usual), None)

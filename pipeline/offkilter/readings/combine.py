"""Joins the tables of several files into one set of readings."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from offkilter.errors import InputError
from offkilter.readings.columns import Readings, spell_time
from offkilter.readings.layout import Warn, listed, match_names
from offkilter.readings.tables import Part

_SECOND = 1_000_000


def combine(parts: Sequence[Part], wanted: Sequence[str] | None, warn: Warn) -> Readings:
    """The parts' rows in order, with their sensors matched by name."""
    if len({part.timed for part in parts}) != 1:
        raise InputError("only some of the files have a time column: give them all one, or none")
    tables = [part.readings for part in parts]
    sensors = list(wanted or ())
    for table in tables:
        known = set(match_names(sensors, table.sensors).values())
        sensors += [name for name in table.sensors if name not in known]
    found = [match_names(sensors, table.sensors) for table in tables]
    if absent := [name for name in sensors if not any(name in pairs for pairs in found)]:
        warn(f"the data lacks the model's sensor(s) {listed(absent)}, which are read as missing")
    uneven = [s for s in sensors if s not in absent and not all(s in pairs for pairs in found)]
    if uneven:
        warn(f"only some of the files have {listed(uneven)}")
    if len({table.labels is None for table in tables}) > 1:
        warn("the rows of files with no label column count as normal")

    same = len(tables) == 1 and list(tables[0].sensors) == sensors
    readings = tables[0] if same else _stack(tables, sensors, found)
    keys = pl.DataFrame({"asset": readings.asset, "time": readings.time})
    if not parts[0].timed:
        count = keys.select(pl.int_range(pl.len()).over("asset")).to_series()
        return replace(readings, time=count.to_numpy() * _SECOND, timed=False)
    if uneven or (len(parts) > 1 and any(part.long for part in parts)):
        return _merge_rows(readings, keys, warn)
    repeats = keys.select(~pl.struct("asset", "time").is_first_distinct()).to_series().arg_true()
    if len(repeats):
        warn(
            f"{len(repeats)} row(s) repeat a time of their asset, and will not be scored, first "
            f"{spell_time(int(readings.time[repeats[0]]))}: if they are of other assets, "
            "give --asset-column; if of other sensors, --sensor-column and --value-column"
        )
    return readings


def _stack(tables: list[Readings], sensors: list[str], found: list[dict[str, str]]) -> Readings:
    values = np.full((sum(map(len, tables)), len(sensors)), np.nan)
    labels = np.zeros(len(values), bool)
    places = {name: place for place, name in enumerate(sensors)}
    assets: dict[str, int] = {}
    codes, start = [], 0
    for table, pairs in zip(tables, found, strict=True):
        rows = slice(start, start + len(table))
        place_of = {own: places[name] for name, own in pairs.items()}
        values[rows, [place_of[own] for own in table.sensors]] = table.values
        if table.labels is not None:
            labels[rows] = table.labels
        recoded = np.array([assets.setdefault(name, len(assets)) for name in table.assets])
        codes.append(recoded[table.asset])
        start = rows.stop
    labelled = any(table.labels is not None for table in tables)
    time = np.concatenate([table.time for table in tables])
    asset = np.concatenate(codes)
    return Readings(sensors, list(assets), asset, time, values, labels if labelled else None)


def _merge_rows(readings: Readings, keys: pl.DataFrame, warn: Warn) -> Readings:
    """Files that hold different sensors of one asset and time make one row together."""
    first = keys.with_row_index().select(pl.col("index").first().over("asset", "time"))
    kept, row = np.unique(first.to_series().to_numpy(), return_inverse=True)
    merged = readings.take(kept)
    for sensor, values in enumerate(readings.values.T):
        present = ~np.isnan(values)
        merged.values[row[present], sensor] = values[present]
    if merged.labels is not None:
        merged.labels[row[readings.labels]] = True
    if lost := np.isfinite(readings.values).sum() - np.isfinite(merged.values).sum():
        warn(f"{lost} value(s) gave way to a later one of the same asset, sensor and time")
    return merged

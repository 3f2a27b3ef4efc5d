"""Joins the tables of several files into one set of readings."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from offkilter.data.columns import UNSENT, Array, Readings, format_time
from offkilter.data.layout import Warn, listed, match_names
from offkilter.data.packing import pack
from offkilter.data.samples import renumbered
from offkilter.data.tables import Cells, Part
from offkilter.errors import InputError

_SECOND = 1_000_000


def combine(parts: Sequence[Part], wanted: Sequence[str] | None, warn: Warn) -> Readings:
    """The parts' rows in order, with their sensors matched by name."""
    if len({part.keys.timed for part in parts}) != 1:
        raise InputError("only some of the files have a time column: give them all one, or none")
    sensors = list(wanted or ())
    for part in parts:
        known = set(match_names(sensors, part.cells).values())
        sensors += [name for name in part.cells if name not in known]
    found = [match_names(sensors, part.cells) for part in parts]
    if absent := [name for name in sensors if not any(name in pairs for pairs in found)]:
        warn(f"the data lacks the model's sensor(s) {listed(absent)}, which are read as missing")
    uneven = [s for s in sensors if s not in absent and not all(s in pairs for pairs in found)]
    if uneven:
        warn(f"only some of the files have {listed(uneven)}")
    if len({part.keys.labels is None for part in parts}) > 1:
        warn("the rows of files with no label column count as normal")

    keys, cells = _stack(parts, sensors, found)
    table = pl.DataFrame({"asset": keys.asset, "time": keys.time})
    if not keys.timed:
        count = table.select(pl.int_range(pl.len()).over("asset")).to_series()
        return _filled(replace(keys, time=count.to_numpy() * _SECOND), cells)
    if uneven or any(part.long for part in parts):
        if len(parts) > 1:
            keys, cells = _merge_rows(keys, cells, table, warn)
        return _packed(keys, cells)
    repeats = table.select(~pl.struct("asset", "time").is_first_distinct()).to_series().arg_true()
    if len(repeats):
        warn(
            f"{len(repeats)} row(s) repeat a time of their asset, and will not be scored, first "
            f"{format_time(int(keys.time[repeats[0]]))}: if they are of other assets, "
            "give --asset-column; if of other sensors, --sensor-column and --value-column"
        )
    return _filled(keys, cells)


def _stack(
    parts: Sequence[Part], sensors: list[str], found: list[dict[str, str]]
) -> tuple[Readings, dict[str, Cells]]:
    """One part's rows after another's."""
    tables = [part.keys for part in parts]
    starts = np.cumsum([0, *map(len, tables)])
    cells = {}
    for name in sensors:
        held = zip(parts, found, starts, strict=False)
        own = [(part.cells[pairs[name]], start) for part, pairs, start in held if name in pairs]
        if len(parts) == len(own) == 1:
            cells[name] = own[0][0]
        else:
            rows = np.concatenate([np.zeros(0, int), *(each.rows + start for each, start in own)])
            cells[name] = Cells(rows, np.concatenate([[], *(each.values for each, _ in own)]))

    assets, asset = renumbered([(table.assets, table.asset) for table in tables])
    labels = None
    if any(table.labels is not None for table in tables):
        labels = np.concatenate(
            [np.zeros(len(t), bool) if t.labels is None else t.labels for t in tables]
        )
    time = np.concatenate([table.time for table in tables])
    no_values = np.empty((len(time), 0))
    return Readings([], assets, asset, time, no_values, labels, tables[0].timed), cells


def _merge_rows(
    keys: Readings, cells: dict[str, Cells], table: pl.DataFrame, warn: Warn
) -> tuple[Readings, dict[str, Cells]]:
    """Files that hold different sensors of one asset and time make one row together."""
    first = table.with_row_index().select(pl.col("index").first().over("asset", "time"))
    kept, row = np.unique(first.to_series().to_numpy(), return_inverse=True)
    merged, lost = {}, 0
    for name, (rows, values) in cells.items():
        sent = ~np.isnan(values)
        merged[name] = Cells(row[rows[sent]], values[sent])
        lost += sent.sum() - pl.Series(merged[name].rows).n_unique()
    if lost:
        warn(f"{lost} value(s) gave way to a later one of the same asset, sensor and time")
    return _joined(keys, kept, row), merged


def _packed(keys: Readings, cells: dict[str, Cells]) -> Readings:
    """Tags that have their own times would otherwise need a whole row for each value."""
    if not (packing := pack(keys.asset, keys.time, [each.rows for each in cells.values()])):
        return _filled(keys, cells)
    row, last = packing
    joined = _joined(keys, last, row)
    ages = np.full((len(joined), len(cells)), UNSENT)
    for sensor, (rows, _) in enumerate(cells.values()):
        ages[row[rows], sensor] = joined.time[row[rows]] - keys.time[rows]
    moved = {name: Cells(row[rows], values) for name, (rows, values) in cells.items()}
    return replace(_filled(joined, moved), ages=ages)


def _joined(keys: Readings, kept: Array, row: Array) -> Readings:
    """The `kept` rows. Each is faulty if any is that `row` sends to it."""
    joined = keys.take(kept)
    if joined.labels is not None:
        joined.labels[row[keys.labels]] = True
    return joined


def _filled(keys: Readings, cells: dict[str, Cells]) -> Readings:
    values = np.full((len(keys), len(cells)), np.nan)
    for sensor, (rows, own) in enumerate(cells.values()):
        values[rows, sensor] = own
    return replace(keys, sensors=list(cells), values=values)

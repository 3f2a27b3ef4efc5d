"""One table's columns to rows of sensors, whether it is wide or long."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from offkilter.data.cells import as_text, read_labels, read_numbers, unread
from offkilter.data.columns import Array, Readings
from offkilter.data.layout import (
    Layout,
    Warn,
    find_role,
    fold,
    listed,
    match_names,
    tidy,
    usual_for,
)
from offkilter.data.long import bad_quality, names_sensors, respelled, spread
from offkilter.data.samples import BAD
from offkilter.data.times import holds_clocks, holds_times, read_times
from offkilter.errors import InputError

DEFAULT_ASSET = "default"

# Series are kept apart from their names, which polars would read as patterns.
Columns = list[tuple[str, pl.Series]]
Table = dict[str, pl.Series]

_NESTED = "values."  # where the reading message keeps its sensors
_MAX_STATUS_WORDS = 10  # a column with more different words, and few numbers, is free text


class Cells(NamedTuple):
    """One sensor's values. Of two for one row, the later counts."""

    rows: Array
    values: Array


class Part(NamedTuple):
    keys: Readings  # the rows, with no sensors; their times are 0 unless it is timed
    cells: dict[str, Cells]  # by sensor
    long: bool


def read_table(columns: Columns, layout: Layout, wanted: Sequence[str] | None, warn: Warn) -> Part:
    """The table's sensors, or those of `wanted` that it has. Each step takes its columns out."""
    table = _named(columns, layout, warn)
    rows = len(columns[0][1]) if columns else 0
    if not rows or not table:
        raise InputError("there are no rows of data: export some readings")
    asset = _take_assets(table, rows, layout, warn)
    tag = _take_tags(table, layout, warn)
    _mention_idle_ignores(columns, tag, layout, warn)
    stream = (asset if tag is None else asset + "\0" + tag).hash()
    time = _take_times(table, stream, layout, warn)
    _leave_out_namesakes(table, layout, wanted, warn)

    kept = pl.repeat(True, rows, eager=True)
    for role, cells in {"time": time, "asset": asset, "sensor name": tag}.items():
        if cells is not None and len(lacking := (kept & cells.is_null()).arg_true()):
            warn(f"left out {len(lacking)} row(s) with no {role}, first data row {lacking[0] + 1}")
            kept &= cells.is_not_null()
    if not kept.any():
        raise InputError("no row has a time, an asset and a sensor: check the column options")
    keys = pl.DataFrame({"asset": asset}).with_columns(time=0 if time is None else time)
    if not kept.all():
        keys, table = keys.filter(kept), {name: c.filter(kept) for name, c in table.items()}

    places: dict[str, Array] = {}
    flawed: dict[str, Array] = {}
    if tag is None:
        table = {name.removeprefix(_NESTED): cells for name, cells in table.items()}
    else:
        timed = time is not None
        keys, table, places, flawed = _widen(keys, tag.filter(kept), table, timed, layout, warn)
    labels = None
    if label := find_role("label", table, layout):
        labels = np.zeros(len(keys), bool)
        faults = read_labels(label, table.pop(label), warn)
        labels[places[label][faults] if places else faults] = True
    for other in usual_for("label", table):
        del table[other]
        warn(f"left out a second label column, {other!r}: --label-column chooses")

    chosen = _choose_sensors(table, wanted, warn)
    sensors = _read_sensors({c: table[c] for c in chosen}, layout, wanted is None, warn)
    every_row = np.arange(len(keys))
    found = {
        chosen[name]: _with_bad(
            Cells(places.get(name, every_row), own.to_numpy()), flawed.get(name)
        )
        for name, own in sensors.items()
    }
    return Part(_as_rows(keys, labels, time is not None), found, tag is not None)


def _with_bad(cells: Cells, bad: Array | None) -> Cells:
    if bad is None:
        return cells
    return Cells(np.append(bad, cells.rows), np.append(np.full(len(bad), BAD), cells.values))


def _as_rows(keys: pl.DataFrame, labels: Array | None, timed: bool) -> Readings:
    assets = keys["asset"].unique(maintain_order=True)
    codes = keys["asset"].cast(pl.Enum(assets)).to_physical().to_numpy().astype(np.int64)
    times = keys["time"].to_numpy().astype(np.int64)
    return Readings([], assets.to_list(), codes, times, np.empty((len(keys), 0)), labels, timed)


def _named(columns: Columns, layout: Layout, warn: Warn) -> Table:
    table: Table = {}
    for place, (name, cells) in enumerate(columns, 1):
        name, cells = tidy(name), cells.alias("")
        if not name or name.startswith(("Unnamed: ", "__index_level_")):  # pandas' own index
            if holds_times(cells):
                table[f"column {place}"] = cells
            elif as_text(cells).count():
                warn(f"left out column {place}, which has no name")
        elif not layout.ignores(name.removeprefix(_NESTED)):
            if name in table:
                raise InputError(f"two columns are named {name!r}: rename one, or --ignore both")
            table[name] = cells
    return table


def _mention_idle_ignores(
    columns: Columns, tag: pl.Series | None, layout: Layout, warn: Warn
) -> None:
    names = [tidy(name).removeprefix(_NESTED) for name, _ in columns]
    present = set(map(fold, names if tag is None else [*names, *tag.unique()]))
    if idle := [name for name in layout.ignore if fold(name) not in present]:
        warn(f"--ignore names {listed(idle)}, which the data does not have")


def _take(role: str, table: Table, layout: Layout) -> pl.Series | None:
    name = find_role(role, table, layout)
    return None if name is None else table.pop(name)


def _names(cells: pl.Series) -> pl.Series:
    return as_text(cells).str.normalize("NFC")


def _take_assets(table: Table, rows: int, layout: Layout, warn: Warn) -> pl.Series:
    if (cells := _take("asset", table, layout)) is not None:
        if (names := _names(cells)).count():
            return names
        warn(f"the asset column is empty, so all rows belong to {DEFAULT_ASSET!r}")
    return pl.repeat(DEFAULT_ASSET, rows, eager=True)


def _take_tags(table: Table, layout: Layout, warn: Warn) -> pl.Series | None:
    """Each row's sensor, if the table is long."""
    sensor, value = (find_role(role, table, layout) for role in ("sensor", "value"))
    if sensor and value and (layout.sensor_column or names_sensors(table[sensor])):
        return respelled(_names(table.pop(sensor)), warn)
    if layout.sensor_column or layout.value_column:
        raise InputError("a long table needs both --sensor-column and --value-column")
    return None


def _take_times(table: Table, stream: pl.Series, layout: Layout, warn: Warn) -> pl.Series | None:
    """From the time column, else the one column of dates. A date and a clock may be apart."""
    name = find_role("time", table, layout)
    if name is None or holds_clocks(table[name]):
        dated = [other for other in table if holds_times(table[other])]
        if len(dated) > 1:
            raise InputError(f"{listed(dated)} all hold times: choose one with --time-column")
        name = dated[0] if dated else name
    if name is None:
        return None
    cells = table.pop(name)
    if holds_times(cells) and not as_text(cells.head(100)).str.contains(":").any():
        clocks = [
            other for other in (*usual_for("time", table), *table) if holds_clocks(table[other])
        ]
        if clocks:
            cells = as_text(cells) + " " + as_text(table.pop(clocks[0]))
    return read_times(cells, stream, layout, warn)


def _leave_out_namesakes(
    table: Table, layout: Layout, wanted: Sequence[str] | None, warn: Warn
) -> None:
    """A second time or asset column is a sensor only if the user or the model says so."""
    for role in ("time", "asset"):
        for name in usual_for(role, table):
            if wanted is None and not layout.named(role) and name != layout.label_column:
                del table[name]
                warn(f"left out a second {role} column, {name!r}: --{role}-column chooses")


def _widen(
    keys: pl.DataFrame, tag: pl.Series, table: Table, timed: bool, layout: Layout, warn: Warn
) -> tuple[pl.DataFrame, Table, dict[str, Array], dict[str, Array]]:
    """The keys, each tag's cells, the places of those, and the places of its bad values."""
    bad = pl.repeat(False, len(tag), eager=True)
    cells = table.pop(find_role("value", table, layout) or "")
    if (quality := _take("quality", table, layout)) is not None:
        if (bad := bad_quality(quality)).any():
            warn(f"{bad.sum()} value(s) of bad quality are read as missing")
        cells = cells.zip_with(~bad, cells.clear(len(cells)))
    if not timed:  # each sensor's nth value makes its asset's nth row
        keys = keys.with_columns(time=pl.int_range(pl.len()).over("asset", tag))
    keys, row, wide, places = spread(keys, tag, cells, warn)
    by_tag = pl.DataFrame({"tag": tag, "row": row}).filter(bad).group_by("tag")
    flawed = {str(name): group["row"].to_numpy() for (name,), group in by_tag}
    wide = {name: cells for name, cells in wide.items() if not layout.ignores(name)}

    # The label is a column beside the values, or one of the tags.
    label = find_role("label", table | wide, layout)
    if label is not None and label in table:
        wide[label], places[label] = table.pop(label), row
    if table:
        warn(f"left out {listed(table)}: a long table's sensors are all in one column")
    return keys, wide, places, flawed


def _choose_sensors(table: Table, wanted: Sequence[str] | None, warn: Warn) -> dict[str, str]:
    """The sensor's name for each column that may be one."""
    if wanted is None:
        return {name: name for name in table}
    chosen = {name: sensor for sensor, name in match_names(wanted, table).items()}
    if not chosen:
        raise InputError(
            f"the model's sensors are {listed(wanted)}, and the data has none of them, "
            f"only {listed(table) or 'its time and asset'}: rename the columns, or retrain"
        )
    if unknown := [name for name in table if name not in chosen]:
        warn(f"left out {listed(unknown)}, which the model does not know")
    return chosen


def _read_sensors(table: Table, layout: Layout, skip_text: bool, warn: Warn) -> Table:
    sensors, without_numbers = {}, []
    words: Counter[str] = Counter()
    for name, numbers in read_numbers(table, layout.decimal).items():
        texts = unread(table[name], numbers)
        is_text = len(texts) > numbers.count() and texts.n_unique() > _MAX_STATUS_WORDS
        if skip_text and (is_text or not numbers.count()):
            without_numbers.append(name)
            continue
        sensors[name] = numbers
        words.update(dict(texts.alias("text").value_counts(sort=True).iter_rows()))
    if without_numbers:
        warn(f"left out {listed(without_numbers)}: a sensor's column holds numbers")
    if words:
        common = [word for word, _ in words.most_common(3)]
        warn(f"{words.total()} cell(s) such as {listed(common)} are read as missing")
    if not sensors:
        raise InputError(
            "no column holds numbers: separate the columns with commas, semicolons, tabs or "
            "bars, and keep units out of the cells"
        )
    return sensors

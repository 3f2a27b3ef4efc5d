"""Long tables, with a row for each value, to a column for each sensor."""

import polars as pl

from offkilter.readings.cells import as_text
from offkilter.readings.columns import Array
from offkilter.readings.layout import Warn

_OPC_GOOD, _OPC_UNCERTAIN = 192, 64  # classic OPC codes; those below uncertain are bad


def bad_quality(cells: pl.Series) -> pl.Series:
    words = as_text(cells).str.to_lowercase()
    bad = words.str.contains("^(bad|false)").fill_null(False)
    # Other systems write 0 for good, so codes count only where classic OPC shows itself.
    codes = words.cast(pl.Float64, strict=False)
    return bad | (codes < _OPC_UNCERTAIN).fill_null(False) if (codes == _OPC_GOOD).any() else bad


def spread(
    keys: pl.DataFrame, tag: pl.Series, cells: pl.Series, warn: Warn
) -> tuple[pl.DataFrame, Array, dict[str, pl.Series]]:
    """Each asset and time once, the place of each input row among them, and each tag's cells."""
    first = keys.with_row_index().select(pl.col("index").first().over("asset", "time")).to_series()
    is_first = first == pl.int_range(len(first), eager=True)
    row = (is_first.cum_sum() - 1).gather(first)
    keys = keys.filter(is_first)

    columns, repeats = {}, 0
    places = pl.DataFrame({"tag": tag, "row": row}).with_row_index()
    for (name,), group in places.group_by("tag", maintain_order=True):
        group = group.filter(cells.gather(group["index"]).is_not_null())
        last = group.unique("row", keep="last")
        repeats += len(group) - len(last)
        source = last["index"].clear(len(keys)).scatter(last["row"], last["index"])
        columns[str(name)] = cells.gather(source)
    if repeats:
        warn(f"{repeats} value(s) gave way to a later one of the same asset, sensor and time")
    return keys, row.to_numpy(), columns

"""Long tables, with a row for each value, to a column for each sensor."""

from typing import NamedTuple
from unicodedata import normalize

import polars as pl

from offkilter.data.cells import as_text
from offkilter.data.columns import Array
from offkilter.data.layout import Warn, listed

_OPC_GOOD, _OPC_UNCERTAIN = 192, 64  # classic OPC codes; those below uncertain are bad
_RARE = 10  # times fewer


def bad_quality(cells: pl.Series) -> pl.Series:
    words = as_text(cells).str.to_lowercase()
    bad = words.str.contains("^(bad|false)").fill_null(False)
    # Other systems write 0 for good, so codes count only where classic OPC shows itself.
    codes = words.cast(pl.Float64, strict=False)
    return bad | (codes < _OPC_UNCERTAIN).fill_null(False) if (codes == _OPC_GOOD).any() else bad


def names_sensors(cells: pl.Series) -> bool:
    """A column of measurements does not, even if it is called `signal`."""
    return not as_text(cells.head(100)).str.contains(r"^(-\d+|-?\d*[.,]\d+)$").any()


def respelled(tag: pl.Series, warn: Warn) -> pl.Series:
    """A rare spelling of a common tag is that tag. Two common ones may be two, such as P and p."""
    usual: dict[str, tuple[str, int]] = {}
    slips, twins = {}, []
    for name, count in tag.drop_nulls().alias("tag").value_counts(sort=True).iter_rows():
        first, most = usual.setdefault(normalize("NFKC", name).casefold(), (name, count))
        if count * _RARE < most:
            slips[name] = first
        elif name != first:
            twins += [first, name]
    if slips:
        warn(f"read the rare tag(s) {listed(slips)} as {listed(slips.values())}")
    if twins:
        warn(f"{listed(twins)} are read as different tags: if they are not, spell them alike")
    return tag.replace(slips) if slips else tag


class Spread(NamedTuple):
    keys: pl.DataFrame  # each asset and time once
    row: Array  # for each input row, its place in `keys`
    cells: dict[str, pl.Series]  # by tag, without gaps, since tags seldom share their times
    places: dict[str, Array]  # by tag, the place in `keys` of each cell


def spread(keys: pl.DataFrame, tag: pl.Series, cells: pl.Series, warn: Warn) -> Spread:
    """Rows keep the order in which their asset and time first appear."""
    first = keys.with_row_index().select(pl.col("index").first().over("asset", "time")).to_series()
    is_first = first == pl.int_range(len(first), eager=True)
    row = (is_first.cum_sum() - 1).gather(first)

    result, repeats = Spread(keys.filter(is_first), row.to_numpy(), {}, {}), 0
    values = pl.DataFrame({"tag": tag, "row": row, "cell": cells})
    for (name,), group in values.group_by("tag", maintain_order=True):
        last = group.drop_nulls().unique("row", keep="last", maintain_order=True)
        repeats += group["cell"].count() - len(last)
        result.cells[str(name)], result.places[str(name)] = last["cell"], last["row"].to_numpy()
    if repeats:
        warn(f"{repeats} value(s) gave way to a later one of the same asset, sensor and time")
    return result

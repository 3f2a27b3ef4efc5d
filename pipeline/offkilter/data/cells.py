"""Cells to numbers and labels, however they are spelled."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from offkilter.data.columns import Array
from offkilter.data.layout import Decimal, Warn, listed
from offkilter.errors import InputError

_STATES = {"true": 1.0, "on": 1.0, "yes": 1.0, "false": 0.0, "off": 0.0, "no": 0.0}
_NORMAL = ["normal", "ok", "good", "healthy", "nominal", "none", "n", "f", "nan", "#n/a", "n/a"]
_FAULTY = ["anomaly", "anomalous", "abnormal", "fault", "faulty", "failure", "attack", "y", "t"]
_SPELLING = r"^[-+]?([1-9]\d{{0,2}}(\{group}\d{{3}})+|\d*)(\{mark}\d*)?(e[-+]?\d+)?$"


class _Spellings(NamedTuple):
    """A column as read with each decimal mark. Null where a cell cannot be read that way."""

    point: pl.Series
    comma: pl.Series

    def marks(self) -> set[str]:
        """The decimal marks that some cell proves, by having no other reading."""
        point, comma = self.point.is_not_null(), self.comma.is_not_null()
        proofs = {"point": point & ~comma, "comma": comma & ~point}
        return {mark for mark, cells in proofs.items() if cells.any()}


def as_text(cells: pl.Series) -> pl.Series:
    """Trimmed text, null where a cell is empty."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Duration):
        return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    return cells.cast(pl.String).str.strip_chars().replace("", None)


def read_numbers(columns: Mapping[str, pl.Series], decimal: Decimal | None) -> dict[str, pl.Series]:
    """Each column as floats, null where a cell holds no finite number."""
    numbers, texts = {}, {}
    for name, cells in columns.items():
        if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
            numbers[name] = cells.cast(pl.Float64)
            continue
        texts[name] = cells if cells.dtype == pl.String else as_text(cells)
        numbers[name] = texts[name].cast(pl.Float64, strict=False)

    # Most cells are plain, so only the others pay for the slower readings.
    odd = {name: (numbers[name].is_null() & texts[name].is_not_null()).arg_true() for name in texts}
    rest = {name: _spellings(texts[name].gather(rows)) for name, rows in odd.items() if len(rows)}
    if decimal == "comma" or any(_needs_mark(spellings) for spellings in rest.values()):
        numbers |= _settle_marks(texts, decimal)
    else:
        for name, spellings in rest.items():
            numbers[name] = numbers[name].scatter(odd[name], spellings.point)
    return {name: cells.set(~cells.is_finite(), None) for name, cells in numbers.items()}


def _needs_mark(spellings: _Spellings) -> bool:
    return bool((spellings.comma.is_not_null() & spellings.comma.ne_missing(spellings.point)).any())


def _spellings(cells: pl.Series) -> _Spellings:
    text = cells.str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    text = text.str.replace("\N{MINUS SIGN}", "-").str.replace_all(r"[ '](\d{3})", "$1")
    states = text.replace_strict(_STATES, default=None, return_dtype=pl.Float64)

    def read(mark: str, group: str) -> pl.Series:
        plain = text.str.replace_all(group, "", literal=True).str.replace(mark, ".", literal=True)
        fits = text.str.contains(_SPELLING.format(mark=mark, group=group)).fill_null(False)
        return plain.cast(pl.Float64, strict=False).zip_with(fits, states)

    return _Spellings(read(".", ","), read(",", "."))


def _settle_marks(texts: Mapping[str, pl.Series], decimal: Decimal | None) -> dict[str, pl.Series]:
    """A cell such as 1,234 is read like the rest of its column, or else of its table."""
    columns = {name: _spellings(cells) for name, cells in texts.items()}
    of_table = set[str]().union(*(spellings.marks() for spellings in columns.values()))
    numbers = {}
    for name, spellings in columns.items():
        marks = {decimal} if decimal else spellings.marks() or of_table
        doubtful = texts[name].filter(spellings.point != spellings.comma)
        if len(marks) != 1 and len(doubtful):
            raise InputError(
                f"{doubtful[0]!r} in the column {name!r} may have decimals or thousands: "
                "give --decimal comma or --decimal point"
            )
        first, second = reversed(spellings) if marks == {"comma"} else spellings
        numbers[name] = first.zip_with(first.is_not_null(), second)
    return numbers


def unread(cells: pl.Series, numbers: pl.Series) -> pl.Series:
    """The text of the cells that hold something, but no number."""
    return as_text(cells.filter(numbers.is_null())).drop_nulls()


def read_labels(name: str, cells: pl.Series, warn: Warn) -> Array:
    """True on a fault: a number above 0, a word for one, or the name of one."""
    numbers = read_numbers({name: cells}, None)[name]
    if below := (numbers < 0).sum():
        warn(f"{below} label(s) in {name!r} are below 0, and count as normal")
    faults = (numbers > 0).fill_null(False)
    if not len(unread(cells, numbers)):
        return faults.to_numpy()
    words = as_text(cells).str.to_lowercase()
    worded = (numbers.is_null() & ~words.is_in(_NORMAL)).fill_null(False)
    faults |= worded
    if others := words.filter(worded & ~words.is_in(_FAULTY)).unique(maintain_order=True).to_list():
        if faults.all():
            raise InputError(
                f"the label column {name!r} holds {listed(others, 3)}, and nothing that means "
                f"normal: write 0 for normal and 1 for a fault, or give --ignore {name!r}"
            )
        warn(f"the labels {listed(others)} in {name!r} count as faults")
    return faults.to_numpy()

"""CSV and its kin: which separator, and which line is the header."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from statistics import mode
from typing import IO, NamedTuple

import polars as pl

from offkilter.data.layout import Layout, Warn, fold, listed, usual_for
from offkilter.data.times import SPELLED_TIME
from offkilter.errors import InputError

_SEPARATORS = "\t;|,"  # the comma loses a tie, since it may be a decimal mark
_HEAD_LINES = 100
_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
_TIME = re.compile(SPELLED_TIME)


class _Header(NamedTuple):
    separator: str
    names: list[str]
    start: int  # lines above it
    end: int  # lines up to its end
    values_below: int  # how many cells this separator makes sense of


class _Row(NamedTuple):
    cells: list[str]
    start: int
    end: int
    filled: int
    values: int  # cells that hold a number or a time


def read_delimited(file: IO[str], first_line: str, layout: Layout, warn: Warn) -> pl.DataFrame:
    """Every cell as text. The first row holds the column names, which may repeat."""
    head = [first_line, *islice(file, _HEAD_LINES)]
    header = max(
        (_find_header(head, separator, layout) for separator in _SEPARATORS),
        key=lambda header: (len(header.names) > 1, header.values_below),
    )
    _refuse_data_as_header(header.names, layout)
    if above := [line.strip() for line in head[: header.start] if line.strip()]:
        warn(f"left out {len(above)} line(s) above the header: {listed(above, 2)}")

    # One column more than the header has, to catch rows that are too long.
    schema = {str(index): pl.String for index in range(len(header.names) + 1)}
    blank = header.separator * len(header.names) + "\n"
    try:
        cells = pl.read_csv(
            "".join([blank, *head[header.end :], file.read()]).rstrip("\n").encode(),
            has_header=False,
            separator=header.separator,
            schema=schema,
        )[1:]
    except pl.exceptions.ComputeError as error:
        raise InputError(
            f"a row has a stray quote, or more cells than the header's {len(header.names)}: "
            f'put each cell that holds " or {header.separator!r} in quotes'
        ) from error
    filled = pl.all().str.contains(r"\S").fill_null(False)
    if len(long := cells[:, -1].str.contains(r"\S").arg_true()):
        raise InputError(
            f"line {header.end + long[0] + 1} has more cells than the header's "
            f"{len(header.names)}: put each cell that holds {header.separator!r} in quotes"
        )
    rows = cells.filter(pl.any_horizontal(filled))
    if len(rows) < len(cells):
        warn(f"left out {len(cells) - len(rows)} empty row(s)")
    names = pl.DataFrame([[*header.names, ""]], schema, orient="row")
    return pl.concat([names, rows])[:, :-1]


def _find_header(head: list[str], separator: str, layout: Layout) -> _Header:
    """The row with the most words, of those that name a time or else come before the data."""
    rows = list(_rows(head, separator))
    if not rows:
        return _Header(separator, [], 0, 0, 0)
    width = mode(row.filled for row in reversed(rows))
    wide = [row for row in rows if row.filled > width / 2]
    first_data = next((row.start for row in wide if row.values), len(head))
    named = [row for row in wide if _names_time(row.cells, layout)]
    candidates = named or [row for row in wide if row.start <= first_data]
    header = max(candidates, key=lambda row: row.filled - row.values)
    below = sum(row.values for row in rows if row.start > header.start)
    return _Header(separator, header.cells, header.start, header.end, below)


def _rows(lines: list[str], separator: str) -> Iterator[_Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start = 0
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if filled := sum(map(bool, cells)):
                yield _Row(cells, start, reader.line_num, filled, sum(map(_is_value, cells)))
            start = reader.line_num
    except csv.Error:  # with the wrong separator, a whole line may be one overlong cell
        return


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _TIME.match(cell))


def _names_time(cells: list[str], layout: Layout) -> bool:
    if layout.time_column:
        return fold(layout.time_column) in map(fold, cells)
    return bool(usual_for("time", [cell for cell in cells if not _NUMBER.fullmatch(cell)]))


def _refuse_data_as_header(names: list[str], layout: Layout) -> None:
    if not names:
        raise InputError("the file is empty: export it again")
    filled = [name for name in names if name]
    if _names_time(names, layout) or filled == [str(index) for index in range(len(filled))]:
        return
    if all(map(_is_value, filled)) or any(_is_value(n) and not n.isdigit() for n in filled):
        raise InputError(f"{listed(names, 3)} is data, not a header: add a line of column names")

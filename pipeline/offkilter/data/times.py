"""Cells to times: epoch numbers, and dates however they are spelled."""

import re
from contextlib import suppress
from datetime import date, datetime

import numpy as np
import polars as pl

from offkilter.data.cells import as_text, read_numbers
from offkilter.data.columns import EARLIEST, LATEST, epoch_to_microseconds
from offkilter.data.layout import Layout, Warn
from offkilter.data.zones import local_to_utc
from offkilter.errors import InputError

SPELLED_TIME = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<date>(?:\d{1,4}|[a-z]{3,9})[-/. ]+(?:\d{1,2}|[a-z]{3,9})[-/., ]+\d{1,4}"
    r"|(?:19|20)\d\d[01]\d[0-3]\d)"
    r"(?:[t_, ]+(?P<hour>[01]?\d|2[0-4])[:.](?P<minute>[0-5]\d)"
    r"(?:[:.](?P<second>[0-5]\d|60)(?:[.,:](?P<fraction>\d+))?)?\s*(?P<half>[ap]m)?"
    r" ?(?P<zone>[a-z]{1,5})? ?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?)?$"
)
_ISO = [f"%Y-%m-%d{gap}%H:%M:%S%.f{zone}" for gap in "T " for zone in ("", "%#z")]
_PLAIN_DATES = ["%Y %m %d", "%Y%m%d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y"]
_ORDERED_DATES = {
    "dmy": ["%d %m %Y", "%d %m %y"],
    "mdy": ["%m %d %Y", "%m %d %y"],
    "ymd": ["%y %m %d"],
}
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_SERIAL_1970, _SERIAL_2000, _SERIAL_2100 = 25_569, 36_526, 73_051  # days, as spreadsheets count
_MINUTE, _DAY = 60_000_000, 86_400_000_000


def holds_times(cells: pl.Series) -> bool:
    """Judged by content alone, so it must not take a counter or a version number for a date."""
    if cells.dtype in (pl.Datetime, pl.Date):
        return True
    return _mostly(cells, SPELLED_TIME) and _mostly(cells, r":|\d{4}\D|\D\d{4}|/")


def holds_clocks(cells: pl.Series) -> bool:
    """Times of day, with no date."""
    return cells.dtype == pl.Time or _mostly(cells, r"^\d\d?:\d\d")


def _mostly(cells: pl.Series, pattern: str) -> bool:
    if cells.dtype != pl.String:
        return False
    matches = as_text(cells.head(100)).drop_nulls().str.contains(pattern)
    return bool(matches.sum() > len(matches) / 2)


def read_times(cells: pl.Series, stream: pl.Series, layout: Layout, warn: Warn) -> pl.Series:
    """Microseconds since 1970, null where a cell holds no time.

    Rows with the same `stream` come from one clock.
    """
    clock, offset = _clock_and_offset(cells, layout)
    clock = clock.set(~clock.is_between(EARLIEST, LATEST), None)
    time = clock - offset
    if len(local := (clock.is_not_null() & offset.is_null()).arg_true()):
        time.scatter(local, local_to_utc(clock[local], stream[local], layout.time_zone, warn))

    # A row of units or totals is left out, but a spelling that is not understood is an error.
    unread = as_text(cells.filter(time.is_null())).drop_nulls()
    dated = unread.filter(unread.str.contains(r"\d"))
    if time.is_null().all() or len(dated) > max(1, len(time) / 20):
        if holds_clocks(cells):
            raise InputError("the times have no date: add a date column, or --ignore the times")
        example = (dated if len(dated) else unread).first() or ""
        raise InputError(
            f"cannot read {example!r} as a time: give its pattern, as in --time-format "
            "'%d/%m/%Y %H:%M', or name another column with --time-column"
        )
    return time


def _clock_and_offset(cells: pl.Series, layout: Layout) -> tuple[pl.Series, pl.Series]:
    """What each cell's clock shows, and how far that is ahead of UTC if the cell says."""
    if cells.dtype in (pl.Datetime, pl.Date):
        return _of_datetimes(cells)
    if cells.dtype == pl.Duration:
        return _in_utc(cells.dt.total_microseconds())
    if layout.time_format not in (None, "epoch", "excel"):
        try:
            return _of_datetimes(_parse(as_text(cells), layout.time_format))
        except pl.exceptions.PolarsError as error:
            reason = str(error).splitlines()[0]
            raise InputError(f"--time-format {layout.time_format!r}: {reason}") from error
    if cells.dtype.is_numeric():
        return _of_numbers(cells, layout)
    text = as_text(cells)
    for pattern in _ISO:
        if text.head(1).str.contains(r"^\d{4}").all() and _parse(text.head(1), pattern).count():
            parsed = _parse(text, pattern)
            if parsed.count() == text.count():
                return _of_datetimes(parsed)
    if _mostly(text.drop_nulls(), r"^[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?$"):
        return _of_numbers(text, layout)
    return _of_spellings(text, layout)


def _parse(text: pl.Series, pattern: str | None) -> pl.Series:
    return text.str.to_datetime(pattern, time_unit="us", strict=False)


def _in_utc(clock: pl.Series) -> tuple[pl.Series, pl.Series]:
    return clock, pl.zeros(len(clock), pl.Int64, eager=True)


def _of_datetimes(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    clock = cells.dt.epoch("us")
    zoned = getattr(cells.dtype, "time_zone", None)
    return _in_utc(clock) if zoned else (clock, clock.clear(len(clock)))


def _of_numbers(cells: pl.Series, layout: Layout) -> tuple[pl.Series, pl.Series]:
    numbers = read_numbers({"time": cells}, layout.decimal)["time"]
    if layout.time_format == "excel":
        milliseconds = ((numbers - _SERIAL_1970) * (_DAY / 1000)).round()
        return _of_datetimes((milliseconds * 1000).cast(pl.Int64, strict=False).cast(pl.Datetime))
    if layout.time_format is None and numbers.count():
        whole = (numbers == numbers.round()).all()
        if not whole and numbers.is_between(_SERIAL_2000, _SERIAL_2100).all():
            raise InputError(
                f"the time {numbers.drop_nulls()[0]} may count a spreadsheet's days, or seconds: "
                "give --time-format excel or --time-format epoch"
            )
        for digits, pattern in _COMPACT.items():
            if whole and (numbers / 10.0 ** (digits - 4)).is_between(1990, 2100).all():
                parsed = _parse(numbers.cast(pl.Int64).cast(pl.String), pattern)
                if parsed.count() == numbers.count():
                    return _of_datetimes(parsed)
    microseconds = epoch_to_microseconds(np.asarray(numbers.to_numpy()))
    return _in_utc(pl.Series(microseconds).cast(pl.Int64, strict=False))


def _of_spellings(text: pl.Series, layout: Layout) -> tuple[pl.Series, pl.Series]:
    parts = text.str.extract_groups(SPELLED_TIME).struct.unnest()
    zone = parts["zone"].str.to_uppercase()
    in_utc = zone.is_in(["Z", "UTC", "GMT"]).fill_null(False) | parts["sign"].is_not_null()
    if len(named := text.filter(zone.is_not_null() & ~in_utc)) and not layout.time_zone:
        raise InputError(
            f"the zone of {named[0]!r} is an abbreviation, and several zones may share it: "
            "name the zone, as in --time-zone Europe/Berlin"
        )

    def number(part: str) -> pl.Expr:
        return pl.col(part).cast(pl.Int64, strict=False).fill_null(0)

    dates = _read_dates(parts["date"].drop_nulls().unique(maintain_order=True).to_list(), layout)
    day = pl.col("date").replace_strict(dates, default=None, return_dtype=pl.Date).dt.epoch("us")
    afternoon = (pl.col("half").str.to_lowercase() == "pm").cast(pl.Int64)
    hour = (number("hour") % 12 + 12 * afternoon).fill_null(number("hour"))
    fraction = pl.col("fraction").str.head(6).str.pad_end(6, "0").cast(pl.Int64, strict=False)
    seconds = number("second") * 1_000_000 + fraction.fill_null(0)
    ahead = (number("hours") * 60 + number("minutes")) * _MINUTE
    clock, offset = parts.select(
        clock=day + (hour * 60 + number("minute")) * _MINUTE + seconds,
        offset=pl.when(pl.col("sign") == "-").then(-ahead).when(in_utc).then(ahead),
    )
    return clock, offset


def _read_dates(spelled: list[str], layout: Layout) -> dict[str, date]:
    """The day and month are in the one order that fits the most dates."""
    dotted = all(re.fullmatch(r"\d+\. ?\d+\. ?\d+", text) for text in spelled)
    orders = [layout.date_order] if layout.date_order else ["dmy"] if dotted else ["dmy", "mdy"]
    readings = [
        {text: day for text in spelled if (day := _read_date(text, _ORDERED_DATES[order]))}
        for order in orders
    ]
    best = max(readings, key=len)
    for other in readings:
        if len(other) == len(best) and other != best:
            text = next(text for text in best if best[text] != other.get(text))
            raise InputError(
                f"the date {text!r} may have the day or the month first: "
                "give --date-order dmy or --date-order mdy"
            )
    return best


def _read_date(text: str, ordered: list[str]) -> date | None:
    words = " ".join(word[:3] if word.isalpha() else word for word in re.split(r"[-/., ]+", text))
    for pattern in (*_PLAIN_DATES, *ordered):
        with suppress(ValueError):
            return datetime.strptime(words, pattern).date()
    return None

"""Local clock times to UTC, through the hour that repeats when summer time ends."""

import numpy as np
import polars as pl

from offkilter.data.columns import Array
from offkilter.data.layout import Warn
from offkilter.errors import InputError

_SUNDAY = 7


def local_to_utc(clock: pl.Series, stream: pl.Series, zone: str | None, warn: Warn) -> pl.Series:
    """Both in microseconds. Rows with the same `stream` come from one clock, in file order."""
    rows = pl.DataFrame({"clock": clock.cast(pl.Datetime("us")), "stream": stream})
    if zone is None:
        _refuse_repeated_hour(rows)
        return clock
    try:
        early, late = (
            rows["clock"].dt.replace_time_zone(zone, ambiguous=which, non_existent="null")
            for which in ("earliest", "latest")
        )
    except pl.exceptions.PolarsError as error:
        raise InputError(f"--time-zone {zone!r} is not a name such as Europe/Berlin") from error
    if len(skipped := rows["clock"].filter(early.is_null())):
        raise InputError(f"clocks in {zone} skipped {skipped[0]}: give another --time-zone")

    second = np.zeros(len(rows), bool)
    rows = rows.with_row_index().with_columns(repeated=early != late)
    repeated = _oldest_first(rows).filter("repeated") if rows["repeated"].any() else rows.clear()
    for _, hour in repeated.group_by("stream", pl.col("clock").dt.date().alias("day")):
        second[hour["index"].to_numpy()] = _second_pass(hour["clock"], zone)
    if len(repeated) and not second.any():
        warn(f"{repeated['clock'][0]} came twice in {zone}, and is read as the first of the two")
    return late.zip_with(pl.Series(second), early).dt.epoch("us")


def _oldest_first(rows: pl.DataFrame) -> pl.DataFrame:
    """Turns round the streams that were written newest first."""
    trend = pl.col("clock").dt.epoch("us").diff().sign().sum().over("stream")
    place = pl.int_range(pl.len())
    return rows.sort(pl.when(trend < -1).then(-place).otherwise(place))


def _second_pass(clock: pl.Series, zone: str) -> Array:
    """Which of a stream's rows in the repeated hour were written after the clock went back."""
    steps = np.diff(clock.dt.epoch("us").to_numpy())
    back = steps < 0 if (steps < 0).any() else steps == 0
    if back.sum() > 1:
        raise InputError(
            f"{clock[0]} came twice in {zone}, and the order of the rows does not tell which "
            "is which: export the times with offsets, or give --time-zone UTC to take them as "
            "they are"
        )
    return np.concatenate([[0], back.cumsum()]) > 0


def _refuse_repeated_hour(rows: pl.DataFrame) -> None:
    """Read as UTC, the two passes through the hour would be shuffled together."""
    clock = pl.col("clock")
    night = (clock.dt.weekday() == _SUNDAY) & (clock.dt.hour() < 4)
    rows = _oldest_first(rows.filter(night & clock.dt.month().is_in([4, 10, 11])))
    before = clock.shift().over("stream")
    same_hour = clock.dt.truncate("1h") == before.dt.truncate("1h")
    once = (clock < clock.shift()).sum().over("stream", clock.dt.date()) == 1
    back = rows.filter(once & same_hour & (before - clock >= pl.duration(minutes=30)))
    if len(back):
        raise InputError(
            f"the clock goes back to {back['clock'][0]}, as when summer time ends: name its "
            "zone, as in --time-zone Europe/Berlin"
        )

"""What some readings hold: their assets and sensors, with rates, gaps and constant values."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from offkilter.data.columns import Array, Readings
from offkilter.data.samples import Samples

GAP_STEPS = 5  # a silence of more than this many of an asset's usual steps is a gap

_VALUES_AT_ONCE = 4_000_000


class Survey(NamedTuple):
    """Times are in microseconds."""

    assets: pl.DataFrame  # name, step, sensors, times, first, last, gaps, longest, longest_from
    sensors: pl.DataFrame  # name, assets, values, bad, low, high, step, constant_in


def survey_readings(readings: Readings) -> Survey:
    """A few sensors at a time, so that a large file is not held twice."""
    if readings.ages is not None:
        return survey_samples(Samples.as_sent(readings)[0])
    sent = np.logical_not(np.isnan(readings.values).all(axis=1))
    order, times = _in_order(readings.asset, readings.time, sent)
    at_once = max(1, _VALUES_AT_ONCE // max(1, len(readings)))
    places = np.arange(len(readings.sensors))
    series = [
        _series(
            np.repeat(block, len(order)),
            np.tile(times["asset"].to_numpy(), len(block)),
            np.tile(times["time"].to_numpy(), len(block)),
            readings.values[:, block[0] : block[-1] + 1][order].T.ravel(),
        )
        for block in np.split(places, places[at_once::at_once])
    ]
    return _survey(readings.assets, readings.sensors, times, series)


def survey_samples(samples: Samples) -> Survey:
    widths = np.diff(samples.edges)
    asset, time = np.repeat(samples.asset, widths), np.repeat(samples.time, widths)
    order = np.lexsort((time, asset, samples.sensor))
    series = _series(samples.sensor[order], asset[order], time[order], samples.value[order])
    sent = np.logical_or.reduceat(~np.isnan(samples.value), samples.edges[:-1])
    _, times = _in_order(samples.asset, samples.time, sent)
    return _survey(samples.assets, samples.sensors, times, [series])


def _in_order(asset: Array, time: Array, sent: Array) -> tuple[Array, pl.DataFrame]:
    times = pl.DataFrame({"asset": asset, "time": time, "sent": sent})
    times = times.with_row_index().sort("asset", "time")
    return times["index"].to_numpy(), times.drop("index")


def _step(*keys: str) -> pl.Expr:
    """The time since the row before, where that is of the same keys and earlier."""
    same = [pl.col(key) == pl.col(key).shift() for key in keys]
    return pl.when(*same, pl.col("time").diff() > 0).then(pl.col("time").diff())


def _series(sensor: Array, asset: Array, time: Array, value: Array) -> pl.DataFrame:
    """A row for each sensor of each asset. The values are sorted by sensor, asset and time."""
    sent = pl.DataFrame({"sensor": sensor, "asset": asset, "time": time, "value": value})
    return (
        sent.filter(pl.col("value").is_not_nan())
        .with_columns(
            step=_step("sensor", "asset"), good=pl.when(pl.col("value").is_finite()).then("value")
        )
        .group_by("sensor", "asset")
        .agg(
            values=pl.len().cast(pl.Int64),
            bad=pl.col("good").null_count().cast(pl.Int64),
            low=pl.col("good").min(),
            high=pl.col("good").max(),
            step=pl.col("step").median(),
        )
    )


def _survey(
    assets: Sequence[str],
    sensors: Sequence[str],
    times: pl.DataFrame,
    parts: Iterable[pl.DataFrame],
) -> Survey:
    series = pl.concat(parts)
    constant = (pl.col("low") == pl.col("high")) & (pl.col("values") - pl.col("bad") > 1)
    by_sensor = series.group_by("sensor").agg(
        pl.sum("values", "bad"),
        pl.min("low"),
        pl.max("high"),
        pl.median("step"),
        assets=pl.len(),
        constant_in=constant.sum(),
    )
    # Tags may come a moment apart, so an asset's step is that of its fastest sensor.
    paces = series.group_by("asset").agg(pl.min("step"), sensors=pl.len())
    silence = pl.col("silence")
    at_an_end = pl.col("asset").is_first_distinct() | pl.col("asset").is_last_distinct()
    by_asset = (
        times.filter(pl.col("sent") | at_an_end)  # empty rows are part of a gap
        .with_columns(silence=_step("asset"))
        .join(paces, "asset", how="left", maintain_order="left")
        .group_by("asset")
        .agg(
            pl.first("step", "sensors"),
            times=pl.col("time").filter("sent").n_unique(),
            first=pl.min("time"),
            last=pl.max("time"),
            gaps=(silence > GAP_STEPS * pl.col("step")).sum(),
            longest=silence.max(),
            longest_from=(pl.col("time") - silence).filter(silence == silence.max()).min(),
        )
    )
    counts = pl.col("assets", "values", "bad", "constant_in").fill_null(0)
    return Survey(
        _named(assets, by_asset, "asset").with_columns(pl.col("sensors").fill_null(0)),
        _named(sensors, by_sensor, "sensor").with_columns(counts),
    )


def _named(names: Sequence[str], table: pl.DataFrame, key: str) -> pl.DataFrame:
    places = pl.DataFrame({"name": pl.Series(names, dtype=pl.String), key: np.arange(len(names))})
    return places.join(table, key, how="left").drop(key)

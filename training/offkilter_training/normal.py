"""Measures the frozen normal that the engine's guard holds each asset to."""

import logging
from dataclasses import dataclass

import numpy as np
import polars as pl

from offkilter.data.columns import Array
from offkilter.engine.adapt.guard import trend_share
from offkilter.engine.artifact import BaselineStats
from offkilter.engine.score.imputation import MAX_SCALED
from offkilter.engine.score.scoring import FAST_RATE
from offkilter.errors import InputError
from offkilter_training.gridding import Gridded
from offkilter_training.history import Split

log = logging.getLogger(__name__)

CONSTANT_SCALE = 0.01  # a sensor that never moved is measured in hundredths of its value
MIN_NOISE = 0.05
GLITCH_RANGES = 200  # a value this many usual ranges from the median is a glitch, not history
TREND_BLOCK = 32
WANDER_ROOM = 16  # a sensor that wandered all through a short history will wander further


@dataclass(frozen=True)
class Scaled:
    """Training rows as the engine would prepare them."""

    centre: Array
    scale: Array
    constant: Array  # [sensors] never moved within an asset
    asset_means: Array  # [assets, sensors]
    drift: Array  # [rows, sensors] the level less the asset's mean
    rows: Array  # [rows, sensors] less the level


def scale_and_detrend(split: Split, trend_rate: float) -> Scaled:
    values = _without_glitches(split)
    normal = np.where(split.normal[:, None], values, np.nan)
    asset_means = _per_asset(normal, split).mean().drop("asset").to_numpy()
    centre = np.nanmean(asset_means, axis=0)
    asset_means = np.where(np.isnan(asset_means), centre, asset_means)
    own_mean = asset_means[split.readings.asset]
    spread = np.sqrt(np.nanmean((normal - own_mean) ** 2, axis=0))
    constant = spread <= 1e-12 * np.abs(centre)
    for sensor in np.flatnonzero(constant).tolist():
        name = split.readings.sensors[sensor]
        log.warning("sensor %r is constant: any real change in it will raise an incident", name)
    scale = np.where(constant, CONSTANT_SCALE * np.where(centre, np.abs(centre), 1), spread)

    rows = np.clip((values - own_mean) / scale, -MAX_SCALED, MAX_SCALED)
    drift = np.zeros_like(rows)
    for span in split.spans:
        known = pl.DataFrame(rows[span], orient="row").fill_nan(None)
        rows[span] = known.fill_null(strategy="forward").fill_null(0)
        if trend_rate:
            drift[span] = _trend(rows[span], split.normal[span], trend_rate)
    return Scaled(centre, scale, constant, (asset_means - centre) / scale, drift, rows - drift)


def baseline_stats(
    split: Split, scaled: Scaled, gridded: Gridded, warm_up: int, weights: Array, memory: Array
) -> BaselineStats:
    rows, drift = scaled.rows[split.normal], scaled.drift[split.normal]
    noise = np.where(scaled.constant, 1, np.maximum(rows.std(axis=0), MIN_NOISE))
    start_gain, start_limit = _start_rule(scaled.asset_means, rows, drift, warm_up)
    scaled_arrays = {
        "asset_means": scaled.asset_means,
        "noise": noise,
        "jump_limit": _jump_limit(rows, noise, flip=on_or_off(split) / scaled.scale),
        "drift_limit": _drift_limit(drift, noise),
        "relations": _relations(rows, drift, scaled.constant),
        "start_gain": start_gain,
        "start_limit": start_limit,
        "missing_inflation": np.ones_like(noise),  # until calibrated
        "weights": weights,
        "memory": memory,
    }
    return BaselineStats(
        centre=scaled.centre,
        scale=scaled.scale,
        hold_rows=gridded.hold_rows,
        stuck_rows=gridded.stuck_rows,
        **{name: np.array(array, np.float32, order="C") for name, array in scaled_arrays.items()},
    )


def on_or_off(split: Split) -> Array:
    """Which sensors were only ever 0 or 1."""
    values = split.readings.values[split.normal]
    return np.asarray((np.isin(values, (0, 1)) | np.isnan(values)).all(axis=0))


def slow_variance(rows: Array) -> Array:
    """Each sensor's variance between eighths of the history: change too slow to have repeated."""
    return np.asarray(np.var([part.mean(axis=0) for part in np.array_split(rows, 8)], axis=0))


def _per_asset(values: Array, split: Split) -> pl.dataframe.group_by.GroupBy:
    table = pl.DataFrame(values, orient="row").fill_nan(None)
    return table.with_columns(asset=split.readings.asset).group_by("asset", maintain_order=True)


def _without_glitches(split: Split) -> Array:
    """The values, with NaN for the few absurd ones that would flatten a sensor's scale."""
    values = np.where(np.isfinite(split.readings.values), split.readings.values, np.nan)
    names = split.readings.sensors
    if empty := [
        names[s] for s in np.flatnonzero(np.isnan(values[split.normal]).all(axis=0)).tolist()
    ]:
        raise InputError(f"no normal row has a value for {empty}: leave them out with --ignore")
    low, middle, high = np.nanquantile(values[split.normal], [0.005, 0.5, 0.995], axis=0)
    reach = GLITCH_RANGES * np.where(high > low, high - low, MAX_SCALED * (np.abs(middle) + 1))
    glitch = (np.abs(values - middle) > reach) & split.normal[:, None]
    for sensor in np.flatnonzero(glitch.any(axis=0)).tolist():
        count = glitch[:, sensor].sum()
        log.warning("sensor %r: %d wild value(s) not learned as normal", names[sensor], count)
    return np.where(glitch, np.nan, values)


def _trend(rows: Array, normal: Array, rate: float) -> Array:
    """The level at each row, for an asset that has been followed since before its first."""
    level = np.zeros(rows.shape[1])
    if len(opening := rows[normal][: round(1 / rate)]):
        level = opening.mean(axis=0)
    levels = np.empty_like(rows)
    for start in range(0, len(rows), TREND_BLOCK):
        block = slice(start, start + TREND_BLOCK)
        levels[block] = level
        if len(learned := rows[block][normal[block]]):
            level = level + trend_share(rate, len(learned)) * (learned.mean(axis=0) - level)
    return levels


def _jump_limit(rows: Array, noise: Array, flip: Array) -> Array:
    """Well past every short-run mean in training. An on/off sensor must stay flipped a while."""
    recent = pl.DataFrame(rows, orient="row").select(pl.all().ewm_mean(alpha=FAST_RATE))
    furthest = np.abs(recent.to_numpy()[4:]).max(axis=0)
    wander = WANDER_ROOM * slow_variance(rows) / noise
    return np.asarray(np.maximum(1.5 * furthest + noise + wander, 0.9 * flip))


def _drift_limit(drift: Array, noise: Array) -> Array:
    """Room for the whole range of drift in training once more on either side, and for noise."""
    limit: Array = 3 * np.abs(drift).max(axis=0) + 1.5 * noise
    return limit


def _relations(rows: Array, drift: Array, constant: Array) -> Array:
    """Maps a drift to each sensor's part that the others do not explain, in drift limits.

    Sensors that move together can each stay within their range while their relation breaks.
    """
    count, sensors = rows.shape
    covariance = np.atleast_2d(np.cov(rows + drift, rowvar=False)) + np.diag(constant)
    precision = np.linalg.inv(covariance + (MIN_NOISE**2 + sensors / count) * np.eye(sensors))
    unexplained = precision / np.diag(precision)[:, None]
    noise = 1 / np.sqrt(np.diag(precision))
    relations: Array = unexplained / _drift_limit(drift @ unexplained.T, noise)[:, None]
    return relations


def _start_rule(asset_means: Array, rows: Array, drift: Array, warm_up: int) -> tuple[Array, Array]:
    """How much of a warm-up's mean is drift, and how much an unknown asset's own normal.

    Each takes its share of the variance, up to what training has shown.
    """
    length = max(warm_up, 1)
    means = rows[: len(rows) // length * length].reshape(-1, length, rows.shape[1]).mean(axis=1)
    chance, wander = means.var(axis=0) + 1e-6, drift.var(axis=0)
    between = asset_means.var(axis=0, ddof=1) if len(asset_means) > 1 else np.zeros_like(wander)
    gain = np.stack([wander / (wander + chance), between / (between + wander + chance)])
    return gain, np.stack([1.5 * np.abs(drift).max(axis=0), 4 * np.sqrt(between)])

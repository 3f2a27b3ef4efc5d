"""A backtest's scores as a file."""

import logging
from pathlib import Path

import polars as pl

log = logging.getLogger(__name__)


def write_scores(scores: pl.DataFrame, path: Path) -> None:
    """As CSV if the name ends in .csv, otherwise as Parquet."""
    with path.open("wb") as file:
        if path.suffix.lower() == ".csv":
            _without_formulas(scores).write_csv(file, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ")
        else:
            scores.write_parquet(file)


def _without_formulas(scores: pl.DataFrame) -> pl.DataFrame:
    """A spreadsheet would run an asset name such as =cmd(), unless an apostrophe leads it."""
    asset = scores["asset"]
    formula = asset.str.contains(r"^[-+=@]") & ~asset.str.contains(r"^[-+][\d.]+$")
    if not formula.any():
        return scores
    log.warning(
        "asset names such as %r look like spreadsheet formulas, so an apostrophe leads them in "
        "the CSV: write .parquet to keep them as they are",
        asset.filter(formula)[0],
    )
    return scores.with_columns(asset=("'" + asset).zip_with(formula, asset))

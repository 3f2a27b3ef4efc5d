"""Runs a paper's method through the engine with the engine's own safeguards out of the way."""

import dataclasses

import numpy as np
import polars as pl

from offkilter.data.frames import Layout, read_frame
from offkilter.engine.align.timing import Timing
from offkilter.engine.artifact import ModelArtifact
from offkilter.model.backtest import run_backtest

_NEVER = 1e30
_NEVER_ROWS = 2**30


def unguarded_scores(
    trained: ModelArtifact, frame: pl.DataFrame, threshold: float = _NEVER
) -> np.ndarray:
    """The detector's raw scores, 0 during the warm-up. Rows above `threshold` are not learned.

    No level jump raises a score, the level starts at the training mean, and no incident opens,
    since an open one would hold up adaptation.
    """
    stats = trained.stats
    unguarded = dataclasses.replace(
        trained,
        alerts=trained.alerts._replace(threshold=threshold, open_rows=_NEVER_ROWS),
        timing=Timing(),
        stats=stats._replace(
            stuck_rows=np.full_like(stats.stuck_rows, _NEVER_ROWS),
            jump_limit=np.full_like(stats.jump_limit, _NEVER),
            drift_limit=np.full_like(stats.drift_limit, _NEVER),
            relations=np.zeros_like(stats.relations),
            start_gain=np.zeros_like(stats.start_gain),
        ),
    )
    backtest = run_backtest(unguarded, read_frame(frame, Layout(), trained.sensors))
    return (backtest.scores["score"].fill_null(0) * threshold).to_numpy()

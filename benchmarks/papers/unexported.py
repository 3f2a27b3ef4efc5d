"""Fits a detector as `train` does but stops before the export, for runs that need many fits."""

from collections.abc import Callable
from typing import Any

import polars as pl
import torch
from torch import Tensor

from offkilter.data.frames import Layout, read_frame
from offkilter_training.detector import Detector
from offkilter_training.history import History, Split
from offkilter_training.normal import scale_and_detrend


def fit_unexported(
    detector: Detector[Any], frame: pl.DataFrame
) -> Callable[[pl.DataFrame], Tensor]:
    """Fit with no detrending. Returns what scales a frame into the detector's rows."""
    split = Split.of(read_frame(frame, Layout(), detector.sensors))
    scaled = scale_and_detrend(split, 0.0)
    detector.fit(History(split, torch.tensor(scaled.rows, dtype=torch.float32)))
    detector.eval()

    def scale(frame: pl.DataFrame) -> Tensor:
        values = frame.select(detector.sensors).to_numpy()
        return torch.tensor((values - scaled.centre) / scaled.scale, dtype=torch.float32)

    return scale

"""Detectors as torch modules, for tests that need neither the export nor the engine."""

import torch

from offkilter.data.frames import Layout, read_frame
from offkilter_training.history import History, Split
from offkilter_training.normal import scale_and_detrend
from offkilter_training.training import build_detector


def fitted(name, frame, **settings):
    torch.manual_seed(0)
    split = Split.of(read_frame(frame, Layout()))
    detector = build_detector(name, split.readings.sensors, settings)
    detector.fit(History(split, torch.tensor(scale_and_detrend(split, 0).rows).float()))
    return detector.eval()


def verdict_on(detector, rows):
    """The verdict on one asset's scaled `rows` [rows, sensors]."""
    return detector(rows[None], detector.first_weights()[None], detector.first_memory()[None])

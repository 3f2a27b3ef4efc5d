"""Trains Offkilter's detectors with PyTorch and exports them to ONNX."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from offkilter.model.model import Model

__all__ = ["train"]


def train(
    frame: Any,
    detector: str = "auto",
    *,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    **layout: Any,
) -> "Model":
    """Fit a detector on a pandas or polars frame of history.

    `settings` are those of `offkilter train --set`. `layout` takes its options about columns,
    such as `time_column` and `ignore`.
    """
    # Imported here because the command line loads this package without torch.
    from offkilter.data.frames import Layout, read_frame
    from offkilter.model.model import Model
    from offkilter_training.extra import require_train_extra

    require_train_extra()
    from offkilter_training.training import train_detector

    return Model(train_detector(read_frame(frame, Layout(**layout)), detector, seed, settings))

"""Anomaly detection for sensor streams on Kafka."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from offkilter.errors import InputError

if TYPE_CHECKING:
    from offkilter.model.model import Model

__all__ = ["InputError", "load"]


def load(path: str | PathLike[str]) -> "Model":
    """Open a model folder."""
    # Imported here so that commands which need no model start quickly.
    from offkilter.model.folder import read_folder
    from offkilter.model.model import Model

    return Model(read_folder(Path(path)))

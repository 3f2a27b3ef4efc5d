"""The model as Python users hold it."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from offkilter.data.frames import Layout, read_frame
from offkilter.engine.artifact import ModelArtifact
from offkilter.model.backtest import Backtest, run_backtest
from offkilter.model.folder import write_folder


@dataclass(frozen=True, repr=False)
class Model:
    trained: ModelArtifact

    def __repr__(self) -> str:
        trained = self.trained
        return f"<Model {trained.detector} {trained.version}, {len(trained.sensors)} sensors>"

    def backtest(self, frame: Any, *, adapt: bool = True, **layout: Any) -> Backtest:
        """Score a pandas or polars frame as the worker would have.

        `layout` takes the command's options about columns, such as `time_column`.
        """
        readings = read_frame(frame, Layout(**layout), self.trained.sensors)
        return run_backtest(self.trained, readings, adapt=adapt)

    def save(self, path: str | PathLike[str]) -> None:
        write_folder(self.trained, Path(path))

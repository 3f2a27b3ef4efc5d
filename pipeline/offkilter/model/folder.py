"""The model folder on disk. `model.format` says what its files hold."""

import os
import tempfile
from pathlib import Path

from offkilter.engine.artifact import ModelArtifact
from offkilter.errors import InputError
from offkilter.model.format import ARRAYS, MANIFEST, from_files


def check_destination(folder: Path) -> None:
    """Saving replaces a folder, so refuse one that holds anything but a model."""
    if not folder.exists():
        return
    own = {MANIFEST, ARRAYS, "score.onnx", "learn.onnx"}
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else {folder.name}
    if folder.is_file() or names - own or (names and ARRAYS not in names):
        raise InputError(f"{folder} exists and holds more than a model: choose another path")


def write_folder(trained: ModelArtifact, folder: Path) -> None:
    """Write the model. A reader never finds part of one, nor a mixture of two."""
    folder = folder.resolve()
    check_destination(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}-") as scratch:
        new = Path(scratch, "new")
        new.mkdir()
        for name, content in trained.files.items():
            with (new / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        if folder.exists():
            folder.rename(Path(scratch, "old"))
        new.rename(folder)


def read_folder(folder: Path) -> ModelArtifact:
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not a model folder: make one with `offkilter train`")
    return from_files(lambda name: (folder / name).read_bytes(), str(folder))

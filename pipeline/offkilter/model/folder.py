"""The model folder: ONNX graphs, plain arrays and a JSON manifest. Nothing in it is pickled."""

import dataclasses
import hashlib
import io
import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from offkilter.engine.timing import Timing
from offkilter.engine.trained import Normal, Rules, Trained
from offkilter.errors import InputError

FORMAT = 1
_MANIFEST, _ARRAYS = "manifest.json", "normal.npz"


def versioned(trained: Trained) -> Trained:
    """The model with its version, which is a hash of all that its folder holds."""
    manifest, _ = _serialize(trained)
    return dataclasses.replace(trained, version=manifest["version"])


def check_destination(folder: Path) -> None:
    """Saving replaces a folder, so refuse one that holds anything but a model."""
    if not folder.exists():
        return
    own = {_MANIFEST, _ARRAYS, "score.onnx", "learn.onnx"}
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else {folder.name}
    if folder.is_file() or names - own or (names and _ARRAYS not in names):
        raise InputError(f"{folder} exists and holds more than a model: choose another path")


def write_folder(trained: Trained, folder: Path) -> None:
    """Write the model. A reader never finds part of one, nor a mixture of two."""
    folder = folder.resolve()
    check_destination(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}-") as scratch:
        new = Path(scratch, "new")
        new.mkdir()
        for name, content in to_files(trained).items():
            with (new / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        if folder.exists():
            folder.rename(Path(scratch, "old"))
        new.rename(folder)


def read_folder(folder: Path) -> Trained:
    if not (folder / _MANIFEST).is_file():
        raise InputError(f"{folder} is not a model folder: make one with `offkilter train`")
    return from_files(lambda name: (folder / name).read_bytes(), str(folder))


def to_files(trained: Trained) -> dict[str, bytes]:
    manifest, files = _serialize(trained)
    return files | {_MANIFEST: json.dumps(manifest, indent=2).encode() + b"\n"}


def from_files(read: Callable[[str], bytes], folder: str) -> Trained:
    try:
        manifest = json.loads(read(_MANIFEST))
        if manifest["format"] > FORMAT:
            raise InputError(
                f"the model in {folder} has format {manifest['format']}, and this Offkilter "
                f"reads up to {FORMAT}: upgrade Offkilter"
            )
        if manifest["version"] != _version(manifest):
            raise ValueError(f"{_MANIFEST} has been changed")
        files = {name: read(name) for name in manifest["sha256"]}
        for name, content in files.items():
            if hashlib.sha256(content).hexdigest() != manifest["sha256"][name]:
                raise ValueError(f"{name} does not match its hash")
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, FileNotFoundError) as error:
        raise InputError(
            f"the model in {folder} is damaged ({error}): copy it again, or retrain"
        ) from error
    return Trained(
        detector=manifest["detector"],
        sensors=manifest["sensors"],
        assets=manifest["assets"],
        rules=Rules(**manifest["rules"]),
        timing=Timing(**manifest["timing"]),
        normal=Normal(**np.load(io.BytesIO(files.pop(_ARRAYS)), allow_pickle=False)),
        graphs={name.removesuffix(".onnx"): graph for name, graph in files.items()},
        training=manifest["training"],
        version=manifest["version"],
    )


def _serialize(trained: Trained) -> tuple[dict[str, Any], dict[str, bytes]]:
    arrays = io.BytesIO()
    np.savez(arrays, allow_pickle=False, **trained.normal._asdict())
    files = {f"{name}.onnx": graph for name, graph in trained.graphs.items()}
    files[_ARRAYS] = arrays.getvalue()
    manifest = {
        "format": FORMAT,
        "detector": trained.detector,
        "sensors": trained.sensors,
        "assets": trained.assets,
        "rules": trained.rules._asdict(),
        "timing": trained.timing._asdict(),
        "training": trained.training,
        "sha256": {name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
    }
    return {"version": _version(manifest), **manifest}, files


def _version(manifest: dict[str, Any]) -> str:
    content = {key: value for key, value in manifest.items() if key != "version"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]

"""A model as files: ONNX graphs, plain arrays and a JSON manifest. Nothing is pickled.

Values are stored under names of their own, so the code's names can change freely. A change to what
is stored needs a new `FORMAT`, and a migration from the one before.
"""

import dataclasses
import hashlib
import io
import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from offkilter.engine.align.timing import Timing
from offkilter.engine.artifact import (
    AdaptationPolicy,
    AlertPolicy,
    BaselineStats,
    ModelArtifact,
    WindowSize,
)
from offkilter.errors import InputError

FORMAT = 1
MANIFEST, ARRAYS = "manifest.json", "normal.npz"

# The stored name of each field whose name in the code differs.
_STORED_NAMES = {
    "recovered_score": "calm_score",
    "asset_means": "homes",
    "jump_limit": "step_limit",
    "missing_inflation": "leeway",
}

Group = TypeVar("Group", bound=NamedTuple)


def versioned(trained: ModelArtifact) -> ModelArtifact:
    """Return the model with its files, and with its version, which is a hash of them."""
    arrays = io.BytesIO()
    np.savez(arrays, allow_pickle=False, **_stored(trained.stats))
    files = {f"{name}.onnx": graph for name, graph in trained.graphs.items()}
    files[ARRAYS] = arrays.getvalue()
    manifest = {
        "format": FORMAT,
        "detector": trained.detector,
        "sensors": trained.sensors,
        "assets": trained.assets,
        "rules": _stored(trained.window) | _stored(trained.alerts) | _stored(trained.adaptation),
        "timing": _stored(trained.timing),
        "training": trained.training,
        "sha256": {name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
    }
    version = _version(manifest)
    files[MANIFEST] = json.dumps({"version": version, **manifest}, indent=2).encode() + b"\n"
    return dataclasses.replace(trained, version=version, files=files)


def from_files(read: Callable[[str], bytes], source: str) -> ModelArtifact:
    """Read a model of any released format. `source` names it in errors."""
    try:
        manifest, files = _checked_files(read, source)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, FileNotFoundError) as error:
        raise InputError(
            f"the model in {source} is damaged ({error}): copy it again, or retrain"
        ) from error
    arrays = dict(np.load(io.BytesIO(files[ARRAYS]), allow_pickle=False))
    return ModelArtifact(
        detector=manifest["detector"],
        sensors=manifest["sensors"],
        assets=manifest["assets"],
        timing=_read(Timing, manifest["timing"]),
        window=_read(WindowSize, manifest["rules"]),
        alerts=_read(AlertPolicy, manifest["rules"]),
        adaptation=_read(AdaptationPolicy, manifest["rules"]),
        stats=_read(BaselineStats, arrays),
        graphs={n.removesuffix(".onnx"): f for n, f in files.items() if n.endswith(".onnx")},
        training=manifest["training"],
        version=manifest["version"],
        files=files,
    )


def _checked_files(
    read: Callable[[str], bytes], source: str
) -> tuple[dict[str, Any], dict[str, bytes]]:
    manifest = json.loads(text := read(MANIFEST))
    if manifest["format"] > FORMAT:
        raise InputError(
            f"the model in {source} has format {manifest['format']}, and this Offkilter "
            f"reads up to {FORMAT}: upgrade Offkilter"
        )
    if manifest["version"] != _version(manifest):
        raise ValueError(f"{MANIFEST} has been changed")
    files = {name: read(name) for name in manifest["sha256"]}
    for name, content in files.items():
        if hashlib.sha256(content).hexdigest() != manifest["sha256"][name]:
            raise ValueError(f"{name} does not match its hash")
    return manifest, files | {MANIFEST: text}


def _stored(group: NamedTuple) -> dict[str, Any]:
    return {_STORED_NAMES.get(name, name): value for name, value in group._asdict().items()}


def _read(kind: type[Group], stored: Mapping[str, Any]) -> Group:
    return kind._make(stored[_STORED_NAMES.get(name, name)] for name in kind._fields)


def _version(manifest: dict[str, Any]) -> str:
    content = {key: value for key, value in manifest.items() if key != "version"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]

"""ONNX Runtime sessions. No other module imports ONNX Runtime."""

import ctypes
import io
import logging
import os
import re
from collections.abc import Mapping
from contextlib import redirect_stdout
from functools import lru_cache
from typing import Any, Literal

from offkilter.data.columns import Array
from offkilter.engine.score.binding import left_on_cpu, run_bound
from offkilter.errors import InputError

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads this when it is imported.

import onnxruntime

log = logging.getLogger(__name__)

Device = Literal["auto", "cpu", "cuda"]

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
_REINSTALL = "uninstall onnxruntime and onnxruntime-gpu, then install 'onnxruntime-gpu[cuda,cudnn]'"
# A processor is quickest while a call's work fits its cache, and a GPU when it is kept full.
_MAX_VALUES = {"cpu": 16_384, "cuda": 262_144}
_MAX_ROWS = {"cpu": 2048, "cuda": 16_384}


class _NoCudaError(Exception):
    """Its message says why CUDA cannot be used, and what to do."""


class Graph:
    """A loaded graph, called with named arrays whose first axis is the asset.

    One call should have at most `max_rows` new rows, and `max_values` rows times sensors.
    With `bound`, the CPU is called as a GPU would be, so that tests can check that path.
    """

    def __init__(self, serialized: bytes, device: Device, *, bound: bool = False) -> None:
        self._session, self.device = _open(serialized, device)
        self._bound = bound or self.device == "cuda"
        self.max_values, self.max_rows = _MAX_VALUES[self.device], _MAX_ROWS[self.device]
        self.inputs = [given.name for given in self._session.get_inputs()]
        self._outputs = [made.name for made in self._session.get_outputs()]

    def __call__(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        given = {name: arrays[name] for name in self.inputs}
        if self._bound:
            results = run_bound(self._session, self.device, given, self._outputs)
        else:
            results = self._session.run(self._outputs, given)
        return dict(zip(self._outputs, results, strict=True))


@lru_cache(maxsize=16)
def load_graph(serialized: bytes, device: Device) -> Graph:
    """Engines that run the same model share its session."""
    return Graph(serialized, device)


def _open(serialized: bytes, device: Device) -> tuple[Any, Device]:
    if device == "cuda" or (device == "auto" and _CUDA in onnxruntime.get_available_providers()):
        try:
            return _cuda_session(serialized), "cuda"
        except _NoCudaError as error:
            if device == "cuda":
                raise InputError(f"cannot use CUDA: {error}; or use --device cpu") from error
            log.warning("running on the CPU, since CUDA cannot be used: %s", error)
    return _session(serialized, _CPU), "cpu"


def _session(serialized: bytes, provider: str, **settings: object) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Its own choice ignores a container's CPU limit.
    options.enable_mem_pattern = False  # It would keep a plan for every batch shape.
    options.log_severity_level = 3  # It would warn that it works out shapes on the CPU.
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    return onnxruntime.InferenceSession(
        serialized, options, [(provider, settings)], enable_fallback=False
    )


def _cuda_session(serialized: bytes) -> Any:
    _load_cuda()
    try:
        session = _session(serialized, _CUDA, use_tf32=0)  # TF32 keeps only three digits.
    except Exception as error:  # ONNX Runtime's errors have no other base in common.
        text = " ".join(str(error).split())
        reason = found[0] if (found := re.search(r"CU\w+ failure [^;]*\w", text)) else text
        raise _NoCudaError(f"{reason}: check the GPU and its driver with nvidia-smi") from error
    if _CUDA not in session.get_providers():  # It has logged why, and taken the CPU.
        raise _NoCudaError(f"ONNX Runtime could not start it: {_REINSTALL}")
    if operators := left_on_cpu(session):
        log.warning("CUDA leaves these of the model's operators to the CPU: %s", operators)
    return session


def _load_cuda() -> None:
    if _CUDA not in onnxruntime.get_available_providers():
        raise _NoCudaError(f"this ONNX Runtime is built for the CPU: {_REINSTALL}")
    _load_library("libcuda.so.1", "install NVIDIA's driver, and give any container the GPU")
    with redirect_stdout(io.StringIO()):  # It would print its complaints among our results.
        onnxruntime.preload_dlls()
    _load_library("libcudnn.so.9", _REINSTALL)  # Otherwise only the first call would miss it.


def _load_library(name: str, mend: str) -> None:
    try:
        ctypes.CDLL(name)
    except OSError as error:
        raise _NoCudaError(f"{name} does not load: {mend}") from error

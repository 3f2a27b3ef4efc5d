"""ONNX Runtime sessions. The only module that imports it."""

import os
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal

from offkilter.errors import InputError
from offkilter.readings.columns import Array

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import

import onnxruntime

Device = Literal["auto", "cpu", "cuda"]

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
# A processor is quickest while a call's work fits its cache, and a GPU when it is kept full.
_MOST_VALUES = {"cpu": 16_384, "cuda": 524_288}
_MOST_ROWS = {"cpu": 2048, "cuda": 16_384}


class Graph:
    """A loaded graph, called with named arrays.

    One call should have at most `most_rows` new rows, and `most_values` rows times sensors.
    """

    def __init__(self, serialized: bytes, device: Device) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # its own choice ignores a container's CPU limit
        options.enable_mem_pattern = False  # it would keep a plan for every batch shape
        try_cuda = device != "cpu" and _CUDA in onnxruntime.get_available_providers()
        providers = [_CUDA, _CPU] if try_cuda else [_CPU]
        self._session = onnxruntime.InferenceSession(serialized, options, providers)
        self._session.disable_fallback()
        self.device = "cuda" if _CUDA in self._session.get_providers() else "cpu"
        if device == "cuda" and self.device != "cuda":
            raise InputError(
                "CUDA is not available to ONNX Runtime: install onnxruntime-gpu in place of "
                "onnxruntime on a machine with a GPU, or use --device cpu"
            )
        self.most_values, self.most_rows = _MOST_VALUES[self.device], _MOST_ROWS[self.device]
        self.inputs = [given.name for given in self._session.get_inputs()]
        self._outputs = [made.name for made in self._session.get_outputs()]

    def __call__(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        results = self._session.run(self._outputs, {name: arrays[name] for name in self.inputs})
        return dict(zip(self._outputs, results, strict=True))


@lru_cache(maxsize=16)
def load_graph(serialized: bytes, device: Device) -> Graph:
    """Engines that run the same model share its session."""
    return Graph(serialized, device)

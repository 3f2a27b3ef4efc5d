"""An Offkilter model's ONNX graph, as a peer uses it: on one window at a time, with no learning."""

import json
from pathlib import Path

import numpy as np
import onnxruntime


class Scorer:
    def __init__(self, folder: str) -> None:
        manifest = json.loads(Path(folder, "manifest.json").read_text())
        normal = np.load(Path(folder, "normal.npz"))
        self._sensors, self._threshold = manifest["sensors"], manifest["rules"]["threshold"]
        self._centre, self._scale = normal["centre"], normal["scale"]
        self._state = {name: normal[name][None] for name in ("weights", "memory")}
        self._bytes = (manifest["rules"]["history_rows"] + 1) * len(self._sensors) * 4
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(Path(folder, "score.onnx"), options)

    def slide(self, window: bytes, values: dict[str, float]) -> bytes:
        row = ([values[sensor] for sensor in self._sensors] - self._centre) / self._scale
        return (window + row.astype(np.float32).tobytes())[-self._bytes :]

    def is_anomalous(self, window: bytes) -> bool:
        if len(window) < self._bytes:
            return False
        rows = np.frombuffer(window, np.float32).reshape(1, -1, len(self._sensors))
        [score] = self._session.run(["score"], {"rows": rows, **self._state})
        return score.item() > self._threshold

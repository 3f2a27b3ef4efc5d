"""What each member adds to `auto`: average precision without it, or with it if it is optional.

python -m benchmarks.members --data DIR

This takes hundreds of fits, so the engine runs each torch module in place of its export.
"""

import argparse
import logging
from pathlib import Path
from typing import get_args
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.accuracy import PRECISION_HEADER, RANKED_SETS, precision_row, run_set
from offkilter_training.detector import Detector
from offkilter_training.detectors.auto import AutoSettings, Member


class TorchGraph:
    device, max_values, max_rows = "cpu", 16_384, 2048

    def __init__(self, detector: Detector) -> None:
        self._detector = detector

    @torch.inference_mode()
    def __call__(self, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        given = {name: torch.from_numpy(array) for name, array in arrays.items()}
        if "normal" in given:
            return {"new_weights": self._detector.learn(**given).numpy()}
        return {name: made.numpy() for name, made in self._detector(**given)._asdict().items()}


def torch_graphs(detector: Detector, _: torch.Tensor) -> dict[str, TorchGraph]:
    names = ["score", "learn"] if len(detector.first_weights()) else ["score"]
    return dict.fromkeys(names, TorchGraph(detector))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data
    logging.disable(logging.WARNING)

    usual = AutoSettings().members
    print(PRECISION_HEADER)
    with (
        patch("offkilter_training.training.export_graphs", torch_graphs),
        patch("offkilter_training.training.versioned", lambda trained: trained),
        patch("offkilter.engine.pipeline.load_graph", lambda graph, device: graph),
    ):
        for member in get_args(Member):
            title = f"{'without' if member in usual else 'with'} `{member}`"
            settings = {"members": sorted(set(usual) ^ {member})}
            sets = {name: list(run_set(data, name, "auto", settings)) for name in RANKED_SETS}
            print(precision_row(title, sets), flush=True)


if __name__ == "__main__":
    main()

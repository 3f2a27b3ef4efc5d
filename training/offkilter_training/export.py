"""Exports a detector to ONNX, and checks that the graphs compute what torch does."""

import logging
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnxscript
import torch
from torch import Tensor

from offkilter.engine.score.sessions import Graph
from offkilter_training.detector import Detector, Verdict

_OPSET = 18


class _Function(torch.nn.Module):
    """One of a detector's methods, as the module that the exporter wants."""

    def __init__(self, detector: Detector[Any], call: Callable[..., tuple[Tensor, ...]]) -> None:
        super().__init__()
        self.detector, self.call = detector, call

    def forward(self, first: Tensor, second: Tensor, third: Tensor) -> tuple[Tensor, ...]:
        return self.call(self.detector, first, second, third)


def export_graphs(detector: Detector[Any], sample: Tensor) -> dict[str, bytes]:
    """The engine's graphs for a fitted detector. `sample` is some of its training rows."""
    history, block = detector.history_rows, detector.block_rows
    weights, memory = detector.first_weights(), detector.first_memory()

    def windows(assets: int, rows: int) -> Tensor:
        index = torch.arange(assets * (history + rows)) % len(sample)
        return sample[index].reshape(assets, history + rows, -1)

    def score_inputs(assets: int, rows: int) -> dict[str, Tensor]:
        return {
            "rows": windows(assets, min(rows, block)),
            "weights": weights.repeat(assets, 1),
            "memory": memory.repeat(assets, 1),
        }

    def learn_inputs(assets: int) -> dict[str, Tensor]:
        return {
            "rows": windows(assets, block),
            "normal": (torch.arange(assets * block) % 5 != 1).float().reshape(assets, block),
            "weights": weights.repeat(assets, 1),
        }

    score = _Function(detector, lambda d, *given: tuple(t for t in d(*given) if t is not None))
    outputs = list(Verdict._fields if len(memory) else Verdict._fields[:-1])
    examples = [score_inputs(*shape) for shape in [(3, 5), (1, 1), (2, block), (7, 1), (1, 2)]]
    graphs = {"score": _export(score, examples, outputs, rows_vary=block > 1)}
    if len(weights):
        learn = _Function(detector, lambda d, *given: (d.learn(*given),))
        examples = [learn_inputs(assets) for assets in (3, 1, 7)]
        graphs["learn"] = _export(learn, examples, ["new_weights"], rows_vary=False)
    return graphs


@torch.no_grad()
def _export(
    function: _Function, examples: list[dict[str, Tensor]], outputs: list[str], *, rows_vary: bool
) -> bytes:
    """Trace on the first example, and check all: an exporter can bake in an example's shape."""
    free = torch.export.Dim.AUTO
    shapes = [
        {0: free, 1: free} if name == "rows" and rows_vary else {0: free} for name in examples[0]
    ]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            function.eval(),
            tuple(examples[0].values()),
            input_names=list(examples[0]),
            output_names=outputs,
            dynamic_shapes=shapes,
            opset_version=_OPSET,
            custom_translation_table={torch.ops.aten.index.Tensor: _gather},
            verbose=False,
        )
    assert program is not None
    _strip_origins(program.model)
    serialized: bytes = program.model_proto.SerializeToString()

    graph = Graph(serialized, "cpu")
    for example in examples:
        results = graph({name: tensor.numpy() for name, tensor in example.items()})
        for name, wanted in zip(outputs, function(*example.values()), strict=True):
            np.testing.assert_allclose(
                results[name],
                wanted.numpy(),
                rtol=1e-3,
                atol=1e-3 * max(1, float(wanted.abs().max())),
                strict=True,
                err_msg=f"the exported graph's `{name}` differs from torch's",
            )
    return serialized


def _gather(tensor: Any, indices: Sequence[Any]) -> Any:
    """Indexing along one axis. The exporter's general form transposes the data there and back."""
    [(axis, index)] = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    return onnxscript.opset18.Gather(tensor, index, axis=axis)


def _strip_origins(model: onnxscript.ir.Model) -> None:
    """The exporter records stack traces, which hold the paths of the machine that trained."""
    model.graph.metadata_props.clear()
    for node in model.graph.all_nodes():
        node.metadata_props.clear()
        for value in (*node.inputs, *node.outputs):
            if value is not None:
                value.metadata_props.clear()

"""How a graph is called on a GPU. None of it needs one, so the CPU can run it too."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from offkilter.data.columns import Array

MIN_ASSETS = 8  # A GPU takes no less time for fewer.

# ONNX Runtime keeps arithmetic on shapes on the CPU by design, so its own switch against a
# fallback, `session.disable_cpu_ep_fallback`, refuses any graph with a free axis. CUDA has all of
# these for float32, so one that is on the CPU works on a shape.
_SHAPE_OPERATORS = {
    *("Add", "Cast", "Concat", "Div", "Equal", "Expand", "Gather", "Max", "Min", "Mul"),
    *("Range", "Reshape", "Shape", "Slice", "Squeeze", "Sub", "Unsqueeze", "Where"),
}


def size_class(assets: int) -> int:
    """Round up to a power of two, since a GPU allocates and picks kernels for each new shape."""
    return max(MIN_ASSETS, 1 << (assets - 1).bit_length())


def run_bound(
    session: Any, device: str, given: Mapping[str, Array], outputs: Sequence[str]
) -> list[Array]:
    """Each input crosses to the device once, and each output comes back once."""
    [assets] = {len(array) for array in given.values()}
    padded = {name: _pad(array, size_class(assets)) for name, array in given.items()}
    binding = session.io_binding()
    for name, array in padded.items():
        binding.bind_cpu_input(name, array)
    for name in outputs:
        binding.bind_output(name, device)
    session.run_with_iobinding(binding)
    return [result[:assets] for result in binding.copy_outputs_to_cpu()]


def left_on_cpu(session: Any) -> list[str]:
    """The operators that work on a session's data on the CPU."""
    parts = session.get_provider_graph_assignment_info()
    on_cpu = (part for part in parts if part.ep_name == "CPUExecutionProvider")
    return sorted({node.op_type for part in on_cpu for node in part.get_nodes()} - _SHAPE_OPERATORS)


def _pad(array: Array, assets: int) -> Array:
    """Add blank assets, which is safe because no asset's results depend on another's."""
    if len(array) == assets:
        return np.ascontiguousarray(array)
    padded = np.zeros((assets, *array.shape[1:]), array.dtype)
    padded[: len(array)] = array
    return padded

"""What ONNX Runtime's CUDA provider can run, and whether this machine has it."""

import onnx
import pytest

from offkilter.engine.score.sessions import Graph
from offkilter.errors import InputError

OPSET = 18
# Of the operators that Offkilter's graphs use, those with a CUDA kernel at OPSET in
# onnxruntime-gpu 1.32, by the element type of their data. Before adding one, look it up in
# ONNX Runtime's docs/OperatorKernels.md.
_KERNELS = {
    "FLOAT": """Abs Add ArgMax Cast Clip Concat Div Exp Expand Gather Gemm Greater LSTM LeakyRelu
        LessOrEqual Log LogSoftmax MatMul Mul Neg Pow ReduceMax ReduceMean ReduceSum Relu Reshape
        Shape Sigmoid Slice Softmax Softplus Split Sqrt Squeeze Sub Tanh Tile TopK Transpose
        Unsqueeze Where""",
    "INT64": "Add Concat ConstantOfShape Max Min Mul Range Reshape Slice Squeeze Sub Unsqueeze",
    "BOOL": "Cast Unsqueeze",
}


def operators(serialized):
    """Each node's operator, and the element type of its data."""
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(serialized), strict_mode=True)
    assert [(used.domain, used.version) for used in model.opset_import] == [("", OPSET)]
    graph = model.graph
    types = {v.name: v.type.tensor_type.elem_type for v in [*graph.input, *graph.value_info]}
    types |= {v.name: v.type.tensor_type.elem_type for v in graph.output}
    types |= {constant.name: constant.data_type for constant in graph.initializer}
    found = set()
    for node in graph.node:
        # A comparison's kernel goes by its input and a choice's by its output. A cast has both.
        data = {"Where": node.output, "Cast": [*node.input, *node.output]}.get(node.op_type)
        for name in data or node.input[:1] or node.output:
            found.add((node.op_type, onnx.TensorProto.DataType.Name(types[name])))
    return found


def beyond_cuda(serialized):
    known = {(name, kind) for kind, names in _KERNELS.items() for name in names.split()}
    return operators(serialized) - known


def on_cuda(serialized):
    try:
        return Graph(serialized, "cuda")
    except InputError as error:
        pytest.skip(str(error))

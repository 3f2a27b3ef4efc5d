"""Choosing a device. test_detectors.py compares each detector's results on both."""

import onnx
import onnxruntime
import pytest

from offkilter import InputError
from offkilter.engine.score import sessions
from offkilter.engine.score.binding import left_on_cpu, size_class
from offkilter.engine.score.sessions import Graph
from tests.fixtures import MODEL
from tests.support.cuda import OPSET, beyond_cuda, on_cuda

GRAPH = (MODEL / "score.onnx").read_bytes()


def graph_of(signature, body):
    text = f'<ir_version: 10, opset_import: ["": {OPSET}]> graph {signature} {{ {body} }}'
    return onnx.parser.parse_model(text).SerializeToString()


def offer(monkeypatch, *providers):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: providers)


def test_cuda_is_refused_by_a_runtime_built_for_the_cpu(monkeypatch, caplog):
    offer(monkeypatch, "CPUExecutionProvider")
    with pytest.raises(InputError, match=r"built for the CPU.*onnxruntime-gpu.*--device cpu"):
        Graph(GRAPH, "cuda")
    assert Graph(GRAPH, "auto").device == "cpu"
    assert not caplog.records


def test_a_missing_driver_is_named_and_never_passed_over(monkeypatch, caplog):
    def missing(name):
        raise OSError(name)

    offer(monkeypatch, "CUDAExecutionProvider", "CPUExecutionProvider")
    monkeypatch.setattr(sessions.ctypes, "CDLL", missing)
    with pytest.raises(InputError, match=r"libcuda.so.1 does not load: install NVIDIA's driver"):
        Graph(GRAPH, "cuda")
    assert Graph(GRAPH, "auto").device == "cpu"
    assert "running on the CPU, since CUDA cannot be used: libcuda.so.1" in caplog.text


def test_work_on_the_cpu_is_told_from_arithmetic_on_shapes():
    body = "size = Shape(x)  flat = Reshape(x, size)  y = Sqrt(flat)"
    graph = Graph(graph_of("(float[A] x) => (float[A] y)", body), "cpu")
    assert left_on_cpu(graph._session) == ["Sqrt"]


def test_batches_take_few_shapes_and_never_twice_their_room():
    classes = {assets: size_class(assets) for assets in range(1, 16_385)}
    assert len(set(classes.values())) == 12
    assert all(assets <= size < max(2 * assets, 9) for assets, size in classes.items())


def test_the_check_of_operators_minds_names_and_types():
    signature = "(float[A] x, int16[A] n) => (float[A] y, int16[A] m)"
    graph = graph_of(signature, "z = Add(x, x)  y = Acosh(z)  m = Add(n, n)")
    assert beyond_cuda(graph) == {("Acosh", "FLOAT"), ("Add", "INT16")}


@pytest.mark.gpu
def test_auto_picks_the_gpu_and_leaves_no_work_to_the_cpu(caplog):
    assert on_cuda(GRAPH).device == Graph(GRAPH, "auto").device == "cuda"
    assert not caplog.records

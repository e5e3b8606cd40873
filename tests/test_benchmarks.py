"""The benchmarks time the networks that they claim to, and keep the page's own text."""

import math

import limits
import onnx
import page
import pytest
from networks import NETWORKS
from preparation import export, prepare
from workloads import WORKLOADS

from glassnet.runtime.native import host

PARAMETERS = {
    "resnet18": 11_689_512,
    "resnet50": 25_557_032,
    "mobilenetv2": 3_504_872,
    "squeezenet": 1_235_496,
    "densenet121": 7_978_856,
    "encoder": 4 * 7_087_872,  # a layer of BERT-base
    "lstm": 2 * 4 * 256 * (2 * 256 + 2) + 257 * 10,
    "pointwise": 0,
    "mlp": 785 * 256 + 257 * 256 + 257 * 10,
}


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_has_its_well_known_number_of_parameters(name):
    symbol = NETWORKS[name]()
    shapes = dict(zip(symbol.list_arguments(), symbol.infer_shape(data=WORKLOADS[name].shape)[0]))
    del shapes["data"]
    assert sum(map(math.prod, shapes.values())) == PARAMETERS[name]


def test_operations_and_bytes_are_counted_from_the_layers(tmp_path):
    first, others = 784 * 256, 256 * 256 + 256 * 10
    model = prepare(WORKLOADS["mlp"], tmp_path)
    assert model.flops == 2 * (first + others)
    assert model.least_bytes == 4 * (PARAMETERS["mlp"] + 784 + 10)
    assert prepare(WORKLOADS["train_mlp"], tmp_path).flops == 2 * 128 * (2 * first + 3 * others)


def test_the_peers_get_whole_layers(tmp_path):
    model = prepare(WORKLOADS["mlp"], tmp_path)
    export(model)
    assert {node.op_type for node in onnx.load(model.onnx).graph.node} == {"Gemm", "Relu"}


def test_only_the_text_between_the_markers_is_replaced(tmp_path):
    path = tmp_path / "page.md"
    path.write_text(f"before\n{page.BEGIN}\nold\n{page.END}\nafter\n")
    page.update(path, "new")
    assert path.read_text() == f"before\n{page.BEGIN}\n\nnew\n\n{page.END}\nafter\n"


def test_a_page_without_both_markers_is_left_alone(tmp_path):
    path = tmp_path / "page.md"
    path.write_text(f"{page.BEGIN}\nprose")
    with pytest.raises(ValueError, match="needs one"):
        page.update(path, "new")
    assert path.read_text() == f"{page.BEGIN}\nprose"


def test_the_kernels_that_measure_the_limits_run():
    assert math.isfinite(limits.fma_peak(host.target(), 1))
    assert math.isfinite(limits.bandwidth(host.target(), 1, 4096))

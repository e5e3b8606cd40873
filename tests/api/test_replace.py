"""Tensors by the names that an ONNX file gives them, and other values in their place."""

import numpy as np
import pytest
from importing import random, save
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx
from glassnet import sym

X, W = random(2, 3), random(3, 3)
GRAPH = """(float[n, 3] x) => (float[] y, float[] total) {
    [first] hidden = MatMul(x, w)
    same = Cast<to = 1>(hidden)
    [act] y = Relu(same)
    shape = Shape(x)
    ones = ConstantOfShape<value = float[1] {1}>(shape)
    count = Cast<to = 1>(shape)
    [skip] total = Sum(y, hidden, ones)
}"""


@pytest.fixture
def model(tmp_path):
    return mx.load(save(tmp_path / "m.onnx", GRAPH, w=W))


def test_outputs_go_by_tensors_and_by_nodes(model):
    for name in ("hidden", "same", "first", "first_output"):
        assert_allclose(model(X, outputs=name), X @ W, rtol=1e-5)
    with pytest.raises(mx.MXNetError, match=r"no output 'hiden' \(did you mean 'hidden'"):
        model(X, outputs="hiden")


def test_the_names_survive_the_cache_and_a_checkpoint(model, tmp_path):
    mx.model.save_checkpoint(tmp_path / "c", 0, *mx.onnx.import_model(tmp_path / "m.onnx"))
    for again in map(mx.load, (tmp_path / "m.onnx", tmp_path / "c")):
        assert_array_equal(again(X, outputs="hidden"), model(X, outputs="hidden"))


@pytest.mark.parametrize("new", [-2, np.float64([1, -2, 3]), lambda h: h * [1, 0, 1]])
def test_every_reader_gets_the_replacement(model, new):
    hidden = np.broadcast_to(new(X @ W) if callable(new) else new, X.shape)
    y, total = model(X, replace={"hidden": new})
    assert_allclose(y, np.maximum(hidden, 0), rtol=1e-5)
    assert_allclose(total, y + hidden + 1, rtol=1e-5)
    assert total.dtype == "float32"
    assert_allclose(model(X)[0], np.maximum(X @ W, 0), rtol=1e-5)


def test_outputs_inputs_and_weights_are_replaced_in_one_pass(model):
    seen = []
    replace = {"y": lambda y: seen.append(y) or y + 1, "w": np.eye(3), "x": np.negative}
    y, total = model(X, replace=replace)
    (before,) = seen
    assert_array_equal(before, np.maximum(-X, 0))
    assert_array_equal(y, before + 1)
    assert_allclose(total, y - X + 1, rtol=1e-6)


def test_a_function_may_write_to_its_argument_and_is_called_in_every_run(model, traces):
    def silence(weight):
        weight[:, calls.pop()] = 0
        return weight

    calls = [0, 1]
    assert not model(X, outputs="hidden", replace={"w": silence})[:, 1].any()
    traces.clear()
    again = model(random(5, 3), outputs="hidden", replace={"w": silence})
    assert again[:, 1].all() and not again[:, 0].any() and not traces


@pytest.mark.parametrize(
    "replace, complaint",
    [
        ({"hidden": np.ones((3, 2))}, r"shape \(2, 3\), but its replacement \(3, 2\)"),
        ({"hidden": lambda _: None}, "not by NoneType"),
        ({"hidden": 0, "first": 1}, "one tensor twice"),
        ({"same": 0}, "another name for 'hidden'"),
        ({"count": 0}, "folded away"),
        (["hidden"], "replace is a dict"),
    ],
)
def test_mistakes(model, replace, complaint):
    with pytest.raises(mx.MXNetError, match=complaint):
        model(X, replace=replace)


def test_nodes_that_share_a_name_are_numbered(tmp_path):
    net = sym.exp(sym.relu(sym.var("data"), name="act"), name="act")
    mx.model.save_checkpoint(tmp_path / "m", 0, net, {}, {})
    model = mx.load(tmp_path / "m")
    assert_array_equal(model(X, replace={"act#1": 0}), np.ones_like(X))
    with pytest.raises(mx.MXNetError, match="several tensors are called 'act'"):
        model(X, replace={"act": 0})

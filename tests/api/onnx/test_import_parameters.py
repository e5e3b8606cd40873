"""An imported parameter may change, and then everything that is computed from it does."""

import numpy as np
import pytest
from importing import assert_agrees, random, save

import glassnet as mx

DERIVED = {
    "a sum": "s = ReduceSum<keepdims = 0>(w) y = Div(x, s)",
    "an element": "s = Gather(w, one) y = Pow(x, s)",
    "a bound": "s = ReduceMin<keepdims = 0>(w) y = Clip(x, s, nine)",
    "an index": "i = ArgMax<keepdims = 0>(w) s = Gather(x, i) y = Mul(x, s)",
    "an order": "v, i = TopK(w, three) y = Gather(x, i)",
    "a mask": "m = Greater(w, two) y = Where(m, x, nine)",
    "whole numbers": "i = Cast<to = 6>(w) r = Cast<to = 1>(i) y = Add(x, r)",
    "a fill": "s = Gather(w, one) y = Pad(x, ends, s)",
    "a size": "i = ArgMax(w) a = Mul(x, w) y = Slice(a, i, three)",
}
CONSTANTS = """<int64 one = {1}, int64[1] three = {3}, int64[2] ends = {1, 1}, float two = {2},
    float nine = {9}>"""
X, OLD, NEW = (np.array(each, "float32") for each in ([1, 2, 4], [3, 1, 2], [1.5, 5, 2.5]))


@pytest.fixture
def model(tmp_path):
    return lambda *args, **options: save(tmp_path / "model.onnx", *args, **options)


@pytest.mark.parametrize("name", DERIVED)
def test_what_is_derived_follows_a_fed_and_a_written_value(name, model):
    body = f"=> (float[n] y) {CONSTANTS} {{ {DERIVED[name]} }}"
    written = mx.load(model(f"(float[3] x) {body}", w=OLD))
    path = model(f"(float[3] x, float[3] w) {body}", w=OLD)
    fed = mx.load(path)
    for predictor in fed, written:
        assert_agrees(predictor(x=X), path, {"x": X})
    written.params["w"][:] = NEW
    for result in fed(x=X, w=NEW), written(x=X):
        assert_agrees(result, path, {"x": X, "w": NEW})


def test_integers_are_parameters_too(model):
    graph = "(float[3] x) => (float[2] y) { i = Neg(back) y = Gather(x, i) }"
    predictor = mx.load(model(graph, back=np.array([1, 2])))
    predictor.params["back"][:] = np.array([3, 1])
    assert predictor(X).tolist() == [1, 4]


def test_an_input_without_axes_may_have_a_default(model):
    graph = "(float[3] x, float heat) => (float[3] y) { t = Exp(heat) y = Div(x, t) }"
    path = model(graph, heat=np.array(1, "float32"))
    predictor = mx.load(path)
    for inputs in {"x": X}, {"x": X, "heat": np.array(-2, "float32")}, {"x": X}:
        assert_agrees(predictor(inputs), path, inputs)


def test_a_gradient_passes_through_a_single_number(model):
    graph = "(float[3] x) => (float[3] y) { s = ReduceSumSquare<keepdims = 0>(w) y = Mul(x, s) }"
    block = mx.contrib.onnx.import_to_gluon(model(graph, w=OLD), mx.cpu())
    with mx.autograd.record():
        y = block(mx.nd.array(X))
    y.backward()
    np.testing.assert_allclose(block.params["w"].grad().asnumpy(), 2 * OLD * X.sum())


def test_a_default_that_is_a_shape_and_a_number_changes_as_both(model):
    graph = """(float[6] x, int64[2] s) => (float[a, b] y, int64[2] z) {
        y = Reshape(x, s) z = Neg(s)
    }"""
    path = model(graph, s=np.array([2, 3]))
    for inputs in {"x": random(6)}, {"x": random(6), "s": np.array([6, 1])}:
        assert_agrees(mx.load(path)(inputs), path, inputs)


@pytest.mark.parametrize("inputs", ["float[2, 3] x", "float[2, 3] x, int64[1] k"])
def test_what_must_be_constant_is_no_parameter(inputs, model, tmp_path):
    graph = f"({inputs}) => (float[a, b] y, int64[1] z) {{ y = ReduceSum(x, k) z = Neg(k) }}"
    path = model(graph, k=np.array([1]))
    mx.model.save_checkpoint(str(tmp_path / "net"), 0, *mx.onnx.import_model(path))
    for predictor in mx.load(path), mx.load(tmp_path / "net"):
        assert_agrees(predictor(random(2, 3)), path, {"x": random(2, 3)})
        assert not predictor.params
        with pytest.raises(mx.MXNetError, match="'k'"):
            predictor(x=random(2, 3), k=np.array([0]))

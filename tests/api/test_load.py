"""`glassnet.load`."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx
from glassnet import nd, sym

W = np.random.default_rng(0).normal(size=(4, 3)).astype("float32")
X = np.arange(6.0).reshape(2, 3)


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


@pytest.fixture(autouse=True)
def checkpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net = sym.FullyConnected(sym.var("data"), num_hidden=4, no_bias=True, flatten=False, name="fc")
    net = sym.SoftmaxOutput(sym.relu(net, name="relu"), preserve_shape=True, name="softmax")
    mx.model.save_checkpoint("net-1.5", 2, net, {"fc_weight": -W}, {})
    mx.model.save_checkpoint("net-1.5", 10, net, {"fc_weight": W}, {})


def saved(net, **arrays):
    mx.model.save_checkpoint("other", 0, net, arrays, {})
    return "other"


@pytest.mark.parametrize(
    ("path", "params", "sign"),
    [
        ("net-1.5", None, 1),
        (Path("net-1.5-symbol.json"), None, 1),
        ("net-1.5-0002.params", None, -1),
        ("net-1.5", "net-1.5-0002.params", -1),
        ("net-1.5.safetensors", None, 2),
        ("net-1.5", "weights.npz", 2),
    ],
)
def test_every_way_to_name_a_model(path, params, sign):
    for name in ("net-1.5.safetensors", "weights.npz"):
        nd.save(name, {"fc_weight": 2 * W, "unused": W})
    model = mx.load(path, context="cpu", params=params)
    assert repr(model) == "<Predictor (data) -> softmax_output @cpu(0)>"
    result = model(X)
    assert type(result) is np.ndarray and result.dtype == np.float32
    assert_allclose(result, softmax(np.maximum(sign * X @ W.T, 0)), rtol=1e-5)


def test_an_onnx_file():
    pytest.importorskip("onnx")
    mx.onnx.export_model(
        "net-1.5-symbol.json", "net-1.5-0010.params", [(2, 3)], onnx_file_path="a.onnx"
    )
    model, original = mx.load("a.onnx"), mx.load("net-1.5")
    for data in (X, X[:1]):
        assert_allclose(model(data), original(data), rtol=1e-5)
    assert_allclose(model(X, outputs="relu"), original(X, outputs="relu"), rtol=1e-5)


def test_new_sizes_compile_nothing_and_results_are_kept(forbid_compiling):
    model = mx.load("net-1.5", outputs="fc")
    first = model(X)
    forbid_compiling()
    for rows in (1, 9, 0, 2):
        assert_allclose(model(np.ones((rows, 3))), np.ones((rows, 3)) @ W.T, rtol=1e-5)
    assert_allclose(first, X @ W.T, rtol=1e-5)


def test_other_ranks_and_kinds_of_input():
    model = mx.load("net-1.5", outputs="fc")
    for data in (X, X[None], X.tolist(), X.astype("uint8"), nd.array(X), X[::-1]):
        assert_allclose(model(data), np.asarray(data) @ W.T, rtol=1e-5)


def test_inner_layers():
    model = mx.load("net-1.5", outputs=["relu"])
    (rectified,) = model(X)
    again, product, data = model(data=X, outputs=["relu_output", "fc", "data"])
    assert_array_equal(again, rectified)
    assert_array_equal(np.maximum(product, 0), rectified)
    assert_array_equal(data, X)


def test_several_inputs_go_by_name():
    a, b = sym.var("b/0"), sym.var("a", dtype="int64")
    model = mx.load(saved(sym.Group([sym.negative(a, name="minus"), b + b])))
    assert model.inputs == ["b/0", "a"]
    minus, twice = model({"b/0": X}, a=[2**40 + 1])
    assert_array_equal(minus, -X, strict=True)
    assert twice.tolist() == [2**41 + 2]
    assert_array_equal(model({"b/0": X, "a": [1]}, outputs="minus"), -X)
    with pytest.raises(mx.MXNetError, match="by name: b/0, a"):
        model(X)
    for _ in range(2):  # when it is bound, and when it is used again
        with pytest.raises(mx.MXNetError, match="a has dtype int64, which cannot hold"):
            model({"b/0": X, "a": [0.5]})
        model({"b/0": X, "a": [1.0]})


def test_a_saved_batch_is_not_a_weight():
    net = sym.load("net-1.5-symbol.json")
    model = mx.load(saved(net, fc_weight=W, data=np.ones((7, 3)), softmax_label=np.ones(7)))
    assert_array_equal(model(X), mx.load("net-1.5")(X))


def test_a_written_weight_is_seen_and_a_given_one_is_not_kept():
    model = mx.load("net-1.5", outputs="fc")
    before = model(X)
    assert_array_equal(model(X, fc_weight=-W), -before)
    assert_array_equal(model(X), before)
    model.params["fc_weight"][:] = 2 * W
    assert_array_equal(model(X), 2 * before)


def test_a_cut_above_an_unknown_operator():
    text = Path("net-1.5-symbol.json").read_text().replace("SoftmaxOutput", "Exotic")
    Path("net-1.5-symbol.json").write_text(text)
    with pytest.raises(mx.MXNetError, match="Exotic"):
        mx.load("net-1.5")
    assert_allclose(mx.load("net-1.5", outputs="fc")(X), X @ W.T, rtol=1e-5)


def test_threads_share_a_model():
    model = mx.load("net-1.5")

    def error(seed):
        data = np.random.default_rng(seed).normal(size=(1 + seed % 50, 3))
        return np.abs(model(data, outputs="fc") - data @ W.T).max()

    with ThreadPoolExecutor(8) as threads:
        assert max(threads.map(error, range(400))) < 1e-5


RAGGED = "data is not given an array"
if np.lib.NumpyVersion(np.__version__) < "1.24.0":  # which makes objects of a ragged list
    RAGGED = "data is given values of type object"
MISTAKES = {
    "looked for absent-symbol.json": lambda model: mx.load("absent"),
    "cannot read absent.json": lambda model: mx.load("absent.json"),
    "cannot read net-1.5-0003.params": lambda model: mx.load("net-1.5-0003.params"),
    "other-0000.params has no value for fc_weight": lambda model: mx.load(saved(model.symbol)),
    "no parameter file, has no value": lambda m: m.symbol.save("a.json") or mx.load("a"),
    "no output 'rleu_output'.*relu_output": lambda model: model(X, outputs="rleu_output"),
    "outputs is a layer's name": lambda model: model(X, outputs=[]),
    "no input 'dta'.*data": lambda model: model(dta=X),
    "no value is given for data": lambda model: model(),
    "two values are given for data": lambda model: model(X, data=X),
    "data is given values of type <U": lambda model: model("cat.jpg"),
    RAGGED: lambda model: model([[1], [2, 3]]),
    r"fc \(FullyConnected": lambda model: model(X.T),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_explained_and_does_no_harm(message):
    model = mx.load("net-1.5")
    before = model(X)
    with pytest.raises(mx.MXNetError, match=message):
        MISTAKES[message](model)
    assert_array_equal(model(X), before)

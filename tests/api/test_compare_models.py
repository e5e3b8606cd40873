import numpy as np
import pytest
from importing import random, save

import glassnet as mx
from glassnet import debug, sym
from glassnet.tools import cli

X = random(16, 8)
WEIGHTS = {name: random(8, 8, n + 1)[..., 0] / 3 for n, name in enumerate(("wq", "wk", "wo"))}
GRAPH = """(float[n, 8] x) => (float[] y) {
    [query] q = MatMul(x, wq)
    [key] k = MatMul(x, wk)
    [act] r = Relu(k)
    [mix] m = Mul(q, r)
    [out] y = MatMul(m, wo)
}"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    save("a.onnx", GRAPH, **WEIGHTS)


def coarse(name):
    return WEIGHTS | {name: np.round(WEIGHTS[name] * 16) / 16}


def by_hand(wq, wk, wo):
    return [X @ wq, X @ wk, (r := np.maximum(X @ wk, 0)), (m := X @ wq * r), m @ wo]


def distance(a, b, scale):
    return np.linalg.norm(a - b) / np.linalg.norm(scale)


@pytest.mark.parametrize("weight, layer", [("wq", "query"), ("wk", "key"), ("wo", "out")])
def test_only_the_changed_layer_makes_an_error(weight, layer, capsys):
    save("b.onnx", GRAPH, **coarse(weight))
    found = debug.compare_models("a.onnx", "b.onnx", X)
    assert [each.name for each in found.layers if each.made > 1e-6] == [layer]
    assert cli.main(["compare", "a.onnx", "b.onnx", "--input", "x.npy", "--top", "1"]) == 1
    (line,) = capsys.readouterr().out.splitlines()
    assert line.split()[:2] == [layer, "MatMul"]


def test_what_is_made_and_what_is_inherited():
    changed = coarse("wk") | {"wo": coarse("wo")["wo"]}
    found = debug.compare_models(mx.load("a.onnx"), save("b.onnx", GRAPH, **changed), {"x": X})
    (*_, mixed, want), got = by_hand(**WEIGHTS), by_hand(**changed)[-1]
    alone, last = mixed @ changed["wo"], found.layers[-1]
    wanted = [distance(*each, want) for each in ((want, got), (want, alone), (alone, got))]
    assert [last.error, last.made, last.inherited] == pytest.approx(wanted, rel=1e-3)
    assert last.snr == pytest.approx(-20 * np.log10(wanted[0]), rel=1e-3)
    assert found.outputs == {"y": last.error} and not found.agrees
    assert debug.compare_models("a.onnx", "b.onnx", X, max_error=0.5).agrees


def test_other_names_are_paired_by_structure_even_past_a_gross_fault():
    def checkpoint(prefix, first, weights):
        net = sym.var(f"{prefix}_in")
        for number in range(first, first + 3):
            net = sym.FullyConnected(net, num_hidden=8, no_bias=True, name=f"dense{number}")
            net = sym.tanh(net, name="shared")
        arrays = {f"dense{n}_weight": each for n, each in enumerate(weights.values(), first)}
        mx.model.save_checkpoint(prefix, 0, net, arrays, {})
        return prefix

    other = checkpoint("b", 1, WEIGHTS | {"wk": WEIGHTS["wk"].T})
    found = debug.compare_models(checkpoint("a", 0, WEIGHTS), other, {"a_in": X})
    assert [each.name for each in found.layers if each.made > 1e-6] == ["dense1"]
    assert len(found.layers) == 6


def test_a_foreign_recording_is_paired_by_value():
    tensors = {f"module.{n}": each for n, each in enumerate(by_hand(**coarse("wk")))}
    np.savez("foreign.npz", near=X @ WEIGHTS["wq"] + 0.1, x=X, **tensors)
    for sides in ("a.onnx", "foreign.npz"), ("foreign.npz", "a.onnx"):
        found = debug.compare_models(*sides)
        assert [each.name for each in found.layers if each.made > 1e-6] == ["key"]
        assert len(found.layers) == 5 and not found.agrees
    del tensors["module.0"]  # and `near` is not taken for it
    np.savez(
        "foreign.npz", near=X @ WEIGHTS["wq"] + 0.1, **dict(zip("abcd", by_hand(**WEIGHTS)[1:]))
    )
    found = debug.compare_models("a.onnx", "foreign.npz", X)
    assert found.agrees and found.unpaired == 1 and found.top(1)[0].made < 1e-6


def test_a_gross_fault_in_a_recording_without_the_outputs():
    np.savez("foreign.npz", *by_hand(**WEIGHTS | {"wk": -WEIGHTS["wk"]})[:2])
    found = debug.compare_models("a.onnx", "foreign.npz", X)
    assert not found.agrees and found.top(1)[0].name == "key"
    np.savez("foreign.npz", *by_hand(**WEIGHTS)[:2])
    assert debug.compare_models("a.onnx", "foreign.npz", X).agrees


def test_two_recordings_tell_where_the_error_leaps(capsys):
    assert cli.main(["run", "a.onnx", "--input", "x.npy", "--record", "a.npz"]) == 0
    np.savez("b.npz", *by_hand(**coarse("wk")))
    capsys.readouterr()
    assert cli.main(["compare", "a.npz", "b.npz", "--top", "1"]) == 1
    assert capsys.readouterr().out.split()[0] == "key"


def test_a_quantized_model_without_its_relu():
    rounded = "<float s = {0.02}, uint8 z = {0}> {"
    graph = GRAPH.replace("{", rounded, 1).replace("k = MatMul", "r = MatMul")
    graph = graph.replace(
        "[act] r = Relu(k)", "i = QuantizeLinear(r, s, z) d = DequantizeLinear(i, s, z)"
    )
    found = debug.compare_models(
        "a.onnx", save("b.onnx", graph.replace("(q, r)", "(q, d)"), **WEIGHTS), X
    )
    assert [each.name for each in found.layers if each.made > 1e-6] == ["act"]
    assert 1e-3 < found.top(1)[0].made < 0.02


def test_integers_between_quantized_layers_are_dequantized():
    graph = """(float[n, 8] x) => (float[] y) <float s = {0.05}, float t = {0.01}, int8 z = {0}> {
        i = QuantizeLinear(x, s, z)
        [first] h = QLinearMatMul(i, s, z, a, t, z, s, z)
        [second] o = QLinearMatMul(h, s, z, b, t, z, s, z)
        y = DequantizeLinear(o, s, z)
    }"""
    a, b = (np.rint(WEIGHTS[name] * 50).astype("int8") for name in ("wq", "wk"))
    plain = "(float[n, 8] x) => (float[] y) { [first] h = MatMul(x, a) [second] y = MatMul(h, b) }"
    save("a.onnx", plain, a=a / np.float32(100), b=b / np.float32(100))
    found = debug.compare_models("a.onnx", save("b.onnx", graph, a=a, b=b), X)
    assert [each.name for each in found.layers] == ["first", "second"]
    assert all(1e-3 < each.made < 0.1 for each in found.layers)
    assert debug.compare_models("b.onnx", "onnxruntime", X, max_error=0.01).agrees


def test_against_onnxruntime_with_the_same_random_numbers(capsys):
    graph = GRAPH.replace("[act] r = Relu(k)", "noise = RandomNormalLike(k) r = Add(k, noise)")
    save("a.onnx", graph, **WEIGHTS)
    assert cli.main(["compare", "a.onnx", "--against", "onnxruntime", "--shape", "5,8"]) == 0
    assert "the outputs agree" in capsys.readouterr().out


def test_the_viewer_is_coloured_by_the_layers_errors(tmp_path):
    save("b.onnx", GRAPH, **coarse("wk"))
    assert cli.main(["compare", "a.onnx", "b.onnx", "--input", "x.npy", "--html", "a.html"]) == 1
    made = debug.compare_models("a.onnx", "b.onnx", X).top(1)[0].made
    page = (tmp_path / "a.html").read_text()
    assert "error made" in page and "the outputs differ" in page and f"{made:.9f}"[:7] in page


def test_against_bfloat16_only_products_make_errors():
    found = debug.compare_models("a.onnx", "bfloat16", X)
    assert [each.name for each in found.layers if each.made] == ["query", "key", "out"]
    assert found.agrees and 1e-4 < found.outputs["y"] < 1e-2
    flags = ["--input", "x.npy", "--precision", "bfloat16", "-o", "y.npz"]
    assert cli.main(["run", "a.onnx", *flags]) == 0
    assert np.array_equal(np.load("y.npz")["y_output"], mx.load("a.onnx", precision="bfloat16")(X))


@pytest.mark.parametrize("mode", ["naive", "none"])
def test_a_checkpoint_that_mxnets_quantizer_made(mode):
    net, weights = (
        sym.var("data"),
        {f"{name}_weight": mx.nd.array(x) for name, x in WEIGHTS.items()},
    )
    weights["wk_weight"][0, 0] = 30  # which leaves its other weights few steps
    for name in WEIGHTS:
        net = sym.tanh(sym.FullyConnected(net, num_hidden=8, no_bias=True, name=name))
    mx.model.save_checkpoint("a", 0, net, weights, {})
    calibration = {"calib_mode": mode, "calib_data": mx.io.NDArrayIter(X, batch_size=16)}
    made = mx.contrib.quantization.quantize_model(net, weights, {}, label_names=None, **calibration)
    mx.model.save_checkpoint("b", 0, *made)
    found = debug.compare_models("a", "b", X)
    assert found.top(1)[0].name == "wk" and found.top(1)[0].made < 0.2 and not found.unpaired


def test_rounding_that_the_model_amplifies_is_called_so():
    graph = "(float[n, 8] x) => (float[] y) { h = Mul(x, w) y = Floor(h) }"
    ones = np.ones(8, "float32")
    sides = save("a.onnx", graph, w=ones), save("b.onnx", graph, w=np.nextafter(ones, 0 * ones))
    found = debug.compare_models(*sides, ones[None])
    assert not found.agrees and "amplifies" in found.verdict


def test_a_nan_is_made_once():
    broken = WEIGHTS["wk"].copy()
    broken[0, 0] = np.nan
    found = debug.compare_models("a.onnx", save("b.onnx", GRAPH, **WEIGHTS | {"wk": broken}), X)
    assert [each.name for each in found.layers if each.made] == ["key"] and not found.agrees


@pytest.mark.parametrize(
    "words, complaint",
    [
        ("a.onnx", "or one model and --against"),
        ("a.onnx a.onnx --input x=x.npy --html x.npy", "would be overwritten"),
        ("a.onnx a.onnx", "need a shape: x"),
        ("a.onnx a.onnx --input x.npy --rtol 1", "--max-error is the tolerance"),
        ("a.onnx far.npz --input x.npy", "no tensor in common"),
        ("a.onnx far.npz", "no value is given for x"),
        ("far.npz --against onnxruntime", "name a model"),
    ],
)
def test_mistakes(words, complaint, capsys):
    np.savez("far.npz", other=np.ones(3))
    assert cli.main(["compare", *words.split()]) == 1
    assert complaint in capsys.readouterr().err

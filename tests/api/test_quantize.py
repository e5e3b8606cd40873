import numpy as np
import onnx
import pytest
from importing import on_onnx_runtime, random, save

import glassnet as mx
from glassnet import sym
from glassnet.tools import cli


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def quantize(budget, model="m.onnx", samples="s.npz", output="q.onnx"):
    return cli.main(
        ["quantize", model, "--samples", samples, f"--max-error={budget}", "-o", output]
    )


def error_on(x):
    """By ONNX Runtime, which glassnet agrees with."""
    onnx.checker.check_model("q.onnx", full_check=True)
    want, got = (on_onnx_runtime(path, {"x": x})[0] for path in ("m.onnx", "q.onnx"))
    assert np.linalg.norm(mx.load("q.onnx")(x) - got) < 5e-3 * np.linalg.norm(got)
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def operators():
    return {node.name: node.op_type for node in onnx.load("q.onnx").graph.node}


def test_every_kind_of_product_in_an_old_opset(capsys):
    graph = """(float[n, 3, 8, 8] x) => (float[n, 5] y) {
        [conv] c = Conv<pads = [1, 0, 1, 0], strides = [2, 1]>(x, kernel, bias)
        [twin] d = Conv<dilations = [2, 1], pads = [2, 0, 2, 0], strides = [2, 1]>(x, kernel)
        m = Max(c, d)
        [grouped] g = Conv<group = 2>(m, halves)
        f = Flatten(g)
        [gemm] h = Gemm<transB = 1, alpha = 0.5, beta = 2.0>(f, wide, row)
        shared = Transpose(last)
        [matmul] y = MatMul(h, shared)
    }"""
    weights = {"kernel": (4, 3, 3, 2), "bias": (4,), "halves": (4, 2, 1, 1), "wide": (9, 112)}
    weights |= {"row": (1, 9), "last": (5, 9)}
    save("m.onnx", graph, opset=11, **{name: random(*shape) for name, shape in weights.items()})
    np.savez("s.npz", x=random(40, 3, 8, 8) + 1)
    assert quantize(0.1) == 0
    assert "4 of 4 quantized" in capsys.readouterr().out
    assert 1e-3 < error_on(random(9, 3, 8, 8) + 1) < 0.04
    assert [operators()[name] for name in ("gemm", "matmul")] == ["MatMulInteger"] * 2
    assert {"kernel", "wide", "last"}.isdisjoint(mx.load("q.onnx").params)


def delicate():
    """Only the difference of the second layer's two halves reaches the output."""
    graph = """(float[n, 16] x) => (float[n, 8] y) {
        [sturdy] h = MatMul(x, first)
        [delicate] both = MatMul(h, second)
        a, b = Split<axis = 1, num_outputs = 2>(both)
        y = Sub(a, b)
    }"""
    common = 30 * random(16, 8)
    save(
        "m.onnx", graph, first=random(16, 16), second=np.hstack([common + random(8, 16).T, common])
    )
    np.savez("s.npz", x=random(64, 16))


def test_the_harmful_layer_stays_in_float(capsys):
    delicate()
    assert quantize(0.03) == 0
    assert capsys.readouterr().out.splitlines()[-1].endswith("  delicate")
    assert (operators()["sturdy"], operators()["delicate"]) == ("MatMulInteger", "MatMul")
    assert error_on(random(3, 16)) < 0.03


def test_a_budget_that_cannot_be_met_writes_nothing(capsys, tmp_path):
    delicate()
    assert quantize(1e-4) == 1
    assert "0.0001 cannot be met" in capsys.readouterr().err and not (tmp_path / "q.onnx").exists()


def test_the_judges_are_samples_that_did_not_calibrate(capsys):
    save("m.onnx", "(float[n, 4, 5] x) => (float[n, 4, 5] y) { y = Conv(x, w) }", w=random(4, 4, 1))
    np.savez("s.npz", x=np.concatenate([random(8, 4, 5), 9 * random(8, 4, 5)]))
    assert quantize(0.1) == 1 and "cannot be met" in capsys.readouterr().err


def test_outlier_channels_with_large_weights():
    graph = """(float[n, 6, 128] x) => (float[n, 6, 31] y) {
        h = MatMul(x, w)
        lost, y = Split<axis = 2>(h, sizes)
    }"""
    sizes, weights = np.ones(128, "float32"), random(128, 32)
    sizes[[3, 70]], weights[[3, 70]] = 300, 0
    weights[[3, 70], 0] = 3000
    save("m.onnx", graph, w=weights, sizes=np.array([1, 31]))
    np.savez("s.npz", x=random(32, 6, 128) * sizes)
    assert quantize(0.03) == 0 and "Gather" in operators().values()
    assert error_on(random(2, 6, 128) * sizes) < 0.03


def test_a_checkpoint_and_a_plain_array():
    net = sym.FullyConnected(sym.var("x"), num_hidden=8, no_bias=True, name="fc")
    mx.model.save_checkpoint("m", 0, net, {"fc_weight": random(8, 16)}, {})
    np.save("s.npy", random(32, 16))
    assert quantize(0.05, "m", "s.npy") == 0
    x = random(3, 16)
    assert (
        0
        < np.linalg.norm(mx.load("q.onnx")(x) - mx.load("m")(x))
        < 0.05 * np.linalg.norm(mx.load("m")(x))
    )


@pytest.mark.parametrize(
    "arrays, flags, complaint",
    [
        ({"x": random(3, 16)}, {}, "4 samples or more"),
        ({"z": random(8, 16)}, {}, "no array for x"),
        ({"x": random(8, 15)}, {}, "15"),
        ({"x": random(8, 16) * np.nan}, {}, "brings NaN"),
        ({}, {"output": "m.onnx"}, "would be overwritten"),
        ({}, {"output": "absent/q.onnx"}, "a folder that exists"),
    ],
)
def test_mistakes(arrays, flags, complaint, capsys):
    delicate()
    np.savez("s.npz", **arrays)
    assert quantize(0.1, **flags) == 1 and complaint in capsys.readouterr().err

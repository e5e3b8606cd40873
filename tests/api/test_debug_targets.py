"""Monitors on loaded models and Gluon blocks, inside loops, and on quantized tensors."""

import numpy as np
import onnx
import pytest
from importing import random, save
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx
from glassnet import autograd, debug, gluon, nd, sym
from glassnet.graph.network import provenance
from glassnet.tools import cli

X, W = random(4, 3), random(3, 3)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_loaded_model_by_its_files_names():
    graph = "(float[n, 3] x) => (float[] y) { [a] h = MatMul(x, w) [b] y = Log(h) }"
    model = mx.load(save("m.onnx", graph, w=W))
    plain = model(X)
    with debug.statistics(model, "h$") as rows:
        assert_array_equal(model(X), plain)
        with pytest.raises(mx.MXNetError, match="do not nest"), debug.find_nan(model):
            pass
    model(X)
    assert [(row.name, row.max) for row in rows] == [("a_output", model(X, outputs="h").max())]
    with pytest.raises(debug.NonFiniteError) as caught, debug.find_nan(model):
        model(X)
    assert caught.value.node == "b"
    with debug.record(model, "r.npz"):
        model(X), model(-X)
    assert_array_equal(np.load("r.npz")["x#2"], -X)


def test_modules_come_from_metadata_or_from_names():
    proto = onnx.load(save("m.onnx", "(float[3] x) => (float[] y) { h = Elu(x) y = Neg(h) }"))
    first, second = proto.graph.node
    first.metadata_props.add(key="pkg.torch.onnx.name_scopes", value="['', 'net', 'net.a', 'elu']")
    second.name = "/net/b.0/Neg"
    onnx.save(proto, "m.onnx")
    nodes = [each for each in mx.load("m.onnx").symbol._network().nodes if not each.is_variable]
    assert list(dict.fromkeys(map(provenance.module, nodes))) == ["net.a", "net.b.0"]


class Net(gluon.HybridBlock):
    def __init__(self):
        super().__init__(prefix="net_")
        self.first = gluon.nn.Dense(2, prefix="first_", weight_initializer="ones")
        self.second = gluon.nn.Dense(1, prefix="second_")

    def hybrid_forward(self, F, x):
        return self.second(F.sqrt(self.first(x), name="root"))


@pytest.mark.parametrize("is_hybrid, culprit", [(True, "net_root"), (False, "net")])
def test_a_gluon_block(is_hybrid, culprit):
    (net := Net()).initialize()
    net.hybridize(is_hybrid)
    with debug.statistics(net) as rows:
        net(nd.ones((1, 3)))
    assert len(rows) == 3 and [row.mean for row in rows[:2]] == pytest.approx([3, 3**0.5])
    for x, node in ((-1, culprit), (np.nan, "data")):
        with pytest.raises(debug.NonFiniteError) as caught, debug.find_nan(net):
            net(nd.full((1, 3), x))
        assert caught.value.node == node
    net.second.bias.set_data(nd.array([np.inf]))
    with pytest.raises(debug.NonFiniteError, match="second_bias"), debug.find_nan(net):
        net(nd.ones((1, 3)))
    with debug.record(net, "r.npz"):
        net(nd.ones((1, 3))), net(nd.zeros((1, 3)))
    assert {"data", "data#2", "first_weight#2"} <= set(np.load("r.npz"))


def test_the_gradients_of_a_hybridized_block():
    (net := Net()).initialize()
    net.hybridize()
    with pytest.raises(debug.NonFiniteError) as caught, debug.find_nan(net):
        with autograd.record():
            y = net(nd.zeros((1, 3)))
        y.backward()
    assert (caught.value.node, caught.value.backward) == ("net_root", True)


def looping():
    def step(item, total):
        total = sym.elemwise_add(total, sym.log(item, name="log"), name="add")
        return total, total

    totals, _ = sym.contrib.foreach(step, sym.var("x"), sym.var("start"), name="loop")
    return totals.simple_bind(mx.cpu(), x=(3, 2), start=(2,))


def test_a_loop_step_by_step_forward_and_backward():
    executor, x = looping(), np.float32([[1, 2], [3, 4], [5, 6]])
    with debug.statistics(executor, "add|log", inside_loops=True) as rows:
        executor.forward(is_train=True, x=x)
        executor.backward()
    found = {row.name: row for row in rows}
    assert [found[f"add_output[{n}]"].max for n in range(3)] == pytest.approx(np.log([2, 8, 48]))
    assert found["log_backward_output[1]"].max == pytest.approx(2 / 3)
    for _ in range(2):  # and as before, once the monitor is gone
        assert_allclose(executor.outputs[0].asnumpy(), np.log(x).cumsum(0), rtol=1e-6)
        assert_allclose(executor.grad_dict["x"].asnumpy(), [[3], [2], [1]] / x, rtol=1e-6)
        executor.forward(is_train=True, x=(x := x + 1))
        executor.backward()
    x[2, 0] = -1
    looking = debug.find_nan(executor, inside_loops=True)
    with pytest.raises(debug.NonFiniteError, match="in step 2") as caught, looking:
        executor.forward(x=x)
    assert caught.value.node == "log"


def test_quantized_tensors_show_their_real_values():
    graph = """(float[n, 3] x) => (float[] y, float[] z) <float step = {0.05}, uint8 zero = {100}> {
        [static] q = QuantizeLinear(x, step, zero)
        y = DequantizeLinear(q, step, zero)
        [dynamic] d, scale, offset = DynamicQuantizeLinear(x)
        [product] sums = MatMulInteger(d, w, offset)
        wide = Cast<to = 1>(sums)
        scales = Mul(scale, columns)
        z = Mul(wide, scales)
    }"""
    columns = abs(W).max(0) / 127
    model = mx.load(save("m.onnx", graph, w=np.rint(W / columns).astype("int8"), columns=columns))
    with debug.record(model, "r.npz"):
        y, z = model(X)
    with debug.statistics(model, "q$") as rows:
        model(X)
    assert (rows[0].min, rows[0].max) == (y.min(), y.max())
    recorded = np.load("r.npz")
    assert_array_equal(recorded["static_output"], y)
    assert_allclose(recorded["product_output"], z, rtol=1e-6)
    for key, want in ("dynamic_output", X), ("w", W):
        assert_allclose(recorded[key], want, atol=0.02)
    assert model(X, outputs="q").dtype == "uint8"


def test_a_run_that_fails_gives_all_three_reports(capsys):
    graph = """(float[1] x, float[1] unread) => (float[] y) {
        [root] r = Sqrt(x)
        size = Cast<to = 7>(r)
        index = Add(size, far)
        y = Gather(x, index)
    }"""
    save("m.onnx", graph, far=np.array([5]))
    np.savez("in.npz", x=[-1], unread=[0])
    flags = "--input in.npz --record r.npz --monitor --find-nan"
    assert cli.main(["run", "m.onnx", *flags.split()]) == 1
    printed = capsys.readouterr()
    assert "root (sqrt, m.onnx) made 1 NaN" in printed.out and "error" in printed.err
    assert printed.out.count("root_output") == 2 and np.isnan(np.load("r.npz")["root_output"])

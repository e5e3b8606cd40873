"""A graph with sparse arguments computes what it does with dense ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glassnet as mx
from glassnet import autograd, gluon, nd, sym

X, W = sym.var("x"), sym.var("w")
WIDE = 2**40

GRAPHS = {
    "dot": (sym.dot(X, W), "default", "default"),
    "transposed": (sym.dot(X, W, transpose_a=True), "row_sparse", "default"),
    "on the right": (sym.dot(W, X, transpose_b=True), "csr", "default"),
    "mapped": (sym.dot(sym.tanh(X * 2), W * 3), "default", "default"),
    "scaled": (sym.sqrt(X * X) * W, "csr", "row_sparse"),
    "by a row": (sym.broadcast_mul(X, W.sum(0)), "csr", "row_sparse"),
    "sliced": (sym.dot(sym.slice(X + X.sin(), begin=(1, 0), end=(3, 4)), W), "default", "default"),
    "joined": (sym.dot(sym.concat(X, -X, dim=0), W), "default", "default"),
    "folded": (sym.broadcast_add(X.mean(0) + X.norm(axis=1), W), "default", "default"),
    "dense": (sym.exp(X) + W, "default", "default"),
    "cast": (sym.cast_storage(X + W, "csr"), "csr", "csr"),
    "retained": (sym.sparse.retain(X + W, sym.arange(2)), "row_sparse", "row_sparse"),
}


def samples():
    rng = np.random.RandomState(0)
    for density in 0.5, 0, 0.1, 1:
        yield nd.array((rng.rand(4, 4) < density) * rng.randn(4, 4)), nd.array(rng.randn(4, 4))


@pytest.mark.parametrize("stype", ["csr", "row_sparse"])
@pytest.mark.parametrize("name", GRAPHS)
def test_executors(name, stype):
    graph, *formats = GRAPHS[name]
    options = {"grad_req": {"w": "write"}, "x": (4, 4), "w": (4, 4)}
    dense = graph.simple_bind(mx.cpu(), **options)
    sparse = graph.simple_bind(mx.cpu(), stype_dict={"x": stype}, **options)
    (output,) = sparse.outputs
    assert (sparse.arg_dict["x"].stype, output.stype) == (stype, formats[stype != "csr"])
    for x, w in samples():
        for executor in dense, sparse:
            executor.backward(executor.forward(True, x=x, w=w)[0] + 1)
        assert_allclose(output.asnumpy(), dense.outputs[0].asnumpy(), atol=1e-5)
        assert_allclose(sparse.grad_dict["w"].asnumpy(), dense.grad_dict["w"].asnumpy(), atol=1e-4)


@pytest.mark.parametrize("name", GRAPHS)
def test_hybridized_blocks(name):
    graph, stype, _ = GRAPHS[name]
    block = gluon.SymbolBlock(graph, [X, W])
    for x, w in samples():
        found = []
        for given in x, x.tostype("csr"):
            w.attach_grad()
            with autograd.record():
                output = block(given, w)
            output.backward()
            found.append((output.asnumpy(), w.grad.asnumpy()))
        assert output.stype == stype
        for ours, expected in zip(*found):
            assert_allclose(ours, expected, atol=1e-5)


@pytest.mark.parametrize("stype", ["csr", "row_sparse", "default"])
def test_a_sparse_argument_gets_its_gradient_in_any_format(stype):
    x, w = next(samples())
    gradient = nd.ones((4, 4)).tostype(stype)
    executor = sym.dot(X, W).bind(mx.cpu(), [x.tostype("csr"), w], {"x": gradient}, "add")
    executor.forward(True)
    executor.backward()
    assert_allclose(gradient.asnumpy(), 1 + np.ones((4, 4)) @ w.asnumpy().T, atol=1e-6)


def test_a_matrix_too_wide_to_be_dense():
    x = nd.sparse.csr_matrix(([3, -4], [7, WIDE - 1], [0, 2, 2]), shape=(2, WIDE))
    mapped, length = sym.Group([sym.abs(X + X), X.norm(axis=1)]).eval(x=x)
    assert mapped.data.asnumpy().tolist() == [6, 8] and length.asnumpy().tolist() == [5, 0]


def test_a_module_takes_csr_batches_of_any_size():
    graph = sym.dot(sym.var("data", stype="csr"), sym.var("w", shape=(4, 4)))
    module = mx.mod.Module(graph, label_names=None)
    module.bind([("data", (4, 4))], for_training=False)
    for rows, (x, w) in zip((2, 4, 1, 3), samples()):
        module.set_params({"w": w}, {})
        module.forward(mx.io.DataBatch([x[:rows].tostype("csr")]))
        assert_allclose(module.get_outputs()[0].asnumpy(), nd.dot(x[:rows], w).asnumpy(), atol=1e-6)


def test_monitors_and_descriptions():
    executor, seen = (
        sym.dot(X, W, name="d").simple_bind(
            mx.cpu(), "null", stype_dict={"x": "csr"}, x=(1, 2), w=(2, 1)
        ),
        {},
    )
    executor.set_monitor_callback(lambda name, array: seen.update({name: array.asnumpy()}), True)
    executor.forward(x=nd.array([[0, 3]]), w=nd.array([[1], [2]]))
    assert seen["x's values"] == 3 and seen["d_output"] == 6
    assert "dot" in executor.debug_str()


def test_factors_that_do_not_fit_are_refused():
    x = nd.ones((2, 3)).tostype("csr")
    for gradients in None, {"w": nd.zeros((4, 1), stype="row_sparse")}:
        with pytest.raises(mx.MXNetError, match="axes of sizes 3 and 4"):
            sym.dot(X, W).bind(mx.cpu(), [x, nd.ones((4, 1))], gradients).forward()


def test_inference_refuses_a_cast_to_csr_without_two_axes():
    with pytest.raises(mx.MXNetError, match=r"two axes, so it cannot have shape \(3,\)"):
        mx.sym.cast_storage(mx.sym.var("x"), stype="csr").infer_shape(x=(3,))

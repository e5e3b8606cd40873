"""An update leaves alone the rows that a sparse gradient lacks. The values are MXNet's."""

import tracemalloc

import numpy as np
import pytest

import glassnet as mx
from glassnet import autograd, gluon, nd, sym

SIZES = {"input_dim": 4, "output_dim": 1}
LAZY, DENSE = [0.94, 0.8266, 0.94, 1], [0.8766, 0.8266, 0.9211, 0.9711]


def trained(output, batches, contexts="cpu", **options):
    module = mx.mod.Module(sym.MakeLoss(output), label_names=None, context=contexts)
    module.bind([("data", batches[0].shape)])
    module.set_params({"t_weight": mx.nd.ones((4, 1))}, {})
    options |= {"learning_rate": 0.1, "wd": 0.1, "momentum": 0.9}
    module.init_optimizer(optimizer_params=options)
    for batch in batches:
        module.forward_backward(mx.io.DataBatch([batch]))
        module.update()
    return module.get_params()[0]["t_weight"].asnumpy().ravel()


def looked_up(*sparse_grads):
    data, table = sym.var("data"), sym.var("t_weight")
    parts = [sym.Embedding(data, table, sparse_grad=each, **SIZES) for each in sparse_grads]
    return sym.add_n(*parts) / len(parts)


def masked(rows):
    """The same rows, whose number only a run can tell."""
    return sym.contrib.boolean_mask(rows, sym.var("data") + 1)


def across_segments():
    late = sym.Embedding(masked(sym.var("data")), sym.var("t_weight"), sparse_grad=True, **SIZES)
    return (masked(looked_up(True)) + late) / 2


@pytest.mark.parametrize(
    "output, options, expected",
    [
        (looked_up(True), {}, LAZY),
        (looked_up(True), {"contexts": "cpu(0), cpu(1)"}, LAZY),
        (looked_up(True, True), {}, LAZY),
        (across_segments(), {}, LAZY),
        (masked(looked_up(True)), {}, LAZY),
        (sym.contrib.SparseEmbedding(sym.var("data"), name="t", **SIZES), {}, LAZY),
        (looked_up(True), {"lazy_update": False}, DENSE),
        (looked_up(True, False), {}, DENSE),
    ],
)
def test_embeddings(output, options, expected):
    output = sym.load_json(output.tojson())
    found = trained(output, [mx.nd.array([0, 1]), mx.nd.array([1, 2])], **options)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("stype, expected", [("csr", LAZY), ("default", DENSE)])
@pytest.mark.parametrize("prepare", [lambda x: x, lambda x: sym.sqrt(x * 1)])
def test_products_of_sparse_data(stype, expected, prepare):
    output = sym.dot(prepare(sym.var("data", stype=stype)), sym.var("t_weight", shape=(4, 1)))
    batches = [mx.nd.array(np.eye(4)[rows]).tostype(stype) for rows in ([0, 1], [1, 2])]
    np.testing.assert_allclose(trained(output, batches), expected, rtol=1e-5)


def test_a_row_that_is_looked_up_decays_although_its_gradient_is_zero():
    found = trained(looked_up(True) * 0, [nd.array([0, 9])])
    np.testing.assert_allclose(found, [0.99, 1, 1, 0.99], rtol=1e-6)


def test_a_module_keeps_the_format_that_a_weight_declares():
    table = sym.var("t_weight", stype="row_sparse")
    output = sym.Embedding(sym.var("data"), table, sparse_grad=True, **SIZES)
    module = mx.mod.Module(sym.MakeLoss(output), label_names=None)
    module.bind([("data", (2,))])
    module.init_params(mx.init.One())
    module.init_optimizer(optimizer="ftrl")  # which would clear every row that it visited
    before = module.get_params()[0]["t_weight"]
    module.forward_backward(mx.io.DataBatch([nd.array([2, 2])]))
    module.update()
    after = module.get_params()[0]["t_weight"]
    assert after.stype == "row_sparse" and after.indices.size == 4
    assert (after.asnumpy() != before.asnumpy()).ravel().tolist() == [False, False, True, False]


class Table(gluon.HybridBlock):
    def __init__(self, stype):
        super().__init__()
        self.table = self.params.get("t", shape=(4, 1), init="ones", grad_stype=stype)

    def hybrid_forward(self, F, data, table):
        return F.Embedding(data, table, sparse_grad=True, **SIZES)


class Product(Table):
    def hybrid_forward(self, F, data, table):
        return F.dot(F.sqrt(data), table)


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("kind", [Table, Product])
@pytest.mark.parametrize("stype, expected", [("row_sparse", LAZY), ("default", DENSE)])
def test_gluon(kind, hybrid, stype, expected):
    block = kind(stype)
    block.initialize()
    block.hybridize(hybrid)
    options = {"learning_rate": 0.1, "wd": 0.1, "momentum": 0.9}
    trainer = gluon.Trainer(block.collect_params(), "sgd", options)
    for rows in [0, 1], [1, 2]:
        data = nd.array(rows) if kind is Table else nd.array(np.eye(4)[rows]).tostype("csr")
        with autograd.record():
            output = (block(data) + block(data)) / 2
        output.backward()
        trainer.step(2)
    np.testing.assert_allclose(block.table.data().asnumpy().ravel(), expected, rtol=1e-5)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_row_gradients_are_summed_and_added(dtype):
    table = nd.ones((4, 1), dtype=dtype)
    table.attach_grad("add", "row_sparse")
    for rows in [[3, 0], [3, -5]], [3, 2], []:
        with autograd.record():
            output = nd.Embedding(nd.array(rows), table.copy(), sparse_grad=True, **SIZES)
        output.backward()
    assert table.grad.indices.asnumpy().tolist() == [0, 2, 3] and table.grad.dtype == table.dtype
    assert table.grad.data.asnumpy().ravel().tolist() == [2, 1, 3]


def test_a_row_sparse_parameter_is_trained_through_its_rows():
    table = gluon.Parameter("t", shape=(4, 1), stype="row_sparse", grad_stype="row_sparse")
    table.initialize("ones")
    trainer = gluon.Trainer([table], "sgd", {"learning_rate": 0.1, "wd": 0.1, "momentum": 0.9})
    for rows in map(nd.array, ([0, 1], [1, 2])):
        with autograd.record():
            output = nd.Embedding(rows, table.row_sparse_data(rows), sparse_grad=True, **SIZES)
        output.backward()
        trainer.step(2)
    np.testing.assert_allclose(table.data().asnumpy().ravel(), LAZY, rtol=1e-5)


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adagrad"])
@pytest.mark.parametrize("stype", ["default", "row_sparse"])
def test_a_step_allocates_nothing_as_large_as_the_table(optimizer, stype):
    rows, width = 200_000, 4
    data, table = sym.var("data", stype="csr"), sym.var("t", shape=(rows, width), stype=stype)
    output = sym.dot(data, table) + sym.Embedding(
        sym.var("ids"), table, rows, width, sparse_grad=True
    )
    module = mx.mod.Module(sym.MakeLoss(output), ["data", "ids"], None)
    module.bind([("data", (2, rows)), ("ids", (2,))])
    module.set_params({"t": nd.ones((rows, width))}, {})
    module.init_optimizer(optimizer=optimizer)
    matrix = nd.sparse.csr_matrix(([1, 2, 3], [5, 9, 5], [0, 2, 3]), shape=(2, rows))

    def step():
        module.forward_backward(mx.io.DataBatch([matrix, nd.array([9, 4])]))
        module.update()

    step()
    tracemalloc.start()
    step()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows
    changed = (module.get_params()[0]["t"].asnumpy() != 1).any(1)
    assert np.flatnonzero(changed).tolist() == [4, 5, 9]

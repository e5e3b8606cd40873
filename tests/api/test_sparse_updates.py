"""A Module leaves alone the rows that a sparse gradient lacks. The values are MXNet's."""

import numpy as np
import pytest

import glassnet as mx
from glassnet import sym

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


@pytest.mark.parametrize(
    "output, options, expected",
    [
        (looked_up(True), {}, LAZY),
        (looked_up(True), {"contexts": "cpu(0), cpu(1)"}, LAZY),
        (looked_up(True, True), {}, LAZY),
        (sym.contrib.SparseEmbedding(sym.var("data"), name="t", **SIZES), {}, LAZY),
        (looked_up(True), {"lazy_update": False}, DENSE),
        (looked_up(True, False), {}, DENSE),
    ],
)
def test_embeddings(output, options, expected):
    output = sym.load_json(output.tojson())
    found = trained(output, [mx.nd.array([0, 1]), mx.nd.array([1, 2])], **options)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.filterwarnings("ignore:an operation without a sparse form")
@pytest.mark.parametrize("stype, expected", [("csr", LAZY), ("default", DENSE)])
@pytest.mark.parametrize("prepare", [lambda x: x, lambda x: sym.sqrt(x * 1)])
def test_products_of_sparse_data(stype, expected, prepare):
    output = sym.dot(prepare(sym.var("data", stype=stype)), sym.var("t_weight", shape=(4, 1)))
    batches = [mx.nd.array(np.eye(4)[rows]).tostype(stype) for rows in ([0, 1], [1, 2])]
    np.testing.assert_allclose(trained(output, batches), expected, rtol=1e-5)

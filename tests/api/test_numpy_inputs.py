"""NumPy arrays serve wherever a batch or a parameter does."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx
from glassnet import gluon, nd, sym

X = np.arange(6.0).reshape(2, 3)
W = np.arange(12, dtype="float32").reshape(4, 3)
LABELS = np.array([3, 0])


def dense():
    return sym.FullyConnected(sym.var("data"), num_hidden=4, no_bias=True, name="fc")


def assert_product(array, dtype="float32"):
    assert_array_equal(array.asnumpy(), (X @ W.T).astype(dtype), strict=True)


def test_asarray_copies_once():
    array = nd.ones((512, 512))
    tracemalloc.start()
    values = np.asarray(array)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert values.nbytes <= peak < 1.1 * values.nbytes
    values[...] = 2
    assert array.asnumpy().max() == 1


@pytest.mark.parametrize("data", [X, X.astype("uint8"), X.astype(">i2"), np.asfortranarray(X)])
def test_bound_data_takes_the_dtype_of_the_weights(data):
    assert_product(dense().eval(data=data, fc_weight=W)[0])
    assert_product(dense().bind("cpu", [data, nd.array(W, dtype="f8")]).forward()[0], "float64")


def test_bound_integers_arrive_exactly():
    large = np.array([2**40 + 1])
    assert_array_equal(sym.identity(sym.var("x")).eval(x=large)[0].asnumpy(), large, strict=True)
    for values in (large, np.array([0.5])):
        with pytest.raises(mx.MXNetError, match="x has dtype int32, which cannot hold"):
            sym.identity(sym.var("x", dtype="int32")).eval(x=values)


def test_a_gradient_cannot_go_to_a_copy():
    with pytest.raises(mx.MXNetError, match="fc_weight in args_grad must be an NDArray"):
        dense().bind("cpu", [X, W], {"fc_weight": np.zeros_like(W)})


@pytest.mark.parametrize("contexts", ["cpu", "cpu(0),cpu(1)"])
def test_a_module_trains_as_on_ndarrays(contexts):
    def trained(convert):
        module = mx.mod.Module(sym.SoftmaxOutput(dense(), name="softmax"), context=contexts)
        module.bind([("data", X.shape)], [("softmax_label", LABELS.shape)])
        module.set_params({"fc_weight": convert(W / 99)}, {})
        module.init_optimizer()
        batch, metric = mx.io.DataBatch([convert(X)], [convert(LABELS)]), mx.metric.Accuracy()
        module.forward_backward(batch)
        module.update()
        module.update_metric(metric, batch.label)
        return module.get_params()[0]["fc_weight"].asnumpy().tolist(), metric.get()

    assert trained(np.asarray) == trained(nd.array)


def test_a_checkpoint_takes_numpy_weights(tmp_path):
    mx.model.save_checkpoint(tmp_path / "m", 0, dense(), {"fc_weight": W}, {})
    assert_array_equal(mx.model.load_params(tmp_path / "m", 0)[0]["fc_weight"].asnumpy(), W)


def test_a_pass_takes_numpy_weights():
    norm = sym.BatchNorm(dense(), eps=1.0, name="bn")
    args = {"fc_weight": W, "bn_gamma": np.ones(4), "bn_beta": np.zeros(4)}
    aux = {"bn_moving_mean": np.zeros(4), "bn_moving_var": np.full(4, 3)}
    folded = norm.optimize_for("fold_batch_norm", args, aux)
    assert_allclose(folded.eval(data=X, **args)[0].asnumpy(), X @ W.T / 2)


def test_a_metric_takes_a_lone_array():
    metric = mx.metric.Accuracy()
    metric.update(LABELS, X @ W.T)
    assert metric.get() == ("accuracy", 0.5)


@pytest.mark.parametrize("hybridized", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_blocks_and_losses(hybridized, dtype):
    net, loss = gluon.nn.Dense(4, use_bias=False, prefix="fc_", dtype=dtype), gluon.loss.L2Loss()
    net.collect_params().load_dict({"fc_weight": W.astype(dtype)}, ctx="cpu(1)")
    net.hybridize(hybridized), loss.hybridize(hybridized)
    assert_product(net(X), dtype)
    assert net(X).context == mx.cpu(1)
    assert loss(net(X), (X @ W.T).astype(int) + 2).asnumpy().tolist() == [2, 2]


def test_a_symbol_block():
    block = gluon.SymbolBlock(dense(), sym.var("data"))
    block.collect_params().load_dict({"fc_weight": W})
    assert_product(block(X))


def test_recurrent_layers_and_cells():
    steps, layer, cell = X.reshape(2, 1, 3), gluon.rnn.GRU(2), gluon.rnn.GRUCell(2)
    layer.initialize(), cell.initialize()
    for run in (layer, lambda x: cell.unroll(2, x, layout="TNC", merge_outputs=True)[0]):
        assert_allclose(run(steps).asnumpy(), run(nd.array(steps)).asnumpy())


def test_a_users_block_keeps_large_indices_and_its_own_numpy_arguments():
    class Probe(gluon.HybridBlock):
        def hybrid_forward(self, F, x, extra=None):
            return x, extra

    assert Probe()(np.array([2**24 + 1]))[0].asscalar() == 2**24 + 1
    assert Probe()(nd.ones(1), X)[1] is X

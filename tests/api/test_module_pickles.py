"""A pickled or copied module goes on exactly as the original does."""

import copy
import logging
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import glassnet as mx
from glassnet import nd, sym

COPIES = [lambda module: pickle.loads(pickle.dumps(module)), copy.deepcopy]


def network(length=None):
    hidden = sym.FullyConnected(sym.var("data"), num_hidden=2, flatten=False, name="fc")
    return sym.MakeLoss(sym.BatchNorm(hidden, axis=-1, name="bn").sin()), ["data"], None


def chain():
    second = mx.mod.Module(network()[0], label_names=None)
    first = mx.mod.Module(sym.FullyConnected(sym.var("data"), num_hidden=3), label_names=None)
    return mx.mod.SequentialModule().add(first).add(second, auto_wiring=True)


KINDS = {
    "plain": lambda: mx.mod.Module(*network()),
    "contexts": lambda: mx.mod.Module(*network(), logging.getLogger("a"), [mx.cpu(1), mx.cpu(2)]),
    "buckets": lambda: mx.mod.BucketingModule(network, 3),
    "chain": chain,
}


def step(module, length=3):
    data = nd.sin(nd.arange(4 * length * 3)).reshape(4, length, 3)
    module.forward_backward(mx.io.DataBatch([data], None, 0, None, length, [("data", data.shape)]))
    module.update()
    return {name: array.asnumpy() for name, array in module.get_params()[0].items()}


def started(module, kvstore="local"):
    module.bind([("data", (4, 3, 3))])
    module.init_params(mx.init.Normal(1))
    module.init_optimizer(kvstore, "adam", {"learning_rate": 0.1})
    return module


@pytest.mark.parametrize("duplicate", COPIES)
@pytest.mark.parametrize("kind", KINDS)
def test_training_goes_on(kind, duplicate):
    module, lengths = started(duplicate(KINDS[kind]())), (3, 3 if kind == "chain" else 2)
    for length in lengths:
        step(module, length)
    twin = duplicate(module)
    assert twin.logger is module.logger and twin.data_shapes == module.data_shapes
    for length in lengths:
        np.testing.assert_equal(step(twin, length), step(module, length))


def test_a_store_holds_the_weights_of_the_copy():
    twin = pickle.loads(pickle.dumps(started(KINDS["contexts"](), mx.kv.create())))
    expected = step(twin)["fc_bias"]
    twin._optimization._store.pull("fc_bias", pulled := nd.zeros(2))
    assert_array_equal(pulled, expected)


def test_states_and_loaded_parameters_are_kept():
    module = mx.mod.Module(
        sym.var("data") * sym.var("w") + sym.var("h"), label_names=None, state_names=["h"]
    )
    module._arg_params = {"w": nd.array([2])}
    module = pickle.loads(pickle.dumps(module))
    module.bind([("data", (1,))], for_training=False)
    module.set_states(value=5)
    module = pickle.loads(pickle.dumps(module))
    module.forward(mx.io.DataBatch([nd.array([3])]))
    assert module.get_outputs()[0].asscalar() == 11 and module._arg_params["w"].asscalar() == 2

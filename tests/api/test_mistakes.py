"""Calls that new users get wrong, and what the errors tell them."""

import numpy as np
import pytest

import glassnet as mx
from glassnet import nd, sym

X, Y = np.ones((4, 3), "float32"), np.zeros(4)
WEIGHTS = {"fc_weight": nd.ones((2, 3)), "fc_bias": nd.ones(2)}


def network():
    dense = sym.FullyConnected(sym.var("data"), num_hidden=2, name="fc")
    return sym.SoftmaxOutput(dense, name="softmax")


def fit(data=None, **options):
    module = mx.mod.Module(network())
    module.fit(mx.io.NDArrayIter(X, Y, 2) if data is None else data, num_epoch=1, **options)
    return module


@pytest.fixture(autouse=True)
def checkpoints(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for epoch in (2, 10):
        mx.model.save_checkpoint("model", epoch, network(), WEIGHTS, {})


MISTAKES = {
    "saved epochs are 10, 2": lambda: mx.mod.Module.load("model", 0),
    "prefix 'model', not by 'model-sym": lambda: mx.model.load_checkpoint("model-symbol.json", 2),
    "prefix 'model', not by 'model-0002": lambda: mx.model.load_params("model-0002.params", 2),
    "cannot read other-symbol.json": lambda: mx.model.load_checkpoint("other", 2),
    "epoch is an integer, not None": lambda: mx.model.load_checkpoint("model", None),
    "with load_json": lambda: sym.load(network().tojson()),
    "'fc'; it has fc_output$": lambda: network().get_internals()["fc"],
    "still have a file's 'arg:'": lambda: fit().set_params(nd.load("model-0002.params"), {}),
    "train_data must be a data iterator": lambda: fit(X),
    "this tuple has no reset": lambda: fit(eval_data=(X, Y), batch_end_callback=pytest.fail),
    "this list has no reset": lambda: fit().predict([X]),
    "this ndarray has no reset": lambda: fit().score(X, "acc"),
    "an instance such as .*, not 'xavier'": lambda: fit(initializer="xavier"),
    "an instance such as .*, not <class": lambda: fit(initializer=mx.init.Xavier),
    "Monitor, not a function": lambda: fit(monitor=lambda name, array: None),
    "did you mean 'learning_rate'": lambda: fit(optimizer_params={"learning_rat": 0.1}),
    "'adam' has no argument 'lr'; it has learning_rate": lambda: mx.optimizer.create("adam", lr=1),
    "did you mean 'magnitude'": lambda: mx.init.create("xavier", magnitud=2),
    "cannot reshape": lambda: nd.ones(2).reshape(3),
    "cannot broadcast": lambda: nd.ones(2).broadcast_to((3,)),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_the_error_names_the_cause(message):
    with pytest.raises(mx.MXNetError, match=message):
        MISTAKES[message]()


def test_a_label_under_another_name_is_pointed_out():
    with pytest.warns(UserWarning, match="has y, but label_names has softmax_label"):
        mx.mod.Module(network()).bind([("data", (2, 3))], [("y", (2,))])


@pytest.mark.parametrize(
    "use",
    [
        lambda: nd.contrib.edge_id,
        lambda: sym.contrib.dgl_subgraph,
    ],
)
def test_what_is_unsupported_is_not_taken_for_a_misspelling(use):
    with pytest.raises((AttributeError, mx.MXNetError), match="not supported yet"):
        use()

"""BucketingModule, SequentialModule, the Python modules and FeedForward."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx
from glassnet import nd, sym
from glassnet.runtime.native import jit

RANDOM = np.random.RandomState(0)
X = RANDOM.normal(size=(40, 4)).astype("float32")
Y = (X[:, 0] > X[:, 1]).astype("float32")
START = {
    "a_weight": RANDOM.normal(size=(6, 4)), "a_bias": np.zeros(6),
    "b_weight": RANDOM.normal(size=(2, 6)), "b_bias": np.zeros(2),
}  # fmt: skip


def values(module):
    return {name: array.asnumpy() for name, array in module.get_params()[0].items()}


def per_step(length):
    net = sym.FullyConnected(sym.var("data"), num_hidden=2, flatten=False)
    return sym.MakeLoss(sym.square(net)), ["data"], None


def sequences(length):
    data = nd.array(X[: 2 * length].reshape(2, length, 4))
    return mx.io.DataBatch([data], bucket_key=length, provide_data=[("data", data.shape)])


def prepared(module, **options):
    mx.random.seed(0)
    module.bind([("data", (2, 6, 4))], **options)
    module.init_params(mx.init.Normal(1))
    return module


def test_buckets_train_like_one_module_that_is_reshaped():
    bucketed = prepared(mx.mod.BucketingModule(per_step, 6))
    with mx.name.NameManager():
        plain = prepared(mx.mod.Module(*per_step(6)))
    bucketed.forward(sequences(2))  # one bucket is older than the optimizer, and one younger
    for module in (bucketed, plain):
        module.init_optimizer(optimizer="adam")
        for length in (2, 6, 3, 2):
            module.forward_backward(sequences(length))
            module.update()
    np.testing.assert_equal(values(bucketed), values(plain))
    assert list(bucketed._buckets) == [6, 2, 3]
    assert bucketed._curr_module is bucketed._buckets[2]
    assert len({id(b._exec_group.grad_arrays[0][0]) for b in bucketed._buckets.values()}) == 1


def test_buckets_move_together():
    moved = prepared(mx.mod.BucketingModule(per_step, 6), context="cpu:1")
    fixed = prepared(mx.mod.BucketingModule(per_step, 6))
    assert moved._curr_module._context == [mx.cpu(1)]
    with pytest.raises(mx.MXNetError, match="set_context moves it"):
        moved.bind([("data", (2, 6, 4))], context="cpu")
    for module in (moved, fixed):
        module.init_optimizer(optimizer="adam")
        for step, length in enumerate((2, 6, 2, 3, 6, 2)):
            if module is moved and step == 2:
                module.set_context("cpu(2), cpu(3)")
            module.forward_backward(sequences(length))
            module.update()
    assert [each.context for each in moved.get_outputs(False)[0]] == [mx.cpu(2), mx.cpu(3)]
    for name, value in values(fixed).items():
        assert_allclose(values(moved)[name], value, atol=1e-6)


def test_buckets_share_their_kernels(monkeypatch):
    module = prepared(mx.mod.BucketingModule(per_step, 6))
    module.init_optimizer()
    module.forward_backward(sequences(6))
    module.update()
    monkeypatch.setattr(jit, "compile_object", lambda *arguments: pytest.fail("a new kernel"))
    module.forward_backward(sequences(5))
    module.update()
    assert module.get_outputs()[0].shape == (2, 5, 2)


def test_a_bucket_may_use_some_of_the_parameters_in_another_order():
    def generate(key):
        data, a, b = sym.var("data"), sym.var("a", shape=(1,)), sym.var("b", shape=(1,))
        return sym.MakeLoss(data * a - data * b if key == "both" else -data * b), ["data"], None

    module = mx.mod.BucketingModule(generate, "both")
    module.bind([("data", (1,))])
    module.set_params({"a": nd.zeros(1), "b": nd.zeros(1)}, {})
    module.init_optimizer(optimizer_params={"learning_rate": 1, "momentum": 0.5})
    for key in ("both", "b"):
        shapes = [("data", (1,))]
        module.forward_backward(mx.io.DataBatch([nd.ones(1)], bucket_key=key, provide_data=shapes))
        module.update()
    assert values(module) == {"a": -1, "b": 2.5}


def test_monitors_and_states_follow_new_buckets():
    def generate(length):
        return (
            sym.broadcast_add(sym.var("data"), sym.var("h", shape=(1,)), name="sum"),
            ["data"],
            [],
        )

    module = prepared(mx.mod.BucketingModule(generate, 6, state_names=["h"]))
    monitor = mx.mon.Monitor(1, nd.max, "sum_output")
    module.install_monitor(monitor)
    module.set_states(value=100)
    monitor.tic()
    module.forward(sequences(3))
    ((_, _, text),) = monitor.toc()
    assert float(text) == pytest.approx(100 + X[:6].max())


def test_a_bucketed_checkpoint(tmp_path):
    module = prepared(mx.mod.BucketingModule(per_step, 6))
    module.forward(sequences(3))
    module.save_checkpoint(tmp_path / "net", 2)
    assert {path.name for path in tmp_path.iterdir()} == {
        "net-0002.params", "net-3-symbol.json", "net-6-symbol.json", "net.buckets"
    }  # fmt: skip
    loaded = mx.mod.BucketingModule.load(tmp_path / "net", 2, per_step, 6)
    loaded.bind([("data", (2, 6, 4))], for_training=False)
    loaded.forward(sequences(3))
    assert_allclose(loaded.get_outputs()[0].asnumpy(), module.get_outputs()[0].asnumpy(), 1e-5)


def test_a_bucket_that_cannot_be_bound_is_named_and_changes_nothing():
    module = prepared(mx.mod.BucketingModule(per_step, 6))
    with pytest.raises(mx.MXNetError, match="bucket 9: fullyconnected0_weight has shape"):
        module.switch_bucket(9, [("data", (2, 9, 5))])
    assert (list(module._buckets), module._curr_bucket_key) == ([6], 6)


def body(net):
    return sym.tanh(sym.FullyConnected(net, num_hidden=6, name="a"))


def scores(net):
    return sym.FullyConnected(net, num_hidden=2, name="b")


def whole():
    return sym.SoftmaxOutput(scores(body(sym.var("data"))), name="softmax")


def start():
    return {name: nd.array(value) for name, value in START.items()}


def fitted(module):
    options = {"learning_rate": 0.5, "momentum": 0.9}
    data = mx.io.NDArrayIter(X, Y, 10)
    module.fit(data, num_epoch=3, arg_params=start(), optimizer_params=options)
    return values(module), module.score(data, "acc")


def softmax_gradient(scores, labels):
    return nd.softmax(scores).asnumpy() - np.eye(2)[labels.asnumpy().astype(int)]


@pytest.mark.parametrize("in_python", [False, True])
def test_a_chain_trains_like_the_whole_graph(in_python):
    chain = mx.mod.SequentialModule()
    chain.add(mx.mod.Module(body(sym.var("data")), label_names=None, context=["cpu", "cpu"]))
    chain.add(mx.mod.Module(scores(sym.var("hidden")), ["hidden"], None), auto_wiring=True)
    if in_python:
        loss = mx.mod.PythonLossModule(grad_func=softmax_gradient)
    else:
        loss = mx.mod.Module(sym.SoftmaxOutput(sym.var("data"), name="softmax"))
    found, accuracy = fitted(chain.add(loss, take_labels=True, auto_wiring=True))
    wanted, wanted_accuracy = fitted(mx.mod.Module(whole()))
    assert (found.keys(), accuracy) == (wanted.keys(), wanted_accuracy)
    for name, value in wanted.items():
        assert_allclose(found[name], value, atol=1e-4)


def test_a_chain_moves_together():
    chain = mx.mod.SequentialModule().add(mx.mod.Module(body(sym.var("data")), label_names=None))
    chain.add(mx.mod.Module(scores(sym.var("data")), label_names=None), auto_wiring=True)
    chain.bind([("data", X.shape)], context="cpu:1")
    chain.init_params(mx.init.Normal(1))
    outputs = []
    for context in mx.cpu(1), mx.cpu(2):
        chain.forward(mx.io.DataBatch([nd.array(X)]))
        assert [module.get_outputs()[0].context for module in chain._modules] == [context] * 2
        outputs += chain.get_outputs()
        chain.set_context("cpu(2)")
    assert_array_equal(*outputs)


def test_a_chain_refuses_twin_parameters_and_unknown_options():
    chain = mx.mod.SequentialModule()
    for _ in range(2):
        chain.add(mx.mod.Module(body(sym.var("data")), label_names=None), auto_wiring=True)
    chain.bind([("data", (1, 4))])
    with pytest.raises(mx.MXNetError, match="several modules have a parameter called a_weight"):
        chain.init_params()
    with pytest.raises(mx.MXNetError, match="did you mean 'take_labels'"):
        chain.add(None, take_label=True)


def test_feed_forward_trains_like_a_module_and_is_saved(tmp_path):
    data = mx.io.NDArrayIter(X, Y, 10)
    model = mx.model.FeedForward.create(
        whole(), data, num_epoch=3, arg_params=start(), learning_rate=0.5, momentum=0.9
    )
    wanted, [(_, accuracy)] = fitted(mx.mod.Module(whole()))
    assert_array_equal(model.arg_params["a_weight"].asnumpy(), wanted["a_weight"])
    assert model.score(data) == accuracy

    answers = model.predict(X)
    model.save(tmp_path / "net")
    loaded = mx.model.FeedForward.load(tmp_path / "net", 3, numpy_batch_size=16)
    assert loaded.begin_epoch == 3
    outputs, inputs, labels = loaded.predict(X, return_data=True)
    assert_allclose(outputs, answers, atol=1e-6)
    assert_array_equal(inputs, X)
    assert labels.shape == (40,)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), answers)


def test_feed_forward_takes_a_function_of_the_bucket():
    def generate(length):
        net = sym.Embedding(sym.var("data"), input_dim=4, output_dim=4).reshape((-1, 4))
        return sym.SoftmaxOutput(net, sym.var("softmax_label").reshape((-1,)), name="softmax")

    data = mx.rnn.BucketSentenceIter([[1, 2, 3], [2, 3]] * 4, 2, [2, 3], invalid_label=0)
    model = mx.model.FeedForward(generate, num_epoch=3, learning_rate=1)
    model.fit(data)
    assert model.score(data) == 1


def test_feed_forward_takes_arrays_and_epochs_of_any_size():
    np.random.seed(0)
    model, seen = mx.model.FeedForward(whole(), None, 2, 3, numpy_batch_size=20), []
    model.fit(X, Y[:, None], (X, Y), batch_end_callback=lambda event: seen.append(event[:2]))
    assert seen == [(0, 1), (0, 2), (0, 3), (1, 1), (1, 2), (1, 3)]
    assert model.predict(X[:3]).shape == (3, 2)

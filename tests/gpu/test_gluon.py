"""Gluon and autograd on emulated GPUs, against the same calls on the CPU."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx
from glassnet import autograd, gluon, nd
from glassnet.gluon import nn

pytestmark = pytest.mark.usefixtures("two_gpus")

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.standard_normal((4, 2, 3, 3)), np.array([0, 1, 1, 0])


def made(ctx, hybridize=True):
    mx.random.seed(0)
    net = nn.HybridSequential()
    net.add(nn.Conv2D(2, 2, use_bias=False), nn.BatchNorm(), nn.Activation("relu"), nn.Dense(2))
    net.infer_shape(nd.array(X))
    net.initialize(mx.init.Xavier(), ctx)
    net.hybridize(hybridize)
    return net


def trainer_of(net, **options):
    return gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.1}, **options)


def train(net, trainer, ctx):
    criterion = gluon.loss.SoftmaxCrossEntropyLoss()
    for _ in range(2):
        xs, ys = (gluon.utils.split_and_load(each, ctx) for each in (X, Y))
        with autograd.record():
            losses = [criterion(net(x), y) for x, y in zip(xs, ys)]
        autograd.backward(losses)
        trainer.step(len(X))
    return [each.context for each in losses]


def assert_alike(net, reference, contexts):
    for ours, theirs in zip(net.collect_params().values(), reference.collect_params().values()):
        assert [each.context for each in ours.list_data()] == contexts
        for found, expected in zip(ours.list_data(), theirs.list_data(), strict=True):
            assert_allclose(found.asnumpy(), expected.asnumpy(), 1e-4, 1e-6)


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize(
    ("ctx", "options"),
    [("gpu(1)", {}), ("gpu(0), gpu(1)", {}), ("gpu(0), gpu(1)", {"update_on_kvstore": False})],
)
def test_training_gives_the_cpus_weights(ctx, options, hybridize):
    on_cpus = ctx.replace("gpu", "cpu")
    net, reference = made(ctx, hybridize), made(on_cpus)
    train(reference, trainer_of(reference, **options), on_cpus)
    contexts = train(net, trainer_of(net, **options), ctx)
    assert ", ".join(map(str, contexts)) == ctx
    assert_alike(net, reference, contexts)


def test_training_goes_on_after_reset_ctx():
    net, reference = made("cpu"), made("cpu")
    trainers = trainer_of(net), trainer_of(reference)
    for context in mx.cpu(), mx.gpu(1), mx.gpu(0):
        net.collect_params().reset_ctx(context)
        train(net, trainers[0], context)
        train(reference, trainers[1], "cpu")
        assert_alike(net, reference, [context])


def test_files_go_between_devices(tmp_path):
    net, twin = made("gpu(1)"), made("gpu(0)")
    train(net, trainer := trainer_of(net), "gpu(1)")
    net.save_parameters(tmp_path / "net.params")
    trainer.save_states(tmp_path / "net.states")
    net.export(tmp_path / "net")
    files = tmp_path / "net-symbol.json", "data", tmp_path / "net-0000.params"
    imported = gluon.SymbolBlock.imports(*files, ctx="gpu(0)")(nd.array(X, "gpu(0)"))
    assert imported.context == mx.gpu(0)
    assert_allclose(imported.asnumpy(), net(nd.array(X, "gpu(1)")).asnumpy(), 1e-5)
    twin.load_parameters(tmp_path / "net.params")
    (resumed := trainer_of(twin)).load_states(tmp_path / "net.states")
    train(net, trainer, "gpu(1)")
    train(twin, resumed, "gpu(0)")
    assert_alike(twin, net, [mx.gpu(0)])


def test_gradients_follow_copies():
    x, w = nd.array([1, 2, 3]), nd.array([4, 5, 6], "gpu(1)")
    for each in x, w:
        each.attach_grad()
    with autograd.record():
        squares = x.as_in_context("gpu(0)") ** 2
        total = (squares.copyto(mx.gpu(1)) * w)[1:].as_in_context("cpu") + x[:2]
    total.backward()
    assert (x.grad.context, w.grad.context) == (mx.cpu(), mx.gpu(1))
    assert_array_equal(x.grad.asnumpy(), [1, 21, 36])
    assert_array_equal(w.grad.asnumpy(), [0, 4, 9])


def test_an_unused_output_and_a_second_derivative():
    block = nn.HybridLambda(lambda F, x: [x**3, x + 1])
    block.hybridize()
    x = nd.array([1, 2], "gpu(1)")
    x.attach_grad()
    with autograd.record():
        block(x)[0].backward()
        assert_array_equal(x.grad.asnumpy(), [3, 12])
        autograd.grad(block(x)[0], [x], create_graph=True)[0].backward()
    assert_array_equal(x.grad.asnumpy(), [6, 12])


@pytest.mark.parametrize("hybridize", [False, True])
def test_a_recurrent_layer_starts_its_states_beside_its_input(hybridize):
    found = []
    for context in mx.gpu(1), mx.cpu():
        mx.random.seed(0)
        layer = gluon.rnn.GRU(2)
        layer.initialize(mx.init.Normal(1), context)
        layer.hybridize(hybridize)
        with autograd.record():
            output = layer(nd.array(X[0], context))
        output.backward()
        gradients = [each.grad() for each in layer.collect_params().values()]
        norm = gluon.utils.clip_global_norm(gradients, 0.1)
        assert output.context == context
        found.append([norm, *output.asnumpy().flat, *gradients[0].asnumpy().flat])
    assert_allclose(*found, 1e-4, 1e-6)


def test_an_input_on_another_device_is_refused():
    with pytest.raises(mx.MXNetError, match=r"is on \[gpu\(1\)\], not on cpu\(0\)"):
        made("gpu(1)")(nd.array(X))


def test_a_kvstore_sums_across_devices():
    store, arrays = mx.kv.create("device"), [nd.full(2, n + 1, mx.gpu(n)) for n in (0, 1)]
    store.init("weight", nd.zeros(2))
    store.set_optimizer(mx.optimizer.SGD(learning_rate=1, momentum=0.5))
    store.pushpull("weight", arrays)
    assert [each.asnumpy().tolist() for each in arrays] == [[-3, -3]] * 2

"""`mx.contrib.amp`."""

import numpy as np
import pytest
import seeded
from numpy.testing import assert_allclose, assert_array_equal

import glassnet as mx
from glassnet import autograd, gluon
from glassnet._operators import casting
from glassnet.contrib import amp
from glassnet.gluon import nn

nd, sym = mx.nd, mx.sym
DATA = seeded.uniform("data", (4, 3, 6, 6))
halves = pytest.mark.parametrize("half", ["float16", "bfloat16"])


@pytest.fixture(autouse=True)
def forget_init(monkeypatch):
    monkeypatch.setattr(casting, "active", None)


class Net(gluon.HybridBlock):
    def __init__(self):
        super().__init__(prefix="")
        self.conv, self.norm = nn.Conv2D(3, 3, padding=1, prefix="c_"), nn.BatchNorm(prefix="n_")
        self.leak, self.dense = nn.PReLU(prefix="p_"), nn.Dense(5, prefix="d_")
        mx.random.seed(0)
        self.initialize(mx.init.Xavier())

    def hybrid_forward(self, F, x):
        return F.log_softmax(self.dense(self.leak(self.norm(self.conv(x))) + x), name="scores")


def traced():
    net = Net()
    net.hybridize()
    return net, net(nd.array(DATA)).asnumpy()


def dtypes_in(symbol):
    inside = symbol.get_internals()
    found = inside.infer_type(data="float32")[1]
    return {name: np.dtype(dtype).name for name, dtype in zip(inside.list_outputs(), found)}


def name_of(array):
    return np.dtype(array.dtype).name


@halves
@pytest.mark.parametrize("narrow_parameters", [False, True])
def test_a_converted_block_is_near_the_original(tmp_path, half, narrow_parameters):
    net, expected = traced()
    mixed = amp.convert_hybrid_block(
        net, half, ctx=mx.cpu(), cast_optional_params=narrow_parameters
    )
    found = mixed(nd.array(DATA)).asnumpy()
    assert found.dtype == np.float32 and 0 < abs(found - expected).max() < 0.03
    kinds = {name: name_of(each.data()) for name, each in mixed.collect_params().items()}
    assert kinds["c_weight"] == (half if narrow_parameters else "float32")
    assert kinds["n_gamma"] == kinds["n_running_var"] == name_of(net.conv.weight.data())
    mixed.export(tmp_path / "net", remove_amp_cast=False)
    files = tmp_path / "net-symbol.json", "data", tmp_path / "net-0000.params"
    assert_array_equal(gluon.SymbolBlock.imports(*files)(nd.array(DATA)).asnumpy(), found)


def test_each_operator_gets_its_precision():
    symbol = traced()[0](sym.var("data"))
    found = dtypes_in(amp.convert_symbol(symbol))
    assert found["c_fwd_output"] == found["n_fwd_output"] == found["d_fwd_output"] == "float16"
    assert found["scores_output"] == "float32"
    assert (
        dtypes_in(amp.convert_symbol(symbol, excluded_sym_names=["c_fwd"]))["n_fwd_output"]
        == "float32"
    )
    found = dtypes_in(amp.convert_symbol(symbol, fp32_ops=["FullyConnected"]))
    assert (found["c_fwd_output"], found["d_fwd_output"]) == ("float16", "float32")


def test_indices_and_other_dtypes_are_never_narrowed():
    product = sym.FullyConnected(sym.var("data"), num_hidden=3000, name="product")
    wide = sym.FullyConnected(product.astype("float64"), num_hidden=2, name="wide")
    soft = sym.Activation(product, "softrelu", name="soft")
    found = dtypes_in(amp.convert_symbol(sym.Group([product.argmax(1, name="best"), wide, soft])))
    names = ("product", "best", "wide", "soft")
    assert [found[f"{x}_output"] for x in names] == ["float16", "float32", "float64", "float32"]


def test_a_parameter_with_a_float32_reader_stays_float32():
    weight = sym.var("weight")
    symbol = (
        sym.FullyConnected(sym.var("data"), weight, num_hidden=2, name="fc").sum() + weight.sum()
    )
    given = {"weight": nd.ones((2, 3)), "fc_bias": nd.ones(2)}
    _, args, _ = amp.convert_model(symbol, given, {}, cast_optional_params=True)
    assert [name_of(args[name]) for name in given] == ["float32", "float16"]
    assert name_of(given["fc_bias"]) == "float32"


def test_buckets_that_come_later_are_converted_too():
    def generate(key):
        return sym.FullyConnected(sym.var("data").sum(1), num_hidden=2, name="fc"), ["data"], None

    module = mx.mod.BucketingModule(generate, 3)
    module.bind([("data", (1, 3, 1))], for_training=False)
    module.init_params(mx.init.One())
    mixed = amp.convert_bucketing_module(module)
    mixed.bind([("data", (1, 3, 1))], for_training=False)
    data = nd.array([[[2048], [1]]])
    mixed.forward(mx.io.DataBatch([data], bucket_key=2, provide_data=[("data", data.shape)]))
    assert_array_equal(mixed.get_outputs()[0].asnumpy(), [[2048, 2048]])


@halves
def test_calls_on_arrays_cast_their_inputs(half):
    amp.init(half)
    x = nd.ones((2, 3))
    y = nd.FullyConnected(x, weight=nd.ones((3, 3)), num_hidden=3, no_bias=True)
    results = y, nd.relu(y), y + x, y.sum(), y**2, nd.concat(y, x)
    assert list(map(name_of, results)) == [half, half, *["float32"] * 4]
    y += x
    assert name_of(y) == half and (y.astype("float32").asnumpy() == 4).all()
    assert name_of(nd.exp(x.astype("float64"))) == "float64" and amp.amp._amp_initialized


def one_step(net, trainer, scaled=True, factor=1, before_step=lambda: None):
    with autograd.record():
        loss = -factor * nd.pick(net(nd.array(DATA)), nd.arange(4))
        if scaled:
            with amp.scale_loss(loss, trainer) as loss:
                autograd.backward(loss)
        else:
            loss.backward()
    before_step()
    trainer.step(4)
    return net.conv.weight.data().asnumpy()


def training(hybridize=False):
    net = Net()
    net.hybridize(hybridize)
    net(nd.array(DATA))
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1e6})
    if casting.active:
        amp.init_trainer(trainer)
    return net, trainer


@halves
@pytest.mark.parametrize("hybridize", [False, True])
def test_gradients_too_small_for_float16_train_as_in_float32(half, hybridize):
    net, trainer = training()
    start = net.conv.weight.data().asnumpy()
    expected = one_step(net, trainer, scaled=False, factor=1e-8) - start
    amp.init(half)
    found = one_step(*training(hybridize), factor=1e-8) - start
    assert_allclose(found, expected, 0, 0.05 * abs(expected).max())


def test_an_overflow_skips_the_step_and_halves_the_scale():
    amp.init()
    net, trainer = training()
    start = net.conv.weight.data().asnumpy()
    assert_array_equal(one_step(net, trainer, factor=100), start)
    assert trainer._amp_loss_scaler.loss_scale == 2**15
    assert (one_step(net, trainer, factor=1e-6) != start).any()


def test_unscaling_changes_the_gradients_but_not_the_step():
    amp.init()
    (net, trainer), (twin, other) = training(), training()
    found = one_step(net, trainer, factor=1e-6, before_step=lambda: amp.unscale(trainer))
    assert_allclose(found, one_step(twin, other, factor=1e-6), 1e-6)
    assert_array_equal(net.conv.weight.grad().asnumpy() * 2**16, twin.conv.weight.grad().asnumpy())


def test_a_loss_layer_trains_at_its_true_rate():
    amp.init()
    net = nn.Dense(1, in_units=1, use_bias=False, weight_initializer="zeros")
    net.initialize()
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1})
    amp.init_trainer(trainer)
    with autograd.record():
        loss = nd.LinearRegressionOutput(net(nd.ones((1, 1))), nd.full((1, 1), 3))
    with amp.scale_loss([loss], trainer) as scaled:
        autograd.backward(scaled)
    trainer.step(1)
    assert net.weight.data().asscalar() == 3


def test_a_recurrent_network_and_a_module_train_after_init():
    amp.init()
    lstm = gluon.rnn.LSTM(4)
    lstm.initialize()
    lstm.hybridize()
    assert name_of(lstm(nd.ones((3, 2, 5)))) == "float16"
    labels = np.float32(DATA[:, 0, 0, 0] > 0)
    module = mx.mod.Module(
        sym.SoftmaxOutput(sym.FullyConnected(sym.var("data"), num_hidden=2), name="softmax")
    )
    module.fit(
        mx.io.NDArrayIter(DATA, labels, 4), num_epoch=20, optimizer_params={"learning_rate": 0.5}
    )
    assert_array_equal(module.predict(mx.io.NDArrayIter(DATA, None, 4)).argmax(1).asnumpy(), labels)


def test_numpy_arrays_are_cast_too():
    amp.init()
    x = mx.np.ones((2, 3))
    y = mx.npx.fully_connected(x, mx.np.ones((3, 3)), num_hidden=3, no_bias=True)
    assert list(map(name_of, (y, y + x, mx.npx.softmax(y)))) == ["float16", "float32", "float32"]
    assert type(y + x) is type(x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: amp.init("float64"), "float16 or bfloat16"),
        (lambda: amp.init(fp32_ops=["sofmax"]), "did you mean 'softmax'"),
        (lambda: amp.init(target_precision_ops=["dot"], fp32_ops=["dot"]), "both precisions"),
        (lambda: amp.init_trainer(training()[1]), r"amp.init\(\)"),
        (lambda: amp.convert_hybrid_block(Net()), "run it once"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()

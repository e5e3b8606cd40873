import math

import numpy as np
import pytest

import glassnet as mx
from glassnet.gluon import contrib, nn


def rand(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype("float32")


def run(layer, x):
    """The layer's result for random weights, which is the same eagerly and compiled."""
    layer.initialize(mx.init.Normal(1))
    layer(mx.nd.array(x))
    for seed, parameter in enumerate(layer.collect_params().values(), 1):
        parameter.set_data(mx.nd.array(abs(rand(*parameter.shape, seed=seed)) + 0.1))
    eager = layer(mx.nd.array(x)).asnumpy()
    layer.hybridize()
    close(layer(mx.nd.array(x)).asnumpy(), eager)
    return eager


def close(found, expected):
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, 1e-4, 1e-4)


def value(parameter):
    return parameter.data().asnumpy()


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


@pytest.mark.parametrize(
    "layer, meaning",
    [
        (nn.Activation("tanh"), np.tanh),
        (nn.LeakyReLU(0.1), lambda x: np.where(x > 0, x, 0.1 * x)),
        (nn.ELU(2), lambda x: np.where(x > 0, x, 2 * np.expm1(x))),
        (nn.SELU(), lambda x: 1.050701 * np.where(x > 0, x, 1.673263 * np.expm1(x))),
        (nn.GELU(), lambda x: x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2),
        (nn.Swish(2), lambda x: x / (1 + np.exp(-2 * x))),
        (nn.Flatten(), lambda x: x.reshape(2, -1)),
        (nn.Dropout(0.5), lambda x: x),
        (nn.HybridLambda("exp"), np.exp),
        (nn.Lambda(lambda x: x + 1), lambda x: x + 1),
        (nn.MaxPool2D(), lambda x: x.reshape(2, 6, 2, 2, 2, 2).max((3, 5))),
        (nn.AvgPool2D((1, 2), layout="NHWC"), lambda x: x.reshape(2, 6, 2, 2, 4).mean(3)),
        (nn.GlobalAvgPool2D(), lambda x: x.mean((2, 3), keepdims=True)),
        (nn.ReflectionPad2D(2), lambda x: np.pad(x, [(0, 0)] * 2 + [(2, 2)] * 2, "reflect")),
        (
            contrib.nn.PixelShuffle2D((2, 3)),
            lambda x: x.reshape(2, 2, 3, 4, 4).transpose(0, 3, 1, 4, 2).reshape(2, 1, 8, 12),
        ),
    ],
    ids=lambda each: type(each).__name__,
)
def test_layers_without_weights(layer, meaning):
    x = rand(2, 6, 4, 4)
    close(run(layer, x), meaning(x))


def test_dense_finds_its_input_size():
    layer, x = nn.Dense(3, "relu", flatten=False, prefix="d_"), rand(2, 4, 5)
    assert repr(layer) == "Dense(None -> 3, Activation(relu))"
    close(run(layer, x), np.maximum(x @ value(layer.weight).T + value(layer.bias), 0))
    assert list(layer.collect_params()) == ["d_weight", "d_bias"]
    assert repr(layer) == "Dense(5 -> 3, Activation(relu))"


@pytest.mark.parametrize("layout, axes", [("NCW", (0, 1, 2)), ("NWC", (0, 2, 1))])
def test_convolution(layout, axes):
    layer, x = nn.Conv1D(4, 3, strides=2, padding=1, layout=layout), rand(2, 5, 7)
    found = run(layer, x.transpose(axes)).transpose(axes)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1)]), 3, 2)
    sums = np.einsum("ncwk,ock->now", windows[:, :, ::2], value(layer.weight).transpose(axes))
    close(found, sums + value(layer.bias)[:, None])
    assert repr(layer) == "Conv1D(5 -> 4, kernel_size=(3,), stride=(2,), padding=(1,))"


def test_transposed_convolution():
    layer, x = nn.Conv1DTranspose(4, 2, 2, output_padding=1, use_bias=False), rand(2, 3, 5)
    found = run(layer, x)
    spread = np.einsum("ncw,cok->nowk", x, value(layer.weight)).reshape(2, 4, 10)
    close(found, np.pad(spread, [(0, 0), (0, 0), (0, 1)]))


@pytest.mark.parametrize(
    "layer, axes, shape",
    [(nn.LayerNorm(), 2, (5,)), (nn.InstanceNorm(), 2, (4, 1)), (nn.InstanceNorm(2), 1, (5,))],
)
def test_normalization(layer, axes, shape):
    x = rand(3, 4, 5)
    found = run(layer, x)
    gamma, beta = (value(each).reshape(shape) for each in (layer.gamma, layer.beta))
    close(found, standardized(x, axes) * gamma + beta)


def test_batch_norm_predicts_with_running_statistics():
    layer, x = nn.BatchNormReLU(), rand(5, 3)
    found = run(layer, x)
    gamma, beta, mean, variance = map(value, layer.collect_params().values())
    close(found, np.maximum((x - mean) / np.sqrt(variance + 1e-5) * gamma + beta, 0))
    layer.cast("float16")
    assert layer.gamma.data().dtype == np.float32


@pytest.mark.parametrize("kind", [nn.Embedding, contrib.nn.SparseEmbedding])
def test_embedding(kind):
    layer = kind(5, 3)
    close(run(layer, np.float32([[4, 0]])), value(layer.weight)[None, [4, 0]])


def test_containers_index_and_slice():
    fork, x = contrib.nn.HybridConcurrent(axis=0), rand(2, 3)
    fork.add(contrib.nn.Identity(), nn.HybridLambda("exp"), nn.Activation("tanh"))
    row = nn.HybridSequential()
    row.add(fork[1:], nn.HybridLambda("negative"))
    assert len(fork) == 3 and row[0][-1] is fork[2]
    close(run(row, x), -np.concatenate([np.exp(x), np.tanh(x)]))


def test_several_results_pass_along_a_sequence():
    row = nn.Sequential()
    row.add(nn.Lambda(lambda x: (x, 2 * x)), nn.Lambda(lambda x, y: [x + y]))
    results = row(mx.nd.ones(1))
    assert isinstance(results, list) and results[0].asscalar() == 3


def test_deformable_convolution_starts_as_a_plain_one():
    layer, x = contrib.cnn.ModulatedDeformableConvolution(4), rand(1, 3, 4, 4)
    layer.initialize(mx.init.Normal(1))
    found = layer(mx.nd.array(x)).asnumpy()
    close(found, np.einsum("nchw,oc->nohw", x, value(layer.deformable_conv_weight)[..., 0, 0]))


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: nn.Conv2D(4, (3, 3, 3)), "kernel_size must be an integer or 2"),
        (lambda: nn.Conv2D(4, 3, layout="NCW"), "layout must be one of NCHW, NHWC"),
        (lambda: nn.Conv2D(4, 3, groups=3), "channels=4 cannot be divided into 3"),
        (lambda: nn.Dropout(2), "probability"),
        (lambda: nn.HybridLambda("nonsense"), "no function 'nonsense'"),
    ],
)
def test_wrong_arguments_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()

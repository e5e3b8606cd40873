"""The networks that are timed, written as for MXNet."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import glassnet as mx
from glassnet.symbol import Symbol

sys.path.append(str(Path(__file__).resolve().parent.parent / "examples"))

from resnet import normalized_convolution, resnet


def _relu(data: Symbol) -> Symbol:
    return mx.sym.Activation(data, act_type="relu")


def _convolution(data: Symbol, filters: int, size: int, name: str, bias: bool) -> Symbol:
    kernel, pad = (size, size), (size // 2, size // 2)
    return mx.sym.Convolution(
        data, num_filter=filters, kernel=kernel, pad=pad, no_bias=not bias, name=name
    )


def _global_average(data: Symbol) -> Symbol:
    return mx.sym.Pooling(data, pool_type="avg", global_pool=True)


def mobilenet_v2() -> Symbol:
    """Sandler et al., 2018."""

    def layer(
        data: Symbol, filters: int, size: int, stride: int, name: str, groups: int = 1
    ) -> Symbol:
        normalized = normalized_convolution(data, filters, size, stride, name, groups)
        return mx.sym.clip(normalized, a_min=0, a_max=6)

    net, channels = layer(mx.sym.var("data"), 32, 3, 2, "stem"), 32
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for stage, (filters, count, stride) in enumerate(stages):
        for index in range(count):
            name, wide = f"stage{stage}_block{index}", 6 * channels if stage else channels
            path = layer(net, wide, 1, 1, f"{name}_expand") if stage else net
            path = layer(path, wide, 3, 1 if index else stride, f"{name}_depthwise", wide)
            path = normalized_convolution(path, filters, 1, 1, f"{name}_project")
            net, channels = mx.sym.elemwise_add(path, net) if index else path, filters
    features = _global_average(layer(net, 1280, 1, 1, "head"))
    return mx.sym.FullyConnected(features, num_hidden=1000, name="scores")


def squeezenet() -> Symbol:
    """Version 1.1 of Iandola et al., 2016."""
    net = _relu(
        mx.sym.Convolution(
            mx.sym.var("data"), num_filter=64, kernel=(3, 3), stride=(2, 2), name="stem"
        )
    )
    for stage, widths in enumerate([(16, 16), (32, 32), (48, 48, 64, 64)]):
        net = mx.sym.Pooling(net, kernel=(3, 3), stride=(2, 2), pooling_convention="full")
        for index, width in enumerate(widths):
            name = f"stage{stage}_fire{index}"
            narrow = _relu(_convolution(net, width, 1, f"{name}_squeeze", bias=True))
            arms = (
                _convolution(narrow, 4 * width, size, f"{name}_expand{size}", bias=True)
                for size in (1, 3)
            )
            net = mx.sym.Concat(*map(_relu, arms), dim=1)
    scores = _relu(_convolution(net, 1000, 1, "scores", bias=True))
    return mx.sym.Flatten(_global_average(scores))


def densenet121(growth: int = 32) -> Symbol:
    """Huang et al., 2017."""

    def activated(data: Symbol, name: str) -> Symbol:
        return _relu(mx.sym.BatchNorm(data, fix_gamma=False, eps=1e-5, name=f"{name}_norm"))

    def layer(data: Symbol, filters: int, size: int, name: str) -> Symbol:
        return _convolution(activated(data, name), filters, size, f"{name}_conv", bias=False)

    channels = 2 * growth
    net = _relu(normalized_convolution(mx.sym.var("data"), channels, 7, 2, "stem"))
    net = mx.sym.Pooling(net, kernel=(3, 3), stride=(2, 2), pad=(1, 1))
    for stage, count in enumerate((6, 12, 24, 16)):
        if stage:
            channels //= 2
            net = layer(net, channels, 1, f"stage{stage}_transition")
            net = mx.sym.Pooling(net, pool_type="avg", kernel=(2, 2), stride=(2, 2))
        for index in range(count):
            name = f"stage{stage}_layer{index}"
            new = layer(layer(net, 4 * growth, 1, f"{name}_1"), growth, 3, f"{name}_2")
            net, channels = mx.sym.Concat(net, new, dim=1), channels + growth
    features = _global_average(activated(net, "head"))
    return mx.sym.FullyConnected(features, num_hidden=1000, name="scores")


def encoder(layers: int = 4, width: int = 768, heads: int = 12) -> Symbol:
    """Transformer layers of BERT-base's size, from and to (batch, time, width)."""

    def dense(data: Symbol, units: int, name: str) -> Symbol:
        return mx.sym.FullyConnected(data, num_hidden=units, flatten=False, name=name)

    def by_head(data: Symbol) -> Symbol:
        split = mx.sym.Reshape(data, shape=(0, 0, heads, -1))
        return mx.sym.Reshape(mx.sym.transpose(split, axes=(0, 2, 1, 3)), shape=(-3, 0, 0))

    def attention(data: Symbol, name: str) -> Symbol:
        query, key, value = (by_head(dense(data, width, f"{name}_{part}")) for part in "qkv")
        scores = mx.sym.batch_dot(query, key, transpose_b=True) * (width // heads) ** -0.5
        mixed = mx.sym.batch_dot(mx.sym.softmax(scores), value)
        split = mx.sym.Reshape(mixed, shape=(-4, -1, heads, 0, 0))
        joined = mx.sym.Reshape(mx.sym.transpose(split, axes=(0, 2, 1, 3)), shape=(0, 0, -3))
        return dense(joined, width, f"{name}_join")

    net = mx.sym.var("data")
    for name in (f"layer{index}" for index in range(layers)):
        net = mx.sym.LayerNorm(net + attention(net, name), name=f"{name}_norm1")
        hidden = mx.sym.LeakyReLU(dense(net, 4 * width, f"{name}_up"), act_type="gelu")
        net = mx.sym.LayerNorm(net + dense(hidden, width, f"{name}_down"), name=f"{name}_norm2")
    return net


def lstm(layers: int = 2, width: int = 256) -> Symbol:
    """Classifies sequences of (time, batch, width)."""
    hidden, cell = (mx.sym.zeros(shape=(layers, 0, width)) for _ in range(2))
    outputs = mx.sym.RNN(
        data=mx.sym.var("data"),
        state=hidden,
        state_cell=cell,
        mode="lstm",
        num_layers=layers,
        state_size=width,
        name="lstm",
    )
    return mx.sym.FullyConnected(mx.sym.mean(outputs, axis=0), num_hidden=10, name="scores")


def pointwise() -> Symbol:
    """Cheap operators in a row, which cost a pass over memory each unless they are fused."""
    data = mx.sym.var("data")
    gated = mx.sym.sigmoid(data * 1.5 + 0.25) * mx.sym.tanh(data)
    return mx.sym.softmax(gated + mx.sym.square(data) * 0.5)


def mlp() -> Symbol:
    net = mx.sym.var("data")
    for index in range(2):
        net = _relu(mx.sym.FullyConnected(net, num_hidden=256, name=f"hidden{index}"))
    return mx.sym.FullyConnected(net, num_hidden=10, name="scores")


NETWORKS: dict[str, Callable[[], Symbol]] = {
    "resnet18": partial(resnet, 18),
    "resnet50": partial(resnet, 50),
    "mobilenetv2": mobilenet_v2,
    "squeezenet": squeezenet,
    "densenet121": densenet121,
    "encoder": encoder,
    "lstm": lstm,
    "pointwise": pointwise,
    "mlp": mlp,
}

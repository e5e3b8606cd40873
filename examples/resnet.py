"""Residual networks (He et al., 2015), written as for MXNet."""

from __future__ import annotations

import glassnet as mx
from glassnet.symbol import Symbol

BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3)}


def relu(data: Symbol, name: str) -> Symbol:
    return mx.sym.Activation(data, act_type="relu", name=name)


def normalized_convolution(
    data: Symbol, filters: int, size: int, stride: int, name: str, groups: int = 1
) -> Symbol:
    convolved = mx.sym.Convolution(
        data,
        num_filter=filters,
        num_group=groups,
        kernel=(size, size),
        stride=(stride, stride),
        pad=(size // 2, size // 2),
        no_bias=True,
        name=f"{name}_conv",
    )
    return mx.sym.BatchNorm(convolved, fix_gamma=False, eps=1e-5, name=f"{name}_norm")


def residual_block(
    data: Symbol, layers: list[tuple[int, int]], stride: int, project: bool, name: str
) -> Symbol:
    """`layers` gives each convolution's filters and kernel size."""
    path = data
    for number, (filters, size) in enumerate(layers, start=1):
        path = normalized_convolution(
            path, filters, size, stride if number == 1 else 1, f"{name}_{number}"
        )
        if number < len(layers):
            path = relu(path, name=f"{name}_{number}_relu")
    if project:
        data = normalized_convolution(data, layers[-1][0], 1, stride, f"{name}_shortcut")
    return relu(mx.sym.elemwise_add(path, data, name=f"{name}_sum"), name=f"{name}_relu")


def resnet(depth: int = 18, classes: int = 1000, width: int = 64) -> Symbol:
    """The class scores for images of any size."""
    net = relu(normalized_convolution(mx.sym.var("data"), width, 7, 2, "stem"), name="stem_relu")
    net = mx.sym.Pooling(net, kernel=(3, 3), stride=(2, 2), pad=(1, 1), name="stem_pool")
    channels = width
    for stage, count in enumerate(BLOCKS[depth]):
        filters = width * 2**stage
        layers = (
            [(filters, 1), (filters, 3), (4 * filters, 1)] if depth >= 50 else [(filters, 3)] * 2
        )
        for index in range(count):
            stride = 2 if stage > 0 and index == 0 else 1
            project = channels != layers[-1][0]
            net = residual_block(net, layers, stride, project, f"stage{stage + 1}_block{index + 1}")
            channels = layers[-1][0]
    net = mx.sym.Pooling(net, pool_type="avg", global_pool=True, name="pool")
    return mx.sym.FullyConnected(net, num_hidden=classes, name="scores")

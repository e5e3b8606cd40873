"""Activation functions."""

from __future__ import annotations

import math
from typing import Literal

from glassnet.graph import primitives as p
from glassnet.graph.dims import Shape
from glassnet.graph.ir import Value
from glassnet.graph.operators.nn.noise import uniform
from glassnet.graph.operators.registry import Call, Weight, operator

# Klambauer et al., "Self-Normalizing Neural Networks", 2017.
_SELU_ALPHA = 1.6732632423543772
_SELU_SCALE = 1.0507009873554805


def relu(data: Value) -> Value:
    return p.maximum(data, 0)


def _softrelu(data: Value) -> Value:
    positive = data > 0
    small = p.exp(p.where(positive, -data, data))
    rounded = 1 + small
    # The last term restores what rounding took from `small`, so `log` serves for the slow `log1p`.
    return p.where(positive, data, 0) + (p.log(rounded) + (small - (rounded - 1)) / rounded)


def _leak(data: Value, slope: Value | float) -> Value:
    return p.where(data > 0, data, data * slope)


def _elu(data: Value, alpha: float) -> Value:
    # `2 t / (1 - t)` is `exp(x) - 1`, without the cancellation near zero.
    t = p.tanh(p.where(data > 0, 0, data) * 0.5)
    return p.where(data > 0, data, 2 * alpha * t / (1 - t))


@operator("Activation", same_shape=True, numbered_inputs=True)
def activation(
    data: Value, *, act_type: Literal["relu", "sigmoid", "softrelu", "softsign", "tanh"]
) -> Value:
    """Apply an activation function to each element. `softrelu` is `log(1 + exp(x))`."""
    match act_type:
        case "relu":
            return relu(data)
        case "sigmoid":
            return p.sigmoid(data)
        case "softrelu":
            return _softrelu(data)
        case "softsign":
            return data / (1 + abs(data))
        case "tanh":
            return p.tanh(data)


@operator(
    "LeakyReLU",
    optional={"gamma": lambda act_type: act_type == "prelu"},
    initializers={"gamma": '["Constant", {"value": 0.25}]'},
    monitored=lambda act_type: ["mask"] if act_type == "rrelu" else [],
)
def leaky_relu(
    data: Value,
    gamma: Weight | None,
    *,
    act_type: Literal["elu", "gelu", "leaky", "prelu", "rrelu", "selu"] = "leaky",
    slope: float = 0.25,
    lower_bound: float = 0.125,
    upper_bound: float = 0.334,
    call: Call,
) -> Value | list[Value]:
    """Apply a rectifier that lets something of negative values through.

    `leaky` scales them by `slope`, and `prelu` by `gamma`, which has one value or one per channel.
    `rrelu` draws each scale between the bounds in training, and otherwise takes their middle.
    """
    if act_type == "gelu":
        return 0.5 * data * (1 + p.erf(data * math.sqrt(0.5)))
    if act_type == "elu":
        return _elu(data, slope)
    if act_type == "selu":
        return _SELU_SCALE * _elu(data, _SELU_ALPHA)
    if act_type == "rrelu":
        fraction = uniform(call, data.shape, data.dtype) if call.training else 0.5
        slopes = p.full(
            data.shape, lower_bound + (upper_bound - lower_bound) * fraction, data.dtype
        )
        return [_leak(data, slopes), slopes]
    if gamma is None:
        return _leak(data, slope)
    slopes = gamma.reshape(*gamma.shape, *[1] * (data.ndim - 2))
    return _leak(data, p.broadcast_to(slopes, data.shape))


@leaky_relu.requires
def _(output: Shape) -> dict[str, Shape]:
    return {"data": output}


@leaky_relu.suggests
def _(data: Shape) -> dict[str, Shape]:
    return {"gamma": data[1:2] or (1,)}

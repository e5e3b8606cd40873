"""Activation functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal

from glassnet.graph import primitives as p
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import FLOAT64
from glassnet.graph.ir import Value
from glassnet.graph.operators.nn.noise import uniform
from glassnet.graph.operators.registry import Call, Scalar, Weight, operator
from glassnet.graph.operators.tensor.unary import relu
from glassnet.graph.primitives.views import literal

# Klambauer et al., "Self-Normalizing Neural Networks", 2017.
_SELU_ALPHA = 1.6732632423543772
_SELU_SCALE = 1.0507009873554805


def _softrelu(data: Value) -> Value:
    positive = data > 0
    small = p.exp(p.where(positive, -data, data))
    rounded = 1 + small
    # The last term restores what rounding took from `small`, so `log` serves for the slow `log1p`.
    result = p.where(positive, data, 0) + (p.log(rounded) + (small - (rounded - 1)) / rounded)
    return p.with_gradient(result, [data], lambda gradient, _, x: [gradient * p.sigmoid(x)])


def _leak(data: Value, slope: Value) -> Value:
    return p.where(data > 0, data, data * slope)


def _rectified(
    result: Value, data: Value, slope: Value, on_the_left: Callable[[Value, Value], Value]
) -> Value:
    """`result`, with the derivative one for positive `data`, else `on_the_left(result, slope)`."""
    # The next layer keeps the result anyway, and only a negative slope hides the sign.
    shows_sign = (known := literal(slope)) is not None and known >= 0

    def rule(gradient: Value, result: Value, data: Value, slope: Value) -> list[Value]:
        positive = (result if shows_sign else data) > 0
        return [p.where(positive, gradient, gradient * on_the_left(result, slope))]

    return p.with_gradient(result, [data, slope.astype(result.dtype)], rule)


def _elu(data: Value, alpha: Value) -> Value:
    # `2 t / (1 - t)` is `exp(x) - 1`, without the cancellation near zero.
    t = p.tanh(p.where(data > 0, 0, data) * 0.5)
    result = p.where(data > 0, data, (2 * alpha).astype(t.dtype) * t / (1 - t))
    return _rectified(result, data, alpha, Value.__add__)


def _gelu(data: Value) -> Value:
    def rule(gradient: Value, result: Value, x: Value, share: Value) -> list[Value]:
        density = p.exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))
        return [gradient * p.fma(x, density, share)]

    share = 0.5 + 0.5 * p.erf(data * math.sqrt(0.5))
    return p.with_gradient(data * share, [data, share], rule)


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
    slope: Scalar = 0.25,
    lower_bound: float = 0.125,
    upper_bound: float = 0.334,
    call: Call,
) -> Value | list[Value]:
    """Apply a rectifier that lets something of negative values through.

    `leaky` scales them by `slope`, and `prelu` by `gamma`, which has one value or one per channel.
    `rrelu` draws each scale between the bounds in training, and otherwise takes their middle.
    """
    if act_type == "gelu":
        return _gelu(data)
    if act_type == "elu":
        return _elu(data, slope)
    if act_type == "selu":
        return _SELU_SCALE * _elu(data, p.scalar(_SELU_ALPHA, FLOAT64))
    if act_type == "rrelu":
        fraction = uniform(call, data.shape, data.dtype) if call.training else 0.5
        slopes = p.full(
            data.shape, lower_bound + (upper_bound - lower_bound) * fraction, data.dtype
        )
        return [_leak(data, slopes), slopes]
    if gamma is None:
        return _rectified(_leak(data, slope.astype(data.dtype)), data, slope, lambda _, left: left)
    slopes = gamma.reshape(*gamma.shape, *[1] * (data.ndim - 2))
    return _leak(data, p.broadcast_to(slopes, data.shape))


@leaky_relu.requires
def _(output: Shape) -> dict[str, Shape]:
    return {"data": output}


@leaky_relu.suggests
def _(data: Shape) -> dict[str, Shape]:
    return {"gamma": data[1:2] or (1,)}

"""Softmax and its relatives."""

from __future__ import annotations

from typing import Literal

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import FLOAT64, INT64, DType, is_real
from glassnet.graph.ir import Axes, Value
from glassnet.graph.operators.registry import Index, OptionalScalar, operator


def normalized_exp(logits: Value, axes: Axes) -> Value:
    def rule(gradient: Value, result: Value, logits: Value) -> list[Value]:
        return [result * (gradient - (gradient * result).sum(axes, keepdims=True))]

    weights = p.exp(logits - logits.max(axes, keepdims=True))  # cannot overflow
    return p.with_gradient(weights * (1 / weights.sum(axes, keepdims=True)), [logits], rule)


def log_normalized_exp(logits: Value, axes: Axes) -> Value:
    def rule(gradient: Value, result: Value, logits: Value) -> list[Value]:
        return [gradient - p.exp(result) * gradient.sum(axes, keepdims=True)]

    shifted = logits - logits.max(axes, keepdims=True)
    return p.with_gradient(shifted - p.log(p.exp(shifted).sum(axes, keepdims=True)), [logits], rule)


def _logits(data: Value, temperature: OptionalScalar, dtype: DType | None) -> Value:
    """`data` over the temperature, in a type that is as precise as the result's."""
    if not is_real(data.dtype):
        raise MXNetError(f"data must be floating-point, not {data.dtype}")
    if dtype is not None and dtype == FLOAT64:  # NumPy holds None equal to float64
        data = data.astype(FLOAT64)
    return data if temperature is None else data / temperature.astype(data.dtype)


def _refuse_length(use_length: bool | None) -> None:
    if use_length:
        raise MXNetError("use_length is unsupported here: only softmax takes lengths")


@operator("softmax", optional={"length": lambda use_length: use_length})
def softmax(
    data: Value,
    length: Index | None,
    *,
    axis: int = -1,
    temperature: OptionalScalar = None,
    dtype: DType | None = None,
    use_length: bool | None = False,
) -> Value:
    """Scale `exp(data / temperature)` to sum to one along `axis`.

    With `use_length`, only the first `length` elements of each row count, and the rest become zero.
    """
    logits = _logits(data, temperature, dtype)
    if length is None:
        return normalized_exp(logits, axis)
    axis = p.normalize_axis(axis, data.ndim)
    limit = length.astype(INT64).reshape(*data.shape[:axis], 1, *data.shape[axis + 1 :])
    counts = p.along(p.iota(data.shape[axis]), axis, data.ndim) < limit
    # A finite filler keeps a row of length zero, and its gradient, free of NaN.
    masked = p.where(counts, logits, float(np.finfo(logits.dtype).min))
    return p.where(counts, normalized_exp(masked, axis), 0)


@softmax.requires
def _(data: Shape, axis: int) -> dict[str, Shape]:
    axis = p.normalize_axis(axis, len(data))
    return {"length": (*data[:axis], *data[axis + 1 :]) or (1,)}


@softmax.requires
def _(output: Shape) -> dict[str, Shape]:
    return {"data": output}


@operator("softmin", same_shape=True, numbered_inputs=True)
def softmin(
    data: Value,
    *,
    axis: int = -1,
    temperature: OptionalScalar = None,
    dtype: DType | None = None,
    use_length: bool | None = False,
) -> Value:
    """The softmax of `-data`."""
    _refuse_length(use_length)
    return normalized_exp(-_logits(data, temperature, dtype), axis)


@operator("log_softmax", same_shape=True)
def log_softmax(
    data: Value,
    *,
    axis: int = -1,
    temperature: OptionalScalar = None,
    dtype: DType | None = None,
    use_length: bool | None = False,
) -> Value:
    """The logarithm of the softmax, which stays finite where that underflows."""
    _refuse_length(use_length)
    return log_normalized_exp(_logits(data, temperature, dtype), axis)


@operator("SoftmaxActivation", same_shape=True, numbered_inputs=True)
def softmax_activation(data: Value, *, mode: Literal["channel", "instance"] = "instance") -> Value:
    """The softmax over the channels at each position, or over the last axis."""
    return normalized_exp(data, 1 if mode == "channel" else -1)

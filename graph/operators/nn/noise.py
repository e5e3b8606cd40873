"""Dropout, and the random numbers that layers draw in training."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import FLOAT32, DType
from glassnet.graph.ir import Value
from glassnet.graph.operators.attributes import Ints
from glassnet.graph.operators.registry import AtRunTime, Call, operator
from glassnet.graph.primitives.views import literal

_UNIFORM_STEPS = 2**24  # as many as float32 tells apart below one


def uniform(call: Call, shape: Sequence[Dim], dtype: DType) -> Value:
    """Random numbers in `[0, 1)`."""
    return (call.random_bits(shape) & (_UNIFORM_STEPS - 1)).astype(dtype) * (1 / _UNIFORM_STEPS)


def drop(call: Call, data: Value, rate: Value, axes: Ints = ()) -> Value:
    """Zero the fraction `rate` of `data`, and keep its mean. One draw serves all along `axes`."""
    if literal(rate) == 0:
        return data
    shared = primitives.normalize_axes(axes, data.ndim)
    shape = [1 if axis in shared else dim for axis, dim in enumerate(data.shape)]
    kept = (uniform(call, shape, FLOAT32) >= rate.astype(FLOAT32)).astype(data.dtype)
    return data * (kept * primitives.where(rate < 1, 1 / (1 - rate), 1).astype(data.dtype))


def require_probability(rate: float) -> None:
    if not 0 <= rate <= 1:
        raise MXNetError(f"p must be between 0 and 1, not {rate}")


Probability = Annotated[Value | Any, AtRunTime(float, require_probability)]


@operator("Dropout", same_shape=True, ignored=("cudnn_off",))
def dropout(
    data: Value,
    *,
    p: Probability = 0.5,
    mode: Literal["always", "training"] = "training",
    axes: Ints = (),
    call: Call,
) -> Value:
    """In training, zero each element with probability `p` and divide the others by `1 - p`.

    Elements that differ only along `axes` are dropped together.
    """
    return drop(call, data, p, axes) if call.training or mode == "always" else data

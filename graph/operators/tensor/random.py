"""Operators that draw random numbers."""

from __future__ import annotations

import math

from glassnet.graph import primitives as p
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import FLOAT32, FLOAT64, INT32, INT64, DType, widened
from glassnet.graph.errors import MXNetError
from glassnet.graph.ir import Value
from glassnet.graph.operators.attributes import Ints
from glassnet.graph.operators.registry import Call, Scalar
from glassnet.graph.operators.tensor.binary import modulo
from glassnet.graph.operators.tensor.creation import creates, requested_shape

_PRECISION = {FLOAT32: 24, FLOAT64: 53}


def _real_type(dtype: DType | None) -> DType:
    if dtype is not None and dtype.kind != "f":
        raise MXNetError(f"dtype must be a floating-point type, not {dtype}")
    return FLOAT32 if dtype is None else dtype


def _fraction(shape: Shape, dtype: DType, call: Call) -> Value:
    """Evenly spread numbers from 0 up to 1, with all the bits that `dtype` holds."""
    steps = 1 << _PRECISION[dtype]
    return (call.random_bits(shape) & (steps - 1)).astype(dtype) * (1 / steps)


@creates(
    "_random_uniform", "random_uniform", "uniform", output_types=lambda dtype: [_real_type(dtype)]
)
def uniform(
    *,
    low: Scalar = 0.0,
    high: Scalar = 1.0,
    shape: Ints | None = None,
    dtype: DType | None = None,
    call: Call,
) -> Value:
    """Numbers drawn evenly from `low` up to, but never including, `high`."""
    dtype = _real_type(dtype)

    def rounded(number: Value) -> Value:
        return number.astype(dtype).astype(widened(dtype))

    fraction = _fraction(requested_shape(shape or (1,), call), FLOAT64, call)
    drawn = rounded(low + (high - low) * fraction)
    # What rounds up to `high` wraps around to `low`, which rounding gives only half a share.
    return p.where(p.equal(drawn, rounded(high)), rounded(low), drawn)


@creates(
    "_random_normal", "random_normal", "normal", output_types=lambda dtype: [_real_type(dtype)]
)
def normal(
    *,
    loc: Scalar = 0.0,
    scale: Scalar = 1.0,
    shape: Ints | None = None,
    dtype: DType | None = None,
    call: Call,
) -> Value:
    """Numbers drawn from the normal distribution with mean `loc` and deviation `scale`."""
    wanted, wide = requested_shape(shape or (1,), call), widened(_real_type(dtype))
    # The Box-Muller transform. `1 - fraction` is never 0, so the radius is finite.
    radius = p.sqrt(-2 * p.log(1 - _fraction(wanted, wide, call)))
    angle = 2 * math.pi * _fraction(wanted, wide, call)
    return loc.astype(wide) + scale.astype(wide) * radius * p.apply("cos", angle)


def _integer_type(dtype: DType | None) -> list[DType]:
    if dtype is not None and dtype not in (INT32, INT64):
        raise MXNetError(f"dtype must be int32 or int64, not {dtype}")
    return [INT32 if dtype is None else dtype]


@creates("_random_randint", "random_randint", output_types=_integer_type)
def randint(
    *, low: int, high: int, shape: Ints | None = None, dtype: DType | None = None, call: Call
) -> Value:
    """Integers drawn evenly from `low` up to, but not including, `high`."""
    (dtype,) = _integer_type(dtype)
    limit = 2 ** (8 * dtype.itemsize - 1)
    if not -limit <= low < high <= limit or high - low >= 2**63:
        raise MXNetError(f"cannot draw {dtype} numbers from {low} up to {high}")
    bits = call.random_bits(requested_shape(shape or (1,), call))
    return low + modulo(bits, p.scalar(high - low, INT64))

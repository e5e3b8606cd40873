"""Operators that make arrays from a shape and a few numbers."""

from __future__ import annotations

import functools
import math

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import FLOAT32, FLOAT64, INT64, DType, is_real
from glassnet.graph.ir import Value
from glassnet.graph.operators.attributes import Ints, Number
from glassnet.graph.operators.registry import Call, Scalar, operator
from glassnet.graph.operators.tensor.unary import elementwise

creates = functools.partial(operator, ignored=["ctx"])


def requested_shape(shape: Ints | None, call: Call) -> Shape:
    """A `shape` attribute. The graph around it decides each size of 0, and a missing shape."""
    if not shape:
        return call.unknown_shape()
    if min(shape) < -1:
        raise MXNetError(f"shape {shape} has a negative size")
    return tuple(size if size > 0 else call.unknown(axis) for axis, size in enumerate(shape))


@creates("_zeros")
def zeros(*, shape: Ints | None = (), dtype: DType = FLOAT32, call: Call) -> Value:
    """An array of zeros."""
    return p.full(requested_shape(shape, call), 0, dtype)


@creates("_ones")
def ones(*, shape: Ints | None = (), dtype: DType = FLOAT32, call: Call) -> Value:
    """An array of ones."""
    return p.full(requested_shape(shape, call), 1, dtype)


@creates("_full")
def full(*, shape: Ints | None = None, dtype: DType = FLOAT32, value: Scalar, call: Call) -> Value:
    """An array filled with `value`."""
    return p.full(requested_shape(shape, call), value, dtype)


@elementwise("zeros_like", moves_data=True)
def zeros_like(data: Value) -> Value:
    """Zeros in the shape and dtype of `data`."""
    return p.full(data.shape, 0, data.dtype)


@elementwise("ones_like", moves_data=True)
def ones_like(data: Value) -> Value:
    """Ones in the shape and dtype of `data`."""
    return p.full(data.shape, 1, data.dtype)


def count_steps(start: Number, stop: Number, step: Number) -> int:
    """How many of `start`, `start + step`, ... come before `stop`. Integers are not rounded."""
    if step == 0 or not abs(steps := (stop - start) / step) < 2**63:
        raise MXNetError(f"cannot count from {start} to {stop} in steps of {step}")
    is_whole = isinstance(stop - start + step, int)
    return max(math.ceil(-((start - stop) // step) if is_whole else steps), 0)


def _progression(length: Dim, start: Value, step: Value, repeat: int, dtype: DType) -> Value:
    if repeat < 1:
        raise MXNetError(f"repeat must be positive, not {repeat}")
    exact = FLOAT64 if is_real(dtype) else dtype
    count = p.iota(length) if repeat == 1 else p.iota(length) / repeat
    return (start.astype(exact) + step.astype(exact) * count.astype(exact)).astype(dtype)


@creates("_arange")
def arange(
    *,
    start: Number,
    stop: Number | None = None,
    step: Number = 1.0,
    repeat: int = 1,
    infer_range: bool = False,
    dtype: DType = FLOAT32,
    call: Call,
) -> Value:
    """The numbers from `start` up to `stop`, or from 0 up to `start`, each `repeat` times.

    With `infer_range` and no `stop`, the graph around it decides how many there are.
    """
    if stop is None and infer_range:
        length = call.unknown(0)
    else:
        start, stop = (0, start) if stop is None else (start, stop)
        length = count_steps(start, stop, step) * repeat
    first, stride = (p.constant(x, INT64 if isinstance(x, int) else FLOAT64) for x in (start, step))
    return _progression(length, first, stride, repeat, dtype)


@creates("_contrib_arange_like", numbered_inputs=True, moves_data=True)
def arange_like(
    data: Value,
    *,
    start: Scalar = 0.0,
    step: Scalar = 1.0,
    repeat: int = 1,
    axis: int | None = None,
) -> Value:
    """Evenly spaced numbers in the shape of `data`, or as many as its `axis` is long."""
    if axis is None:
        return p.reshape(_progression(data.size, start, step, repeat, data.dtype), data.shape)
    length = data.shape[p.normalize_axis(axis, data.ndim)]
    return _progression(length, start, step, repeat, data.dtype)


@creates("_linspace")
def linspace(
    *, start: Scalar, stop: Scalar, num: int, endpoint: bool = True, dtype: DType = FLOAT32
) -> Value:
    """`num` evenly spaced numbers from `start` to `stop`, which only `endpoint` includes."""
    if num < 0:
        raise MXNetError(f"num must not be negative, but is {num}")
    return start + p.iota(num, FLOAT64) * (stop - start) / max(num - endpoint, 1)


def diagonal_offsets(rows: Dim, columns: Dim) -> Value:
    """For each element of a matrix, how far above the main diagonal it lies."""
    return p.iota(columns) - p.iota(rows).reshape(rows, 1)


@creates("_eye")
def eye(*, N: int, M: int = 0, k: int = 0, dtype: DType = FLOAT32) -> Value:
    """A matrix of `N` rows and `M` columns (or `N`), with ones on diagonal `k`."""
    if min(N, M) < 0:
        raise MXNetError(f"a matrix cannot have {N} rows and {M} columns")
    return p.equal(diagonal_offsets(N, M or N), k)

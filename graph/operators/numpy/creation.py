"""Arrays from a shape and a few numbers. A size of 0 is an empty axis, and -1 is unknown."""

from __future__ import annotations

import math

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import FLOAT32, FLOAT64, INT32, DType
from glassnet.graph.ir import Value
from glassnet.graph.operators.attributes import Ints, Number
from glassnet.graph.operators.registry import Call, Index, Scalar, formula_of
from glassnet.graph.operators.tensor.creation import creates, diagonal_offsets


def _requested(shape: Ints, call: Call) -> Shape:
    if min(shape, default=0) < -1:
        raise MXNetError(f"shape {shape} has a negative size")
    return tuple(call.unknown(axis) if size < 0 else size for axis, size in enumerate(shape))


@creates("_npi_zeros")
def zeros(*, shape: Ints, dtype: DType = FLOAT32, call: Call) -> Value:
    """An array of zeros."""
    return p.full(_requested(shape, call), 0, dtype)


@creates("_npi_ones")
def ones(*, shape: Ints, dtype: DType = FLOAT32, call: Call) -> Value:
    """An array of ones."""
    return p.full(_requested(shape, call), 1, dtype)


@creates("_npi_full")
def full(*, shape: Ints, value: Scalar, dtype: DType = FLOAT32, call: Call) -> Value:
    """An array filled with `value`."""
    return p.full(_requested(shape, call), value, dtype)


@creates(
    "_npi_full_like",
    same_shape=True,
    moves_data=True,
    output_types=lambda given, dtype: [given[0] if dtype is None else dtype],
)
def full_like(a: Index, *, fill_value: Scalar, dtype: DType | None = None) -> Value:
    """`fill_value` in the shape of `a`, and by default in its dtype."""
    return p.full(a.shape, fill_value, a.dtype if dtype is None else dtype)


@creates("_npi_eye")
def eye(*, N: int, M: int | None = None, k: int = 0, dtype: DType = FLOAT32) -> Value:
    """A matrix of `N` rows and `M` columns (or `N`), with ones on diagonal `k`."""
    columns = N if M is None else M
    if min(N, columns) < 0:
        raise MXNetError(f"a matrix cannot have {N} rows and {columns} columns")
    return p.equal(diagonal_offsets(N, columns), k)


@creates("_npi_identity")
def identity(*, shape: Ints, dtype: DType = FLOAT32) -> Value:
    """The identity matrix of `shape`."""
    if len(shape) != 2:
        raise MXNetError(f"{shape} is not the shape of a matrix")
    return formula_of("_npi_eye")(N=shape[0], M=shape[1])


@creates("_npi_arange", ignored=["ctx", "infer_range"])
def arange(
    *,
    start: Number,
    stop: Number | None = None,
    step: Number = 1,
    repeat: int = 1,
    dtype: DType = FLOAT32,
) -> Value:
    """The numbers from `start` up to `stop`, or from 0 up to `start`."""
    bounds = {"start": start, "stop": stop, "step": step}
    return formula_of("_arange")(**bounds, repeat=repeat, dtype=dtype, call=None)


@creates("_npi_logspace")
def logspace(
    *,
    start: Scalar,
    stop: Scalar,
    num: int,
    endpoint: bool = True,
    base: Scalar = 10.0,
    dtype: DType = FLOAT32,
) -> Value:
    """The powers of `base` with `num` evenly spaced exponents from `start` to `stop`."""
    return base ** formula_of("_linspace")(start=start, stop=stop, num=num, endpoint=endpoint)


@creates("_npi_indices")
def indices(*, dimensions: Ints, dtype: DType = INT32) -> Value:
    """For each axis of an array of shape `dimensions`, every element's coordinate along it."""
    if min(dimensions, default=-1) < 0:
        raise MXNetError(f"{dimensions} are not the sizes of some axes")
    ranges = (p.along(p.iota(size), axis, len(dimensions)) for axis, size in enumerate(dimensions))
    return p.stack([p.broadcast_to(each, dimensions) for each in ranges], 0)


def _register_window(name: str, *terms: float) -> None:
    def window(*, M: int, dtype: DType = FLOAT32) -> Value:
        if M < 2:
            return p.full((max(M, 0),), 1, dtype)
        angle = p.iota(M, FLOAT64) * (2 * math.pi / (M - 1))
        return sum((w * p.apply("cos", n * angle) for n, w in enumerate(terms)), 0 * angle)

    window.__doc__ = f"The {name.title()} window of `M` points."
    creates(f"_npi_{name}")(window)


_register_window("hanning", 0.5, -0.5)
_register_window("hamming", 0.54, -0.46)
_register_window("blackman", 0.42, -0.5, 0.08)

"""Functions that make new arrays. They are float32 unless told otherwise."""

from __future__ import annotations

from typing import Any

import numpy as np

from glassnet import ndarray as nd
from glassnet._support.errors import ArgumentError
from glassnet.graph.dtypes import BOOL, FLOAT32, INT32
from glassnet.ndarray import NDArray

from ._array import ndarray, require_row_major
from ._calling import (
    NUMBERS,
    Tensor,
    apply,
    array,
    as_tuple,
    asarray,
    dtype_or,
    eager,
    is_symbolic,
    refuse,
    tensors,
    written,
)

__all__ = [
    "arange", "array", "asarray", "blackman", "copy", "empty", "empty_like", "eye", "full",
    "full_like", "genfromtxt", "hamming", "hanning", "identity", "indices", "linspace", "logspace",
    "meshgrid", "ones", "ones_like", "zeros", "zeros_like",
]  # fmt: skip


def empty(shape: Any, dtype: Any = None, order: str = "C", ctx: Any = None) -> Tensor:
    """An array whose elements are whatever its memory held."""
    require_row_major(order)
    return zeros(shape, dtype) if is_symbolic() else nd.empty(shape, ctx, dtype).as_np_ndarray()


def zeros(shape: Any, dtype: Any = None, order: str = "C", ctx: Any = None) -> Tensor:
    """An array of zeros."""
    return _filled("_npi_zeros", 0, shape, dtype, order, ctx)


def ones(shape: Any, dtype: Any = None, order: str = "C", ctx: Any = None) -> Tensor:
    """An array of ones."""
    return _filled("_npi_ones", 1, shape, dtype, order, ctx)


def _filled(operator: str, value: int, shape: Any, dtype: Any, order: str, ctx: Any) -> Tensor:
    require_row_major(order)
    if is_symbolic():
        return apply(operator, shape=as_tuple(shape), dtype=dtype_or(dtype))
    return nd.full(shape, value, ctx, dtype).as_np_ndarray()


def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "C",
    ctx: Any = None,
    out: Any = None,
) -> Tensor:
    """An array with `fill_value`, which may be an array, broadcast to `shape`."""
    require_row_major(order)
    if not isinstance(fill_value, NUMBERS):
        (fill,) = tensors(fill_value)
        fill = fill if dtype is None else fill.astype(dtype)
        fill = fill.as_in_ctx(ctx) if ctx is not None and isinstance(fill, NDArray) else fill
        return apply("_npi_broadcast_to", fill, shape=as_tuple(shape), out=out)
    dtype = dtype_or(dtype, BOOL if isinstance(fill_value, (bool, np.bool_)) else FLOAT32)
    if is_symbolic():
        return apply("_npi_full", shape=as_tuple(shape), value=fill_value + 0, dtype=dtype, out=out)
    return written(nd.full(shape, fill_value, ctx, dtype).as_np_ndarray(), out)


def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "C", ctx: Any = None, out: Any = None
) -> Tensor:
    """`fill_value` in the shape of `a`, and by default in its dtype and on its context."""
    require_row_major(order)
    (a,) = tensors(a)
    if isinstance(a, NDArray):
        dtype = dtype_or(dtype, a._array.dtype)
        return full(a.shape, fill_value, dtype, order, ctx or a.context, out)
    return apply("_npi_full_like", a, fill_value=float(fill_value), dtype=dtype, out=out)


def zeros_like(
    a: Any, dtype: Any = None, order: str = "C", ctx: Any = None, out: Any = None
) -> Tensor:
    """`full_like` with zeros."""
    return full_like(a, 0, dtype, order, ctx, out)


def ones_like(
    a: Any, dtype: Any = None, order: str = "C", ctx: Any = None, out: Any = None
) -> Tensor:
    """`full_like` with ones."""
    return full_like(a, 1, dtype, order, ctx, out)


def empty_like(
    prototype: Any, dtype: Any = None, order: str = "C", subok: bool = False, shape: Any = None
) -> Tensor:
    """`empty`, by default with the dtype and the shape of `prototype`."""
    if shape is None:
        return zeros_like(prototype, dtype, order)
    (like,) = eager("empty_like", prototype)
    return empty(shape, dtype_or(dtype, like.dtype), order, like.context)


def copy(a: Any, out: Any = None) -> Tensor:
    """A copy of `a`."""
    (a,) = tensors(a)
    return written(a.copy(), out) if isinstance(a, NDArray) else apply("_np_copy", a, out=out)


def arange(
    start: Any, stop: Any = None, step: Any = 1, dtype: Any = None, ctx: Any = None
) -> Tensor:
    """The numbers from `start` up to but without `stop`, or from 0 up to `start`."""
    start, stop, step = (x.item() if isinstance(x, ndarray) else x for x in (start, stop, step))
    start, stop = (0, start) if stop is None else (start, stop)
    step, dtype = 1 if step is None else step, dtype_or(dtype)
    if is_symbolic():
        return apply("_npi_arange", start=start, stop=stop, step=step, dtype=dtype)
    return nd.arange(start, stop, step, ctx=ctx, dtype=dtype).as_np_ndarray()


def linspace(
    start: float,
    stop: float,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    ctx: Any = None,
) -> Any:
    """`num` evenly spaced numbers from `start` to `stop`, and with `retstep` their distance."""
    refuse("linspace", axis=axis or None)
    bounds = {"start": float(start), "stop": float(stop), "num": num, "endpoint": endpoint}
    numbers = apply("_linspace", **bounds, dtype=dtype, ctx=ctx)
    gaps = num - bool(endpoint)
    return (numbers, (stop - start) / gaps if gaps > 0 else np.nan) if retstep else numbers


def logspace(
    start: float,
    stop: float,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: Any = None,
    axis: int = 0,
    ctx: Any = None,
) -> Tensor:
    """The powers of `base` whose exponents `linspace` gives."""
    refuse("logspace", axis=axis or None)
    bounds = {"start": start, "stop": stop, "num": num, "endpoint": endpoint}
    return apply("_npi_logspace", **bounds, base=base, dtype=dtype, ctx=ctx)


def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = None, ctx: Any = None) -> Tensor:
    """A matrix of `N` rows and `M` columns (or `N`), with ones on diagonal `k`."""
    return apply("_npi_eye", N=N, M=M, k=k, dtype=dtype, ctx=ctx)


def identity(n: int, dtype: Any = None, ctx: Any = None) -> Tensor:
    """The identity matrix of `n` rows."""
    return eye(n, dtype=dtype, ctx=ctx)


def indices(dimensions: Any, dtype: Any = INT32, ctx: Any = None) -> Tensor:
    """For each axis of an array of shape `dimensions`, every element's coordinate along it."""
    return apply("_npi_indices", dimensions=as_tuple(dimensions), dtype=dtype, ctx=ctx)


def hanning(M: int, dtype: Any = None, ctx: Any = None) -> Tensor:
    """The Hann window of `M` points."""
    return apply("_npi_hanning", M=M, dtype=dtype, ctx=ctx)


def hamming(M: int, dtype: Any = None, ctx: Any = None) -> Tensor:
    """The Hamming window of `M` points."""
    return apply("_npi_hamming", M=M, dtype=dtype, ctx=ctx)


def blackman(M: int, dtype: Any = None, ctx: Any = None) -> Tensor:
    """The Blackman window of `M` points."""
    return apply("_npi_blackman", M=M, dtype=dtype, ctx=ctx)


def meshgrid(*xi: Any, indexing: str = "xy", sparse: bool = False, copy: bool = True) -> list[Any]:
    """Each vector, spread along its own axis of the grid that they span. All are copies."""
    if indexing not in ("xy", "ij"):
        raise ArgumentError(f"indexing is 'xy' or 'ij', not {indexing!r}")
    vectors, axes = eager("meshgrid", *xi), list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    grid = [vectors[axis].size for axis in axes]
    lines = [
        vector._reshaped(tuple(size if n == axis else 1 for n, size in enumerate(grid)))
        for vector, axis in zip(vectors, axes)
    ]
    return [line._broadcast(line.shape if sparse else tuple(grid)) for line in lines]


def genfromtxt(*args: Any, ctx: Any = None, **kwargs: Any) -> ndarray:
    """The table that `numpy.genfromtxt` reads, in its dtype."""
    return array(np.genfromtxt(*args, **kwargs), ctx=ctx)

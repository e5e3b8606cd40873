"""Functions that make new arrays."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from glassnet import context as contexts
from glassnet._formats.compressed import DENSE, Compressed
from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import FLOAT32, DType, as_dtype, convert, holder
from glassnet.graph.operators.tensor.creation import count_steps
from glassnet.runtime.memory.storage import Array

from . import _functions, _host
from .ndarray import NDArray, _holding, _wrap

__all__ = ["arange", "array", "empty", "eye", "full", "linspace", "ones", "zeros"]


def array(source_array: Any, ctx: contexts._Spec = None, dtype: Any = None) -> NDArray:
    """A copy of anything array-like. Without `dtype` it is float32, unless it is an NDArray.

    A sparse array or a SciPy matrix stays sparse, and keeps its dtype.
    """
    if type(source_array) is np.ndarray and source_array.dtype is FLOAT32 and dtype is None:
        context = contexts._parse(ctx)
        return _wrap(Array.from_numpy(source_array, context._device), context)
    if getattr(source_array, "stype", DENSE) != DENSE or hasattr(source_array, "tocsr"):
        is_ours = isinstance(source_array, NDArray)
        parts = source_array._parts if is_ours else Compressed.from_scipy(source_array)
        wanted = as_dtype(parts.values.dtype if dtype is None else dtype)
        return _sparse(parts.with_values(convert(parts.values, wanted)), ctx)
    context = contexts._parse(ctx)
    if isinstance(source_array, NDArray):
        source = source_array._array
        copy = Array(source.shape, _dtype(dtype, source.dtype), device=context._device)
        return source_array._copied_to(_wrap(copy.assign(source), context))
    wanted, device = _dtype(dtype), context._device
    return _wrap(_host.copied(_host.as_numbers(source_array, wanted), wanted, device), context)


def empty(
    shape: Any, ctx: contexts._Spec = None, dtype: Any = None, stype: str | None = None
) -> NDArray:
    """An array whose elements are whatever its memory held."""
    if stype not in (None, "default"):
        return zeros(shape, ctx, dtype, stype)
    context = contexts._parse(ctx)
    return _wrap(Array(_host.as_shape(shape), _dtype(dtype), device=context._device), context)


def full(
    shape: Any, val: Any, ctx: contexts._Spec = None, dtype: Any = None, out: NDArray | None = None
) -> NDArray:
    """An array with `val` everywhere. Without `dtype` it is float32, or has that of `out`."""
    if out is None:
        out = empty(shape, ctx, dtype)
    elif _host.as_shape(shape) != out.shape:
        raise MXNetError(f"shape is {shape}, but out has {out.shape}")
    elif dtype is not None and _dtype(dtype) != out.dtype:
        raise MXNetError(f"dtype is {_dtype(dtype)}, but out has {_dtype(out.dtype)}")
    out[...] = val
    return out


def zeros(
    shape: Any,
    ctx: contexts._Spec = None,
    dtype: Any = None,
    stype: str | None = None,
    *,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """An array of zeros, float32 by default."""
    if stype is not None and stype != DENSE and out is None:
        return _sparse(Compressed.zeros(stype, _host.as_shape(shape), _dtype(dtype)), ctx)
    return full(shape, 0, ctx, dtype, out)


def ones(
    shape: Any,
    ctx: contexts._Spec = None,
    dtype: Any = None,
    *,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """An array of ones, float32 by default."""
    return full(shape, 1, ctx, dtype, out)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: bool | None = None,
    ctx: contexts._Spec = None,
    dtype: Any = np.float32,
) -> NDArray:
    """The numbers from `start` up to but without `stop`, each `repeat` times, as with `range`."""
    if infer_range:
        raise MXNetError("arange: infer_range needs a graph to infer from; use mx.sym.arange")
    if repeat < 1:
        raise MXNetError(f"arange: repeat must be positive, not {repeat}")
    bounds = (0, start, step) if stop is None else (start, stop, step)
    start, stop, step = (int(x) if isinstance(x, Integral) else float(x) for x in bounds)
    like = empty(count_steps(start, stop, step) * repeat, ctx, dtype)
    # Unlike `_arange`, this form takes its length and its numbers at run time, but as float64.
    if like.dtype != np.int64 or max(abs(start), abs(step)) <= 2**53:
        return like._apply("_contrib_arange_like", start=start, step=step, repeat=repeat)
    first, stride = (array([int(x)], ctx, dtype) for x in (start, step))
    numbers: NDArray = first + stride * like._apply("_contrib_arange_like", repeat=repeat)
    return numbers


def linspace(
    start: float,
    stop: float,
    num: int,
    endpoint: bool = True,
    ctx: contexts._Spec = None,
    dtype: Any = np.float32,
) -> NDArray:
    """`num` evenly spaced numbers from `start` to `stop`, which is among them if `endpoint`."""
    result: NDArray = _functions.call(
        "_linspace",
        start=start,
        stop=stop,
        num=num,
        endpoint=endpoint,
        ctx=ctx,
        dtype=_dtype(dtype),
    )
    return result


def eye(
    N: int, M: int = 0, k: int = 0, ctx: contexts._Spec = None, dtype: Any = None, **kwargs: Any
) -> NDArray:
    """An N by M matrix (square if M is 0) with ones on the diagonal `k` above the main one."""
    result: NDArray = _functions.call("_eye", N=N, M=M, k=k, ctx=ctx, dtype=_dtype(dtype), **kwargs)
    return result


def _sparse(parts: Compressed, ctx: contexts._Spec) -> NDArray:
    made: NDArray = _holding(parts, contexts._require_available(contexts._parse(ctx)))
    return made


def _dtype(spelling: Any, default: DType = FLOAT32) -> DType:
    return default if spelling is None else as_dtype(spelling)


def adopted(value: Any, ctx: contexts._Spec = "cpu") -> Any:
    """A NumPy array as an NDArray with exactly its values. Anything else stays as it is."""
    if not isinstance(value, np.ndarray):
        return value
    _host.as_shape(value.shape)
    return array(value, ctx, holder(value.dtype))

"""Applies an operator at once to arrays, or adds it to the graph of symbols."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from glassnet import context as contexts
from glassnet import ndarray as nd
from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.graph.dtypes import BOOL, FLOAT32, DType, as_dtype, convert, holder, is_real, kind_of
from glassnet.ndarray import NDArray, _eager, _functions
from glassnet.symbol import Symbol
from glassnet.symbol.symbol import _apply

from ._array import ndarray
from ._symbolic import caller

Tensor = Any
"""An array or a symbol."""

NUMBERS = (int, float, np.number, np.bool_)


def is_symbolic(*operands: Any) -> bool:
    return caller.wants_symbols or any(isinstance(each, Symbol) for each in operands)


def array(object: Any, dtype: Any = None, ctx: contexts._Spec = None) -> ndarray:
    """A copy of anything array-like. An array keeps its dtype; lists and numbers give float32."""
    if dtype is None and isinstance(object, np.ndarray):
        dtype = holder(object.dtype)
    made: ndarray = nd.array(object, ctx, dtype).as_np_ndarray()
    return made


def asarray(a: Any, dtype: Any = None, ctx: contexts._Spec = None) -> ndarray:
    """`array`, without a copy if `a` is such an array already."""
    if not isinstance(a, NDArray):
        return array(a, dtype, ctx)
    same = a.as_np_ndarray() if ctx is None else a.as_np_ndarray().as_in_ctx(ctx)
    made: ndarray = same if dtype is None else same.astype(dtype, copy=False)
    return made


def tensors(*operands: Any) -> list[Tensor]:
    """All as symbols or all as arrays, of `mx.np`.

    Lists and numbers go where the first array is, and take its dtype if that can hold them.
    """
    if is_symbolic(*operands):
        if strangers := [each for each in operands if not isinstance(each, Symbol)]:
            raise TypeError(f"in a graph, inputs are symbols, not {type(strangers[0]).__name__}")
        return [each.as_np_ndarray() for each in operands]
    like = next((each for each in operands if isinstance(each, NDArray)), None)
    return [
        each.as_np_ndarray() if isinstance(each, NDArray) else _beside(like, each)
        for each in operands
    ]


def _beside(like: NDArray | None, value: Any) -> ndarray:
    ctx, dtype = (None, FLOAT32) if like is None else (like.context, like._array.dtype)
    if isinstance(value, np.ndarray):
        return array(value, None, ctx)
    values = nd._host.as_numbers(value, dtype)
    if is_real(values.dtype):
        return array(values, dtype if is_real(dtype) else FLOAT32, ctx)
    if values.dtype == BOOL and like is None:
        return array(values, None, ctx)
    fits = is_real(dtype) or (dtype != BOOL and np.array_equal(convert(values, dtype), values))
    return array(values, dtype if fits else None, ctx)


def apply(operator: str, /, *inputs: Any, out: Any = None, **attributes: Any) -> Any:
    """The result, or a list of several. A `dtype` or a `ctx` of None is the operator's default."""
    for key in ("dtype", "ctx"):
        if key in attributes and attributes[key] is None:
            del attributes[key]
    if not (inputs and all(type(each) is ndarray for each in inputs)):
        inputs = tuple(tensors(*inputs))
        if is_symbolic(*inputs):
            attributes.pop("ctx", None)
            hint = operator.split("_", 2)[-1] if operator.startswith("_np") else operator
            found = _apply(operator, *inputs, _hint=hint, out=out, **attributes).as_np_ndarray()
            return found if len(found) == 1 else list(found)
        if "ctx" in attributes:  # lists become arrays there
            inputs = tuple(each.as_in_ctx(attributes["ctx"]) for each in inputs)
    result = _functions.call(operator, *inputs, **attributes)
    return written(result if inputs else result.as_np_ndarray(), out)


def written(result: Tensor, out: Any) -> Tensor:
    """`result`, or `out` with a copy of it."""
    if out is None:
        return result
    (out,) = out if isinstance(out, tuple) else (out,)
    if isinstance(result, Symbol):
        raise ArgumentError("a symbol cannot be computed into `out`")
    if not isinstance(out, NDArray):
        raise TypeError(f"out must be an mx.np.ndarray, not {type(out).__name__}")
    own, wanted = result._array.dtype, out._array.dtype
    if kind_of(own).replace("u", "i") != kind_of(wanted).replace("u", "i"):
        raise TypeError(f"a result of {own} cannot be written to an array of {wanted}")
    return result.copyto(out)


def reshaped(operator: str, data: Any, **attributes: Any) -> Tensor:
    """`apply`, for an operator that keeps the elements' order. Nothing is compiled for an array."""
    (data,) = tensors(data)
    if isinstance(data, Symbol):
        return apply(operator, data, **attributes)
    return data._reshaped(_eager.result_shape(operator, data.shape, **attributes)).copy()


def listed(results: Any) -> list[Tensor]:
    return results if isinstance(results, list) else [results]


def as_tuple(sizes: Any) -> Any:
    """Sizes or axes, of which one may stand alone, as a tuple of integers. None stays."""
    return None if sizes is None else nd._host.as_shape(sizes)


def dtype_or(dtype: Any, default: DType = FLOAT32) -> DType:
    return default if dtype is None else as_dtype(dtype)


def eager(function: str, *operands: Any) -> Sequence[ndarray]:
    """`tensors`, for a function that needs their shapes or their elements."""
    if is_symbolic(*operands):
        raise MXNetError(f"in this form, {function} is not supported in a graph; it takes arrays")
    return tensors(*operands)


def refuse(function: str, **arguments: Any) -> None:
    """For arguments that must be left at None."""
    for name, value in arguments.items():
        if value is not None:
            raise NotImplementedError(f"{function} does not support the argument {name}")

"""Functions that choose an operator, or its attributes, from their arguments."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glassnet._operators import binary
from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.base import integer_types, numeric_types

from ._functions import call
from .ndarray import NDArray, _combine

__all__ = [
    "add", "cast_storage", "concatenate", "divide", "equal", "greater", "greater_equal",
    "histogram", "lesser", "lesser_equal", "logical_and", "logical_or", "logical_xor", "maximum",
    "minimum", "modulo", "moveaxis", "multiply", "not_equal", "onehot_encode", "power", "split_v2",
    "subtract", "true_divide", "waitall",
]  # fmt: skip


def by_operators(operation: binary.Binary, lhs: Any, rhs: Any) -> Any:
    """`operation` through the operators, which keep a result sparse where they can."""
    if isinstance(lhs, NDArray) and isinstance(rhs, NDArray):
        return call(operation.symbols if lhs.shape == rhs.shape else operation.both, lhs, rhs)
    if isinstance(lhs, NDArray) and isinstance(rhs, numeric_types):
        return call(operation.left, lhs, scalar=rhs)
    if isinstance(lhs, numeric_types) and isinstance(rhs, NDArray):
        return call(operation.right, rhs, scalar=lhs)
    if isinstance(lhs, numeric_types) and isinstance(rhs, numeric_types):
        return operation.neither(lhs, rhs)
    return _combine(operation, lhs, rhs)


def _of_two(name: str, operation: binary.Binary) -> Callable[[Any, Any], Any]:
    def function(lhs: Any, rhs: Any) -> Any:
        leader = lhs if isinstance(lhs, NDArray) else rhs
        is_dense = isinstance(leader, NDArray) and leader.stype == "default"
        return (_combine if is_dense else by_operators)(operation, lhs, rhs)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`{operation.both}`, where either operand, or both, may be a number."
    return function


add = _of_two("add", binary.ADD)
subtract = _of_two("subtract", binary.SUBTRACT)
multiply = _of_two("multiply", binary.MULTIPLY)
divide = true_divide = _of_two("divide", binary.DIVIDE)
modulo = _of_two("modulo", binary.MODULO)
maximum = _of_two("maximum", binary.MAXIMUM)
minimum = _of_two("minimum", binary.MINIMUM)
equal = _of_two("equal", binary.EQUAL)
not_equal = _of_two("not_equal", binary.NOT_EQUAL)
greater = _of_two("greater", binary.GREATER)
greater_equal = _of_two("greater_equal", binary.GREATER_EQUAL)
lesser = _of_two("lesser", binary.LESSER)
lesser_equal = _of_two("lesser_equal", binary.LESSER_EQUAL)
logical_and = _of_two("logical_and", binary.LOGICAL_AND)
logical_or = _of_two("logical_or", binary.LOGICAL_OR)
logical_xor = _of_two("logical_xor", binary.LOGICAL_XOR)
_power = _of_two("power", binary.POWER)


def power(base: Any, exp: Any) -> Any:
    """`broadcast_power`, where either operand, or both, may be a number."""
    return _power(base, exp)


def concatenate(arrays: Sequence[NDArray], axis: int = 0, always_copy: bool = True) -> Any:
    """Join arrays along an axis. Without `always_copy`, a single array is returned as it is."""
    if len(arrays) == 1 and not always_copy:
        return arrays[0]
    return call("Concat", *arrays, dim=axis)


def cast_storage(
    data: NDArray, stype: str, out: NDArray | None = None, name: str | None = None
) -> NDArray:
    """A copy of `data` in the storage format "default", "csr" or "row_sparse"."""
    return data.tostype(stype) if out is None else data.copyto(out)


def moveaxis(tensor: NDArray, source: Any, destination: Any) -> Any:
    """A copy with one axis, or several, at new positions and the others in their order."""
    # An empty array whose sizes are the axes' numbers shows where NumPy's rule puts them.
    axes = np.moveaxis(np.empty(range(tensor.ndim)), source, destination).shape
    return call("transpose", tensor, axes=axes)


def split_v2(
    ary: NDArray, indices_or_sections: Any, axis: int = 0, squeeze_axis: bool = False
) -> Any:
    """Split along `axis` into a number of equal parts, or before each of some positions."""
    parts: dict[str, Any]
    if isinstance(indices_or_sections, integer_types):
        if indices_or_sections < 1 or ary.shape[axis] % indices_or_sections:
            raise ArgumentError(
                f"axis {axis} of {ary.shape} has no {indices_or_sections} equal parts"
            )
        parts = {"indices": (), "sections": indices_or_sections}
    else:
        parts = {"indices": (0, *indices_or_sections)}
    return call("_split_v2", ary, axis=axis, squeeze_axis=squeeze_axis, **parts)


def histogram(a: NDArray, bins: Any = 10, range: tuple[float, float] | None = None) -> Any:
    """Counts and bin edges. `bins` is the edges, or how many equal bins divide `range`.

    Without a `range`, the bins reach from the least element to the greatest.
    """
    if isinstance(bins, NDArray):
        return call("_histogram", a, bins)
    if range is None:
        low, high = float(a.min().asscalar()), float(a.max().asscalar())
        range = (low, high) if low < high else (low - 0.5, high + 0.5)
    return call("_histogram", a, bin_cnt=bins, range=range)


def onehot_encode(indices: NDArray, out: NDArray) -> Any:
    """Write `one_hot` of `indices` into the matrix `out`, whose width is the depth."""
    if out.ndim != 2:
        raise MXNetError(f"onehot_encode: out must be a matrix, but has shape {out.shape}")
    return call("one_hot", indices, depth=out.shape[1], dtype=out.dtype, out=out)


def waitall() -> None:
    """Return once the GPUs have done their work. On the CPU, each call finishes its own."""
    if discovery := sys.modules.get("glassnet.runtime.gpu.discovery"):
        for gpu in discovery.opened():
            gpu.synchronize()

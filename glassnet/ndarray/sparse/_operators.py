"""Operators on sparse arrays: the sparse forms, and the dense copies that serve all the others.

Elementwise forms line up the stored entries and run the compiled dense operator on those.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from glassnet._formats.compressed import CSR, DENSE, ROW_SPARSE, Compressed
from glassnet._operators import binary
from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import FLOAT32, Tensor, convert, is_half
from glassnet.graph.operators.attributes import parser_for
from glassnet.graph.operators.registry import Operator, Role
from glassnet.ndarray import _eager, _functions
from glassnet.ndarray.ndarray import _holding
from glassnet.ndarray.sparse._arrays import (
    BaseSparseNDArray,
    RowSparseNDArray,
    arithmetic,
    warn_of_dense_copy,
)
from glassnet.runtime.memory.storage import Array

from .._composite import cast_storage as cast_storage
from ..ndarray import NDArray, _wrap

__all__ = ["add", "cast_storage", "divide", "multiply", "retain", "subtract"]


def add(lhs: Any, rhs: Any) -> Any:
    """The sum, which is sparse if both arrays have one sparse format and one shape."""
    return arithmetic(binary.ADD, lhs, rhs)


def subtract(lhs: Any, rhs: Any) -> Any:
    """The difference, which is sparse if both arrays have one sparse format and one shape."""
    return arithmetic(binary.SUBTRACT, lhs, rhs)


def multiply(lhs: Any, rhs: Any) -> Any:
    """The product. What a sparse factor does not store stays zero, even beside an infinity."""
    return arithmetic(binary.MULTIPLY, lhs, rhs)


def divide(lhs: Any, rhs: Any) -> Any:
    """The quotient, which is sparse for a sparse array over a number, or CSR over a vector."""
    return arithmetic(binary.DIVIDE, lhs, rhs)


def retain(data: Any, indices: NDArray, out: NDArray | None = None, name: Any = None) -> Any:
    """A copy of a row-sparse array that stores exactly the rows `indices`."""
    if not isinstance(data, RowSparseNDArray):
        raise MXNetError(f"retain takes a RowSparseNDArray, not a {type(data).__name__}")
    return data.retain(indices) if out is None else data.retain(indices).copyto(out)


class _SparseCall(NamedTuple):
    """A call whose inputs are in the operator's own order."""

    operator: Operator
    inputs: list[NDArray]
    attributes: Mapping[str, Any]
    parsed: Mapping[str, Any]
    updated: list[int]

    def dense(self, inputs: Sequence[NDArray]) -> Any:
        return _functions.call(self.operator.name, *inputs, **self.attributes)

    def on_entries(self, like: Compressed, keys: Tensor, *entries: Tensor) -> Any:
        """The array of the format and shape of `like` with the operator's results at `keys`."""
        values = self.dense([self.lift(each) for each in entries]).asnumpy()
        return self.lower(Compressed.from_keys(like.stype, like.shape, keys, values))

    def lift(self, values: Tensor) -> NDArray:
        context = self.inputs[0].context
        return _wrap(Array.from_numpy(values, context._device), context)

    def lower(self, parts: Compressed) -> Any:
        return _holding(parts, self.inputs[0].context)

    @property
    def sparse(self) -> list[Compressed]:
        return [x._parts.ordered() for x in self.inputs if isinstance(x, BaseSparseNDArray)]

    @property
    def is_uniform(self) -> bool:
        return len({(each.stype, each.shape) for each in self.inputs}) == 1


def invoke(
    operator: Operator,
    inputs: Sequence[NDArray],
    names: tuple[str, ...],
    attributes: Mapping[str, Any],
    out: Any,
) -> Any:
    """Run an operator that has a sparse array among its inputs. The last have `names`."""
    texts, _ = _eager.split_attributes(operator, attributes)
    instance, given = _eager.instantiate(operator, texts, len(inputs) - len(names), names)
    ordered = [inputs[given.index(slot.name)] for slot in instance.inputs]
    updated = [index for index, slot in enumerate(instance.inputs) if Role.UPDATED in slot.role]
    call = _SparseCall(operator, ordered, attributes, instance.attributes, updated)
    form = _forms().get(operator)
    if form is None or (result := form(call)) is None:
        result = _on_dense_copies(call)
    return result if out is None else _functions.deliver(operator, result, out)


_functions.invoke_on_sparse = invoke


def _on_dense_copies(call: _SparseCall) -> Any:
    warn_of_dense_copy()
    copies = [_as_dense(each) for each in call.inputs]
    result = call.dense(copies)
    for index in call.updated:
        if copies[index] is not call.inputs[index]:
            copies[index].copyto(call.inputs[index])
    return result


def _as_dense(array: NDArray) -> NDArray:
    return array if array.stype == DENSE else array.tostype(DENSE)


def _keeping_zeros(call: _SparseCall) -> Any:
    (parts,) = call.sparse
    return call.on_entries(parts, parts.keys, parts.values)


def _zeros_like(call: _SparseCall) -> Any:
    (data,) = call.inputs
    return call.lower(Compressed.zeros(data.stype, data.shape, data.dtype))


def _combined(call: _SparseCall, join: Callable[[Tensor, Tensor], Tensor] = np.union1d) -> Any:
    if not call.is_uniform:
        return None
    every = call.sparse
    keys = functools.reduce(join, [parts.keys for parts in every])
    return call.on_entries(every[0], keys, *[parts.at(keys) for parts in every])


def _product(call: _SparseCall) -> Any:
    if len(call.sparse) == 2:
        return _combined(call, np.intersect1d)
    (parts,), (other,) = call.sparse, [each for each in call.inputs if each.stype == DENSE]
    broadcasts = call.operator.name.startswith("broadcast")
    return _scaled(call, parts, other) if broadcasts or other.shape == parts.shape else None


def _quotient(call: _SparseCall) -> Any:
    lhs, rhs = call.inputs
    by_vector = (lhs.stype, rhs.stype) == (CSR, DENSE) and rhs.size == max(rhs.shape, default=1)
    return _scaled(call, call.sparse[0], rhs) if by_vector else None


def _scaled(call: _SparseCall, parts: Compressed, other: NDArray) -> Any:
    try:
        spread = np.broadcast_to(other._array.read(), parts.shape)
    except ValueError:
        return None
    where = np.unravel_index(parts.keys, parts.shape) if parts.stype == CSR else parts.keys
    return call.on_entries(parts, parts.keys, parts.values, spread[where])


def _slice(call: _SparseCall) -> Any:
    (data,), (parts,) = call.inputs, call.sparse
    begin, end, step = (call.parsed[name] for name in ("begin", "end", "step"))
    if data.stype != CSR or not 0 < len(begin) == len(end) <= 2 or set(step) - {None, 1}:
        return None
    rows, columns = [*map(slice, begin, end), slice(None)][:2]
    parts, kept = parts.rows(np.arange(*rows.indices(len(data)))), range(data.shape[1])[columns]
    inside = (parts.indices >= kept.start) & (parts.indices < kept.stop)
    keys = parts.keys[inside] // data.shape[1] * len(kept) + parts.indices[inside] - kept.start
    shape = (parts.shape[0], len(kept))
    return call.lower(Compressed.from_keys(CSR, shape, keys, parts.values[inside]))


def _dot(call: _SparseCall) -> Any:
    lhs, rhs = call.inputs
    flip_left, flip_right = call.parsed["transpose_a"], call.parsed["transpose_b"]
    wanted = call.parsed["forward_stype"]
    if CSR not in (lhs.stype, rhs.stype) or {lhs.ndim, rhs.ndim} - {1, 2}:
        dense = {key: value for key, value in call.attributes.items() if key != "forward_stype"}
        result = _on_dense_copies(call._replace(attributes=dense))
        return result if wanted in (None, DENSE) else result.tostype(wanted)
    left, right = _factor(lhs, flip_left), _factor(rhs, flip_right)
    if left.shape[-1] != right.shape[0] or lhs.dtype != rhs.dtype:
        raise MXNetError(
            f"dot: cannot multiply {np.dtype(lhs.dtype)} {left.shape} "
            f"by {np.dtype(rhs.dtype)} {right.shape}"
        )
    dtype = np.dtype(lhs.dtype)
    if lhs.stype == CSR and flip_left and rhs.stype != CSR and wanted in (None, ROW_SPARSE):
        # Only the rows that lhs has columns for are computed, however many others there are.
        own = call.sparse[0]
        rows, columns = np.unique(own.indices, return_inverse=True)
        narrow = Compressed(CSR, (len(lhs), len(rows)), own.values, columns, own.indptr)
        values = convert(narrow.to_scipy().T @ right, dtype)
        shape = (lhs.shape[1], *right.shape[1:])
        return call.lower(Compressed.from_keys(ROW_SPARSE, shape, rows, values))
    product = left @ right
    result = call.lift(convert(product.toarray() if lhs.stype == rhs.stype else product, dtype))
    if wanted is None and (lhs.stype, lhs.ndim) == (DENSE, 2) and not flip_left:
        wanted = CSR
    return result if wanted in (None, DENSE) else result.tostype(wanted)


def _factor(array: NDArray, transposed: bool) -> Any:
    if isinstance(array, BaseSparseNDArray) and array.stype == CSR:
        matrix = array._parts.to_scipy()
    else:
        matrix = _as_dense(array)._array.read()
        matrix = matrix.astype(FLOAT32) if is_half(matrix.dtype) else matrix
    return matrix.T if transposed else matrix


def _lazy_update(call: _SparseCall) -> Any:
    """Update only the rows that the gradient stores: the others neither decay nor coast."""
    weight, gradient, *states = call.inputs
    is_lazy = parser_for(bool)(str(call.attributes.get("lazy_update", True)))
    alike = all((each.stype, each.shape) == (weight.stype, weight.shape) for each in states)
    if not (is_lazy and alike and gradient.shape == weight.shape):
        return None
    if not isinstance(gradient, RowSparseNDArray):
        return None
    rows, whole = (
        gradient._parts.ordered().keys,
        [_as_dense(weight).copy(), *map(_as_dense, states)],
    )
    parts = [call.lift(each._array.read()[rows]) for each in whole]
    parts[0] = call.dense([parts[0], call.lift(gradient._parts.at(rows)), *parts[1:]])
    for target, part in zip(whole, parts):
        target[rows] = part
    for state, new in zip(states, whole[1:]):
        if new is not state:
            new.copyto(state)
    return whole[0] if weight.stype == DENSE else whole[0].tostype(weight.stype)


_KEEPING_ZEROS = (
    "_copy", "_div_scalar", "_mul_scalar", "abs", "arcsin", "arcsinh", "arctan", "arctanh", "cbrt",
    "ceil", "degrees", "expm1", "fix", "floor", "log1p", "negative", "radians", "relu", "rint",
    "round", "sign", "sin", "sinh", "sqrt", "square", "tan", "tanh", "trunc",
)  # fmt: skip
_SUMS = ("add_n", "broadcast_add", "broadcast_sub", "elemwise_add", "elemwise_sub")


@functools.cache
def _forms() -> dict[Operator, Callable[[_SparseCall], Any]]:
    """The sparse form of each operator that has one. It gives None for a call it cannot serve."""
    by_name: dict[str, Callable[[_SparseCall], Any]] = {
        **dict.fromkeys(_KEEPING_ZEROS, _keeping_zeros),
        **dict.fromkeys(_SUMS, _combined),
        **dict.fromkeys(("broadcast_mul", "elemwise_mul"), _product),
        **dict.fromkeys(("adam_update", "sgd_mom_update", "sgd_update"), _lazy_update),
        "broadcast_div": _quotient,
        "cast_storage": lambda call: call.inputs[0].tostype(call.parsed["stype"]),
        "dot": _dot,
        "slice": _slice,
        "zeros_like": _zeros_like,
    }
    return {_eager.operator_named(name): form for name, form in by_name.items()}

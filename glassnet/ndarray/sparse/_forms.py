"""Operators on sparse arrays: the sparse forms, and the dense copies that serve all the others.

A form works out which positions the result stores, and leaves the arithmetic to compiled code. It
gives None for a call that it cannot serve.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from glassnet._formats.compressed import CSR, DENSE, ROW_SPARSE, Compressed
from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import INT64, Tensor, convert
from glassnet.graph.network import storage
from glassnet.graph.operators.attributes import format_attribute, parser_for
from glassnet.graph.operators.registry import Instance, Operator

from .. import _eager, _functions
from .._tape import is_tracked, mode
from ..ndarray import NDArray, _holding
from . import _parts


class _Call(NamedTuple):
    """A call whose inputs are in the operator's own order."""

    instance: Instance
    inputs: list[Any]
    attributes: Mapping[str, Any]
    """As they were given."""
    out: Any

    @property
    def formats(self) -> list[str]:
        return [each.stype for each in self.inputs]

    @property
    def wanted(self) -> str:
        return storage.result_format(self.instance, self.formats)

    def dense(self, *inputs: NDArray) -> Any:
        """The operator's result for other inputs."""
        own = {key: value for key, value in self.attributes.items() if key != "forward_stype"}
        return _functions.call(self.instance.operator.name, *inputs, **own)

    def lift(self, values: Tensor) -> NDArray:
        return _parts.lifted(values, self.inputs[0].context)

    def lower(self, parts: Compressed) -> Any:
        return _holding(parts, self.inputs[0].context)


def invoke(
    operator: Operator,
    inputs: Sequence[NDArray],
    names: tuple[str, ...],
    attributes: Mapping[str, Any],
    out: Any,
) -> Any:
    """Run an operator that has a sparse input or result. The last inputs have `names`."""
    texts = tuple((key, format_attribute(value)) for key, value in attributes.items())
    instance, given = _eager.instantiate(operator, texts, len(inputs) - len(names), names)
    ordered = [inputs[given.index(slot.name)] for slot in instance.inputs]
    call = _Call(instance, ordered, attributes, out)
    form = _form_of(call)
    if form is None or (result := form(call)) is None:
        result = _on_dense_copies(call)
    if out is not None:
        return out if result is out else _functions.deliver(operator, result, out)
    return result


_functions.invoke_on_sparse = invoke


def _form_of(call: _Call) -> Callable[[_Call], Any] | None:
    name = call.instance.operator.name
    if name in _PASSING_GRADIENTS:
        return _PASSING_GRADIENTS[name]
    if any(each.stype != DENSE and _needs_gradient(each) for each in call.inputs):
        return None
    if storage.scaled_input(call.instance, call.formats) is not None:
        return _scaled
    if call.formats[0] != DENSE and storage.maps_entries(call.instance, call.formats[0]):
        return _mapped
    return _OTHERS.get(name)


def _needs_gradient(array: NDArray) -> bool:
    return mode.recording and is_tracked(array)


def _on_dense_copies(call: _Call) -> Any:
    copies = list(map(_as_dense, call.inputs))
    result = call.dense(*copies)
    for position in call.instance.updated:
        if copies[position] is not call.inputs[position]:
            copies[position].copyto(call.inputs[position])
    return result if call.out is not None else _converted(call, result)


def _as_dense(array: NDArray) -> NDArray:
    return array if array.stype == DENSE else array.tostype(DENSE)


def _converted(call: _Call, result: Any) -> Any:
    wanted = call.wanted
    is_possible = wanted == ROW_SPARSE or (wanted == CSR and result.ndim == 2)
    return result.tostype(wanted) if is_possible and result.stype != wanted else result


def _mapped(call: _Call) -> Any:
    parts = call.inputs[0]._parts.ordered()
    values = call.dense(call.lift(parts.values))
    shape = parts.shape if parts.stype == CSR else (parts.shape[0], *values.shape[1:])
    return _parts.holding(values, parts, shape)


def _scaled(call: _Call) -> Any:
    position = storage.scaled_input(call.instance, call.formats) or 0
    parts, other = call.inputs[position]._parts.ordered(), _as_dense(call.inputs[1 - position])
    exact = not call.instance.operator.name.startswith("broadcast")
    met = zip(other.shape[::-1], parts.shape[::-1])
    if other.ndim > len(parts.shape) or any(size not in (1, own) for size, own in met):
        return None
    pair = call.lift(parts.values), _parts.aligned(other, parts, exact)
    return _parts.holding(call.dense(*pair[:: -1 if position else 1]), parts)


def _combined(call: _Call, join: Callable[[Tensor, Tensor], Tensor] = np.union1d) -> Any:
    if len({(each.stype, each.shape) for each in call.inputs}) > 1:
        return None
    every = [each._parts.ordered() for each in call.inputs]
    keys = functools.reduce(join, [parts.keys for parts in every])
    values = call.dense(*[call.lift(parts.at(keys)) for parts in every])._array.read()
    return call.lower(Compressed.from_keys(every[0].stype, every[0].shape, keys, values))


def _added(call: _Call) -> Any:
    """Adding rows to a dense array in place touches only those."""
    target, addend = call.inputs
    if call.formats != [DENSE, ROW_SPARSE] or call.out is not target or mode.recording:
        return _combined(call)
    return _on_rows(call) if addend.shape == target.shape else None


def _folded(call: _Call) -> Any:
    (data,), kind = call.inputs, call.instance.operator.name
    parts = data._parts.ordered()
    operands = call.lift(parts.values), *_parts.operands(parts, data.context)
    return _functions.call("_parts_fold", *operands, stype=data.stype, kind=kind, **call.attributes)


def _zeros_like(call: _Call) -> Any:
    (data,) = call.inputs
    return call.lower(Compressed.zeros(data.stype, data.shape, data.dtype))


def _slice(call: _Call) -> Any:
    (data,), begin, end = call.inputs, *map(call.instance.attributes.get, ("begin", "end"))
    if call.wanted != CSR or not (begin and end and len(begin) == len(end) <= 2):
        return None
    rows, columns = [*map(slice, begin, end), slice(None)][:2]
    parts = data._parts.rows(np.arange(*rows.indices(len(data))))
    kept = range(data.shape[1])[columns]
    inside = (parts.indices >= kept.start) & (parts.indices < kept.stop)
    keys = parts.entry_rows[inside] * len(kept) + parts.indices[inside] - kept.start
    shape = (parts.shape[0], len(kept))
    return call.lower(Compressed.from_keys(CSR, shape, keys, parts.values[inside]))


def _concatenated(call: _Call) -> Any:
    if call.wanted != CSR or len({(each.shape[1], each.dtype) for each in call.inputs}) > 1:
        return None
    every = [each._parts.ordered() for each in call.inputs]
    starts = np.cumsum([0, *(each.size for each in call.inputs)])
    keys = np.concatenate([parts.keys + start for parts, start in zip(every, starts)])
    shape = (sum(map(len, call.inputs)), every[0].shape[1])
    values = np.concatenate([parts.values for parts in every])
    return call.lower(Compressed.from_keys(CSR, shape, keys, values))


def _taken(call: _Call) -> Any:
    matrix, indices = call.inputs
    if call.wanted != CSR or indices.ndim != 1:
        return None
    rows = call.dense(call.lift(np.arange(len(matrix), dtype=INT64)), indices)
    return matrix._rows(rows.asnumpy())


def _retained(call: _Call) -> Any:
    data, indices = call.inputs
    return data.retain(indices) if data.stype == ROW_SPARSE else None


def _embedded(call: _Call) -> Any:
    indices, table = call.inputs
    sizes = tuple(map(call.instance.attributes.get, ("input_dim", "output_dim")))
    if call.formats != [DENSE, ROW_SPARSE] or table.shape != sizes:
        return None
    numbers = convert(indices._array.read(), INT64).clip(0, len(table) - 1)
    used, slots = np.unique(numbers, return_inverse=True)
    rows = _parts.rows_of(table, used)
    return _functions.call("take", rows, call.lift(slots.reshape(numbers.shape)))


def _dot(call: _Call) -> Any:
    is_right = call.formats[0] != CSR
    matrix, other = call.inputs[:: -1 if is_right else 1]
    if matrix.stype != CSR or _needs_gradient(matrix):
        return None
    flips = {key: call.instance.attributes[key] for key in ("transpose_a", "transpose_b")}
    _require_factors(*call.inputs, **flips)
    parts, context = matrix._parts.ordered(), matrix.context
    if other.stype == CSR and not _needs_gradient(other):
        left, right = (
            each._parts.to_scipy().T if is_flipped else each._parts.to_scipy()
            for each, is_flipped in zip(call.inputs, flips.values())
        )
        product = Compressed.from_scipy(left @ right)
        result = call.lower(product.astype(parts.dtype))
        return result.tostype(call.wanted)

    def times(matrix: Compressed, factor: NDArray) -> Any:
        operands = call.lift(matrix.values), *_parts.operands(matrix, context), factor
        return _functions.call("_parts_dot", *operands, **flips, is_right=is_right)

    # Only the columns that the matrix uses matter, however many others there are.
    is_plain = not (is_right or any(flips.values()))
    if is_plain and (other.stype == ROW_SPARSE or _needs_gradient(other)):
        rows = _parts.rows_of(other, parts.distinct_indices[0])
        return _converted(call, times(parts.narrowed(), rows))
    other = _as_dense(other)
    if call.wanted == ROW_SPARSE and flips["transpose_a"] and not is_right:
        rows = times(parts.narrowed(), other)
        return _parts.rows_at(parts.distinct_indices[0], rows, parts.shape[1])
    if call.wanted == CSR and is_right and other.ndim == 2 and not flips["transpose_b"]:
        block, width = times(parts.narrowed(), other), parts.shape[1]
        keys = np.add.outer(np.arange(len(block)) * width, parts.distinct_indices[0]).ravel()
        values = block._reshaped((block.size,))
        shape = (len(block), width)
        return _parts.holding(values, Compressed.from_keys(CSR, shape, keys, values._array.read()))
    return _converted(call, times(parts, other))


def _require_factors(lhs: NDArray, rhs: NDArray, transpose_a: bool, transpose_b: bool) -> None:
    depths = lhs.shape[:: 1 if transpose_a else -1][:1], rhs.shape[:: -1 if transpose_b else 1][:1]
    if depths[0] != depths[1] or lhs.dtype != rhs.dtype:
        left, right = (
            f"{np.dtype(each.dtype)} {each.shape}{', transposed,' * is_flipped}"
            for each, is_flipped in ((lhs, transpose_a), (rhs, transpose_b))
        )
        raise MXNetError(f"dot: cannot multiply {left} by {right.rstrip(',')}")


def _updated_lazily(call: _Call, needs_sparse_weight: bool = False) -> Any:
    """Update only the rows that the gradient stores: the others neither decay nor coast."""
    weight, gradient, *states = call.inputs
    is_lazy = parser_for(bool)(str(call.attributes.get("lazy_update", True)))
    if not is_lazy or gradient.stype != ROW_SPARSE or gradient.shape != weight.shape:
        return None
    if weight.stype == CSR or (needs_sparse_weight and weight.stype == DENSE):
        return None
    are_alike = all((each.stype, len(each)) == (weight.stype, len(weight)) for each in states)
    return _on_rows(call) if are_alike else None


def _on_rows(call: _Call) -> Any:
    """The first input with new values in the rows that the second stores. So too any state."""
    first, second, *states = call.inputs
    parts = second._parts.ordered()
    own, *rest = (_parts.rows_of(each, parts.keys) for each in (first, *states))
    stepped = call.dense(own, call.lift(parts.values), *rest)
    result = first if call.out is first else first.copy()
    for target, rows in zip((result, *states), (stepped, *rest)):
        _parts.put_rows(target, parts.keys, rows)
    return result


_PASSING_GRADIENTS: dict[str, Callable[[_Call], Any]] = {
    "Embedding": _embedded,
    "_contrib_SparseEmbedding": _embedded,
    "_sparse_retain": _retained,
    "cast_storage": lambda call: call.inputs[0].tostype(call.wanted),
    "dot": _dot,
}
"""The forms that see for themselves whether a sparse input is to get a gradient."""
_LAZY = (
    "_contrib_group_adagrad_update", "_sparse_adagrad_update", "adam_update", "sgd_mom_update",
    "sgd_update",
)  # fmt: skip
_OTHERS: dict[str, Callable[[_Call], Any]] = {
    **dict.fromkeys(storage.FOLDS, _folded),
    **dict.fromkeys(storage.UNIONS, _combined),
    **dict.fromkeys(_LAZY, _updated_lazily),
    "Concat": _concatenated,
    "elemwise_add": _added,
    "elemwise_mul": functools.partial(_combined, join=np.intersect1d),
    "elemwise_sub": _added,
    "ftrl_update": functools.partial(_updated_lazily, needs_sparse_weight=True),
    "slice": _slice,
    "take": _taken,
    "zeros_like": _zeros_like,
}

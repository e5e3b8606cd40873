"""NumPy-like functions on tensors. Each takes MXNet's operator wherever that means the same."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from glassnet.graph import primitives as p
from glassnet.graph.dtypes import INT64, widened

from .sizes import Axis, Element, Sizes, formula, is_number, product
from .tensors import DependsOnData, Operand, Tensor, as_tensor, combine, emit, only, scalar

END = 2**63 - 1
"""A slice's bound that lies beyond every axis."""

OTHER_FORM = "the model has another form at these sizes, which glassnet.load would import"
_MOST_MEASURED = 64


def measured(
    vector: Tensor, what: str, signed: bool = False, clamped: bool = False
) -> list[Element]:
    """The elements of `vector` as sizes. A run refuses a negative one, unless it is `signed`, or
    `clamped` to 0.
    """
    if vector.contents is not None:
        return vector.elements(what)
    if vector.parts and vector.ndim == 1:
        return [size for each in vector.parts for size in measured(each, what, signed, clamped)]
    (count,) = (flat := flatten(vector).astype(INT64)).shape
    if count is None or count > _MOST_MEASURED:
        raise DependsOnData(f"the length of {what}", vector.entry)

    def positive(number: Tensor) -> Element:
        return Axis(emit("_onnx_extent", number, strict=not (signed or clamped)), 0)

    def either(number: Tensor) -> Element:
        return formula("({} - {})", positive(number), positive(emit("negative", number)))

    return [(either if signed else positive)(item(flat, 0, index)) for index in range(count)]


def size_in(number: Tensor, what: str, clamped: bool = False) -> Element:
    """The one element of `number` as a size."""
    size: Element = only(measured(number, what, clamped=clamped), what)
    return size


def widen(data: Tensor) -> Tensor:
    """Float16 would round, or overflow, between the steps of a composed operator."""
    return data.astype(widened(data.dtype))


def where(condition: Tensor, x: Operand, y: Operand) -> Tensor:
    dtype = next(each.dtype for each in (x, y) if isinstance(each, Tensor))
    return emit("_onnx_where", condition, as_tensor(x, dtype), as_tensor(y, dtype))


def clip(data: Tensor, lowest: Operand, highest: Operand) -> Tensor:
    return combine("broadcast_minimum", combine("broadcast_maximum", data, lowest), highest)


def reshape(data: Tensor, shape: Sequence[Element], allow_zero: bool = True) -> Tensor:
    codes = [0 if size == Axis(data, axis) else size for axis, size in enumerate(shape)]
    is_plain = all(isinstance(code, int) and code >= -1 for code in codes)
    if codes and is_plain and not (allow_zero and 0 in shape) and 0 not in data.shape:
        return emit("Reshape", data, shape=tuple(codes))
    return emit("_onnx_reshape", data, shape=Sizes(shape), allow_zero=allow_zero)


def flatten(data: Tensor) -> Tensor:
    return data if data.ndim == 1 else reshape(data, [product(data.axes)])


def expand(data: Tensor, shape: Sequence[Element]) -> Tensor:
    return emit("_onnx_expand", data, shape=Sizes(shape))


def transpose(data: Tensor, *axes: int) -> Tensor:
    return data if axes == tuple(range(data.ndim)) else emit("transpose", data, axes=axes)


def move_axis(data: Tensor, source: int, destination: int) -> Tensor:
    axes = list(range(data.ndim))
    moved = axes.pop(p.normalize_axis(source, data.ndim))
    axes.insert(p.normalize_axis(destination, data.ndim), moved)
    return transpose(data, *axes)


def unsqueeze(data: Tensor, *axes: int) -> Tensor:
    for axis in p.normalize_axes(axes, data.ndim + len(axes)):
        data = emit("expand_dims", data, axis=axis)
    return data


def squeeze(data: Tensor, *axes: int) -> Tensor:
    dropped = p.normalize_axes(axes, data.ndim)
    if not dropped:
        return data
    return emit("squeeze", data, axis=dropped) if len(dropped) < data.ndim else reshape(data, ())


def expecting(data: Tensor, element: Element, value: int, reason: str) -> Tensor:
    """`data`, at the sizes that give `element` this value. Others are refused for `reason`."""
    if element == value:
        return data
    return emit("_onnx_expect", data, formulas=Sizes([element]), values=(value,), reason=reason)


def assuming(data: Tensor, conditions: Sequence[Element], hold: Sequence[bool]) -> Tensor:
    """`data`, in a graph that has this form only where conditions on sizes have these outcomes."""
    pairs = [(each, int(holds)) for each, holds in zip(conditions, hold) if not is_number(each)]
    if not pairs:
        return data
    formulas, values = zip(*pairs)
    return emit("_onnx_expect", data, formulas=Sizes(formulas), values=values, reason=OTHER_FORM)


def along(vector: Tensor, axis: int, ndim: int) -> Tensor:
    """`vector`, shaped to broadcast along `axis` of a tensor with `ndim` axes."""
    return unsqueeze(vector, *range(1, ndim - p.normalize_axis(axis, ndim)))


def concatenate(parts: Sequence[Tensor], axis: int) -> Tensor:
    dim = p.normalize_axis(axis, parts[0].ndim)
    return dataclasses.replace(emit("Concat", *parts, dim=dim, num_args=len(parts)), parts=parts)


def pad_end(data: Tensor, axis: int, length: Element) -> Tensor:
    """With zeros added to `axis`, or its end cut off, so that it has this `length`."""
    after = Sizes([0] * data.ndim)
    after[axis] = formula("({} - {})", length, data.axes[axis])
    return emit(
        "_onnx_pad", data, scalar(0, data.dtype), before=Sizes([0] * data.ndim), after=after
    )


def part(data: Tensor, axis: int, start: Element, end: Element, step: int = 1) -> Tensor:
    """`start:end:step` of one axis."""
    axis = p.normalize_axis(axis, data.ndim)
    if step == 1 and is_number(start) and is_number(end) and data.contents is None:
        begins = (*[None] * axis, start)
        ends = (*[None] * axis, end if isinstance(end, int) and end < 2**31 - 1 else None)
        if (
            isinstance(start, int)
            and abs(start) < 2**31
            and isinstance(end, int)
            and end > -(2**31)
        ):
            return emit("slice", data, begin=begins, end=ends)
    bounds = {"starts": Sizes([start]), "ends": Sizes([end])}
    return emit("_onnx_slice", data, axes=(axis,), steps=(step,), **bounds)


def item(data: Tensor, axis: int, index: int) -> Tensor:
    """The slice at `index`, without `axis`."""
    axis = p.normalize_axis(axis, data.ndim)
    return squeeze(emit("slice_axis", data, axis=axis, begin=index, end=index + 1 or None), axis)


def iota(length: Element) -> Tensor:
    return emit("_onnx_range", scalar(0, INT64), scalar(1, INT64), length=Sizes([length]))


def positions(data: Tensor, axis: int) -> Tensor:
    """The numbers along one axis of `data`, shaped to broadcast with it."""
    return along(iota(data.axes[p.normalize_axis(axis, data.ndim)]), axis, data.ndim)


def reduce(op: str, data: Tensor, axes: Sequence[int], keepdims: bool = True) -> Tensor:
    """One of MXNet's reductions, for which no axes would mean all."""
    folded = p.normalize_axes(axes, data.ndim)
    result = emit(op, data, axis=folded, keepdims=True) if folded else data
    return result if keepdims else squeeze(result, *folded)


def matmul(left: Tensor, right: Tensor) -> Tensor:
    return emit("dot" if left.ndim >= right.ndim == 2 else "_onnx_matmul", left, right)

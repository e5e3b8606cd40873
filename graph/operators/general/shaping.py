"""Operators whose result has a shape that formulas give. See `formulas` for those."""

from __future__ import annotations

import functools
from typing import Annotated, Literal

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import BOOL, INT64, DType, is_real
from glassnet.graph.ir import Value
from glassnet.graph.operators.attributes import Ints, Number
from glassnet.graph.operators.general.formulas import Formulas, integers, with_shape_sources
from glassnet.graph.operators.registry import Call, Role, operator
from glassnet.graph.operators.tensor.binary import modulo
from glassnet.graph.operators.tensor.slicing import larger, smaller

Measured = Annotated[Value, Role.OWN_TYPE | Role.COUNTED | Role.MEASURED]

shaped = functools.partial(operator, input_names=with_shape_sources("data"), moves_data=True)


def _is_below(size: Dim, bound: int) -> bool:
    """An unknown size is taken for an ordinary one, which gives an unknown result anyway."""
    return sizes.is_known(size) and not sizes.at_least(size, bound)


def _require_counts(what: str, counts: tuple[Dim, ...]) -> None:
    for count in counts:
        sizes.require_at_least(count, 0, f"{what} cannot be {{}}")


@operator("_onnx_scalar")
def scalar(*, value: str, dtype: DType) -> Value:
    """An array without axes. `value` is an integer of any size, or a real number."""
    try:
        return p.constant(float(value) if is_real(dtype) else int(value), dtype)
    except (ValueError, OverflowError):
        raise MXNetError(f"{value!r} is no value of {dtype}") from None


@operator("_onnx_constant")
def constant(*, values: tuple[Number, ...], shape: Ints, dtype: DType) -> Value:
    """An array of `shape` that holds `values`."""
    return p.reshape(p.constant(np.array(values, dtype), dtype), shape)


@shaped("_onnx_sizes", input_names=with_shape_sources())
def sizes_as_array(*inputs: Value, values: Formulas, shape: Ints, dtype: DType = INT64) -> Value:
    """An array of `shape` that holds the `values` of some formulas."""
    items = [p.scalar(each, dtype) for each in integers(values, inputs)]
    return p.reshape(p.stack(items, 0) if items else p.iota(0), shape)


@operator("_onnx_extent", output_types=lambda: [BOOL], moves_data=True)
def extent(size: Measured, *, strict: bool = False, call: Call) -> Value:
    """A vector as long as the one number in `size` says, by which formulas can refer to that.

    A negative number is an error if it is `strict`, and else counts as 0.
    """
    sizes.require_equal(size.size, 1, "a size is one number, not {}")
    return p.full((call.unknown(0),), False, BOOL)


@shaped("_onnx_expect")
def expect(*inputs: Value, formulas: Formulas, values: Ints, reason: str) -> Value:
    """`data`, if some `formulas` have these `values`. Otherwise an error gives the `reason`."""
    found = integers(formulas, inputs, len(values))
    if None in map(sizes.current().unify, found, values):
        raise MXNetError(reason)
    return inputs[0]


@shaped("_onnx_reshape")
def reshape(*inputs: Value, shape: Formulas, allow_zero: bool = False) -> Value:
    """Give `data` another shape, in which -1 is inferred and, unless allowed, 0 keeps an axis."""
    data, target = inputs[0], list(integers(shape, inputs))
    inferred = [axis for axis, size in enumerate(target) if _is_below(size, 0)]
    if len(inferred) > 1 or any(_is_below(target[axis], -1) for axis in inferred):
        raise MXNetError(f"{sizes.show(target)} is not a shape")
    for axis, size in enumerate(target):
        is_kept = axis < data.ndim and size == data.shape[axis]
        if not (allow_zero or is_kept or axis in inferred) and _is_below(size, 1):
            target[axis] = data.shape[p.normalize_axis(axis, data.ndim)]
    for axis in inferred:
        target[axis] = dims.floor_div(data.size, dims.product(target[:axis] + target[axis + 1 :]))
    return p.reshape(data, target)


@shaped("_onnx_expand")
def expand(*inputs: Value, shape: Formulas) -> Value:
    """Broadcast `data` together with an array of `shape`."""
    data, target = inputs[0], integers(shape, inputs)
    _require_counts("a size", target)
    return p.broadcast_to(data, p.broadcast_shapes(data.shape, target))


@shaped("_onnx_tile")
def tile(*inputs: Value, repeats: Formulas) -> Value:
    """Repeat the whole of `data` along each axis."""
    data = inputs[0]
    counts = integers(repeats, inputs, data.ndim)
    _require_counts("a number of repeats", counts)
    single = data.reshape(*(size for length in data.shape for size in (1, length)))
    copies = p.broadcast_to(single, [size for pair in zip(counts, data.shape) for size in pair])
    return copies.reshape(*(count * length for count, length in zip(counts, data.shape)))


@operator("_onnx_range", input_names=with_shape_sources("start", "step"))
def arithmetic_sequence(*inputs: Value, length: Formulas) -> Value:
    """The `length` numbers `start`, `start + step`, ..."""
    start, step = inputs[:2]
    (count,) = integers(length, inputs, 1)
    return start + p.iota(larger(count, 0), start.dtype) * step


@shaped("_onnx_slice")
def slice_axes(*inputs: Value, axes: Ints, starts: Formulas, ends: Formulas, steps: Ints) -> Value:
    """A part of each of `axes`. Bounds count from the end if negative, and are clamped."""
    data = inputs[0]
    if len(steps) != len(p.normalize_axes(axes, data.ndim)) or 0 in steps:
        raise MXNetError(f"steps {steps} should be a step other than 0 for each of the axes {axes}")
    bounds = integers(starts, inputs, len(axes)), integers(ends, inputs, len(axes))
    for axis, step, *ends_of_part in zip(axes, steps, *bounds):
        size = data.shape[axis]
        start, end = (size + each if _is_below(each, 0) else each for each in ends_of_part)
        if step > 0:
            start = smaller(larger(start, 0), size)
            distance = smaller(end, size) - start
        else:
            start = smaller(larger(start, 0), size - 1)
            distance = start - larger(end, -1)
        length = dims.ceil_div(larger(distance, 0), abs(step))
        data = p.strided_slice(data, axis, start, length, step)
    return data


@shaped("_onnx_pad", input_names=with_shape_sources("data", "fill"))
def pad(
    *inputs: Value,
    before: Formulas,
    after: Formulas,
    mode: Literal["constant", "edge", "reflect", "wrap"] = "constant",
) -> Value:
    """Extend each axis at both ends. A negative width cuts it instead."""
    data, fill = inputs[:2]
    widths = integers(before, inputs, data.ndim), integers(after, inputs, data.ndim)
    for axis, ends in enumerate(zip(*widths)):
        start, end = (-width if _is_below(width, 0) else 0 for width in ends)
        left, right, size = ends[0] + start, ends[1] + end, data.shape[axis] - start - end
        if mode == "constant" or left == right == 0:
            padded = p.pad(data, axis, left, right, fill.reshape())
            data = p.narrow(padded, axis, start, left + size + right)
            continue
        data = p.narrow(data, axis, start, size)
        positions = p.iota(left + size + right) - left  # gathering clips them, which gives "edge"
        if mode == "wrap":
            positions = modulo(positions, p.scalar(size, INT64))
        elif mode == "reflect":
            last = p.scalar(size - 1, INT64)
            positions = last - abs(modulo(positions, 2 * last) - last)
        data = p.take(data, positions, axis)
    return data

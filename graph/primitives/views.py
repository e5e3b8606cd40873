"""Primitives that rearrange elements without changing them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import FLOAT32, DType, Tensor
from glassnet.graph.ir import Axes, Patch, Primitive, Sizer, Type, Value
from glassnet.graph.primitives.sources import Constant, scalar

MOST_LENGTHS = 256
"""A concatenation with more different lengths is traced for their current values. Each part starts
at the sum of the lengths before it, and as symbols those sums take quadratic time and room."""


class View(Primitive):
    """A primitive whose result is its one operand, indexed differently."""


class Reshape(View):
    shape: Shape

    def result_type(self, *operands: Value) -> Type:
        (data,) = operands
        try:
            sizes.require_equal(data.size, dims.product(self.shape), "{} elements against {}")
        except MXNetError as error:
            shapes = f"{sizes.show(data.shape)} to {sizes.show(self.shape)}"
            raise MXNetError(f"cannot reshape {shapes}: {error}") from None
        return Type(self.shape, data.dtype)

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        return operands[0].reshape([size(dim) for dim in self.shape])

    def derivative(self, result: Value, gradient: Value, position: int) -> Value:
        return reshape(gradient, result.operands[0].shape)


class Transpose(View):
    axes: tuple[int, ...]

    def result_type(self, *operands: Value) -> Type:
        (data,) = operands
        if sorted(self.axes) != list(range(data.ndim)):
            raise MXNetError(f"axes {self.axes} are not an order of {data.ndim} axes")
        return Type(tuple(data.shape[axis] for axis in self.axes), data.dtype)

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        return operands[0].transpose(self.axes)

    def derivative(self, result: Value, gradient: Value, position: int) -> Value:
        return transpose(gradient, [self.axes.index(axis) for axis in range(result.ndim)])


class Widened(View):
    """Halves as float32, which their reader converts as it loads. Only the last pass makes one."""

    def result_type(self, *operands: Value) -> Type:
        return Type(operands[0].shape, FLOAT32)

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        return operands[0].astype(FLOAT32)


class Broadcast(View):
    """Repeats the axes whose size is the constant 1. The rank stays."""

    shape: Shape

    def result_type(self, *operands: Value) -> Type:
        (data,) = operands
        kept = tuple(1 if have == 1 else want for have, want in zip(data.shape, self.shape))
        sizes.require_same_shape(data.shape, kept, "cannot broadcast {} as {}")
        return Type(self.shape, data.dtype)

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        return np.broadcast_to(operands[0], [size(dim) for dim in self.shape])

    def derivative(self, result: Value, gradient: Value, position: int) -> Value:
        pairs = enumerate(zip(result.operands[0].shape, self.shape))
        return gradient.sum([axis for axis, (old, new) in pairs if old == 1 != new], keepdims=True)


class Slice(View):
    """Along one axis, the `length` elements at `start`, `start + step`, ..."""

    axis: int
    start: Dim
    length: Dim
    step: int

    def result_type(self, *operands: Value) -> Type:
        (data,) = operands
        sizes.require_at_least(self.length, 0, "a slice cannot have {} elements")
        last = self.start + (self.length - 1) * self.step
        lowest, highest = (self.start, last) if self.step > 0 else (last, self.start)
        sizes.require_at_least(lowest, 0, "a slice cannot reach position {}")
        sizes.require_at_least(data.shape[self.axis] - 1, highest, "an axis ends at {}, not at {}")
        return Type(replaced(data.shape, self.axis, self.length), data.dtype)

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        positions = size(self.start) + self.step * np.arange(size(self.length))
        return operands[0].take(positions, self.axis)

    def derivative(self, result: Value, gradient: Value, position: int) -> Patch:
        axis, start, spacing = self.axis, self.start, abs(self.step)
        if self.step < 0:
            gradient, start = flip(gradient, axis), start + (self.length - 1) * self.step
        if spacing > 1:
            spread = pad(expand_dims(gradient, axis + 1), axis + 1, 0, spacing - 1)
            spread = reshape(spread, replaced(gradient.shape, axis, self.length * spacing))
            gradient = narrow(spread, axis, 0, dims.maximum((self.length - 1) * spacing + 1, 0))
            # An empty slice may start up to a step beyond the end.
            start = dims.minimum(start, result.operands[0].shape[axis])
        return Patch(axis, start, gradient)


class Concatenate(Primitive):
    axis: int

    def result_type(self, *operands: Value) -> Type:
        first = operands[0]
        shape = first.shape
        for part in operands[1:]:
            if part.ndim != first.ndim or part.dtype != first.dtype:
                raise MXNetError("the inputs to join differ in rank or dtype")
            shape = sizes.require_same_shape(
                replaced(shape, self.axis, part.shape[self.axis]),
                part.shape,
                f"to join along axis {self.axis}, an input should have shape {{}} but has {{}}",
            )
        length = dims.total(part.shape[self.axis] for part in operands)
        return Type(replaced(shape, self.axis, length), first.dtype)

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        return np.concatenate(operands, self.axis)

    def derivative(self, result: Value, gradient: Value, position: int) -> Value:
        start = _starts(result, self.axis)[position]
        return narrow(gradient, self.axis, start, result.operands[position].shape[self.axis])


@dims.memoised
def _starts(joined: Value, axis: int) -> list[Dim]:
    return list(itertools.accumulate((part.shape[axis] for part in joined.operands), initial=0))


# Layers that are alike share these, and so the hashes that every pass asks for.
reshaping = dims.memoised(Reshape)
_transposing, _broadcasting = dims.memoised(Transpose), dims.memoised(Broadcast)


def replaced(shape: Shape, axis: int, dim: Dim) -> Shape:
    return (*shape[:axis], dim, *shape[axis + 1 :])


def normalize_axis(axis: int, ndim: int) -> int:
    if not -ndim <= axis < ndim:
        raise MXNetError(f"axis {axis} is out of range for {ndim} axes")
    return axis % ndim


def normalize_axes(axes: Axes, ndim: int) -> tuple[int, ...]:
    """Sorted, non-negative axes. None means all of them."""
    if axes is None:
        return tuple(range(ndim))
    found = [normalize_axis(axis, ndim) for axis in ([axes] if isinstance(axes, int) else axes)]
    if len(set(found)) < len(found):
        raise MXNetError(f"axes {axes} name one axis twice")
    return tuple(sorted(found))


def reshape(data: Value, shape: Sequence[Dim]) -> Value:
    return data if data.shape == tuple(shape) else reshaping(tuple(shape))(data)


def transpose(data: Value, axes: Sequence[int]) -> Value:
    order = tuple(normalize_axis(axis, data.ndim) for axis in axes)
    return data if order == tuple(range(data.ndim)) else _transposing(order)(data)


def move_axis(data: Value, source: int, destination: int) -> Value:
    axes = list(range(data.ndim))
    axes.insert(normalize_axis(destination, data.ndim), axes.pop(normalize_axis(source, data.ndim)))
    return transpose(data, axes)


def expand_dims(data: Value, axis: int) -> Value:
    axis = normalize_axis(axis, data.ndim + 1)
    return reshape(data, (*data.shape[:axis], 1, *data.shape[axis:]))


def squeeze(data: Value, axes: Axes) -> Value:
    """Drop `axes`, which must have size 1."""
    dropped = normalize_axes(axes, data.ndim)
    for axis in dropped:
        sizes.require_equal(data.shape[axis], 1, f"axis {axis} has size {{}}, not {{}}")
    return reshape(data, [dim for axis, dim in enumerate(data.shape) if axis not in dropped])


def along(vector: Value, axis: int, ndim: int) -> Value:
    """A vector shaped so that it broadcasts along `axis` of an array with `ndim` axes."""
    return reshape(vector, replaced((1,) * ndim, normalize_axis(axis, ndim), vector.size))


def broadcast_to(data: Value, shape: Sequence[Dim]) -> Value:
    """NumPy's broadcast: missing leading axes and axes of size 1 are repeated."""
    shape = tuple(shape)
    if data.shape == shape:
        return data
    if not data.ndim:  # no size is in question
        ones, dtype = (1,) * len(shape), data.dtype
        data = Value(reshaping(ones), (data,), Type(ones, dtype))
        return data if shape == ones else Value(_broadcasting(shape), (data,), Type(shape, dtype))

    def source_dim(have: Dim, want: Dim) -> Dim | None:
        if have in (1, want):
            return have
        if not (sizes.is_known(have) and sizes.is_known(want)):
            return None
        # Only the answer that is acted on becomes a guard.
        if sizes.current().hint(have - want) == 0 and sizes.equal(have, want):
            return want
        if sizes.equal(have, 1):
            return 1
        raise MXNetError(f"cannot broadcast {sizes.show(data.shape)} to {sizes.show(shape)}")

    if data.ndim > len(shape):
        raise MXNetError(f"cannot broadcast {sizes.show(data.shape)} to {sizes.show(shape)}")
    padded = (1,) * (len(shape) - data.ndim) + data.shape
    source = list(map(source_dim, padded, shape))
    if None in source:  # only during inference, which needs the type alone
        return Value(Broadcast(shape), (data,), Type(shape, data.dtype))
    data = reshape(data, [dim for dim in source if dim is not None])
    return data if data.shape == shape else _broadcasting(shape)(data)


def full(shape: Sequence[Dim], fill: Value | float | Dim, dtype: DType) -> Value:
    element = fill.astype(dtype) if isinstance(fill, Value) else scalar(fill, dtype)
    return broadcast_to(element, shape)


def strided_slice(data: Value, axis: int, start: Dim, length: Dim, step: int) -> Value:
    axis = normalize_axis(axis, data.ndim)
    if (start, length, step) == (0, data.shape[axis], 1):
        return data
    if length == 0:
        start, step = 0, 1
    return Slice(axis, start, length, step)(data)


def narrow(data: Value, axis: int, start: Dim, length: Dim) -> Value:
    return strided_slice(data, axis, start, length, 1)


def flip(data: Value, axis: int) -> Value:
    length = data.shape[normalize_axis(axis, data.ndim)]
    return strided_slice(data, axis, length - 1, length, -1)


def split(data: Value, count: int, axis: int) -> list[Value]:
    """Cut `axis` into `count` equal parts."""
    length = data.shape[normalize_axis(axis, data.ndim)]
    part = length // count
    sizes.require_equal(length, part * count, f"a size of {{}} does not split into {count} parts")
    return [narrow(data, axis, index * part, part) for index in range(count)]


def concatenate(parts: Sequence[Value], axis: int) -> Value:
    axis = normalize_axis(axis, parts[0].ndim)
    if len({part.shape[axis : axis + 1] for part in parts}) > MOST_LENGTHS:
        parts = [_with_fixed_length(part, axis) for part in parts]
    return parts[0] if len(parts) == 1 else Concatenate(axis)(*parts)


def _with_fixed_length(data: Value, axis: int) -> Value:
    if axis >= data.ndim or not sizes.is_known(data.shape[axis]):
        return data
    return reshape(data, replaced(data.shape, axis, sizes.concrete(data.shape[axis])))


def stack(parts: Sequence[Value], axis: int) -> Value:
    return concatenate([expand_dims(part, axis) for part in parts], axis)


def pad(data: Value, axis: int, before: Dim, after: Dim, fill: Value | float = 0) -> Value:
    """Extend `axis` at both ends with `fill`."""
    axis = normalize_axis(axis, data.ndim)

    def border(width: Dim) -> list[Value]:
        sizes.require_at_least(width, 0, "cannot pad by {}")
        return [] if width == 0 else [full(replaced(data.shape, axis, width), fill, data.dtype)]

    return concatenate([*border(before), data, *border(after)], axis)


def repeated_scalar(value: Value) -> Value | None:
    """The value of rank 0 that fills `value`, if simplification has left it in that form."""
    for view in (Broadcast, Reshape):
        if value.ndim and isinstance(value.primitive, view):
            (value,) = value.operands
    return None if value.ndim else value


def behind_views(value: Value) -> Value:
    """The value whose memory a view reads."""
    while isinstance(value.primitive, View):
        (value,) = value.operands
    return value


def literal(value: Value) -> float | None:
    """The number, if `value` is one constant throughout."""
    scalar = repeated_scalar(value)
    if scalar is None or not isinstance(scalar.primitive, Constant):
        return None
    return float(scalar.primitive.array)

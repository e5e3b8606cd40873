"""Describes matmuls, convolutions and their weights' gradients as products of two matrices.

A matrix is never built. Its elements are read where they are, in an image for instance.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from glassnet.codegen.cuda.products.tilings import arithmetic_of
from glassnet.codegen.memory import Axis, Lifetime, Strided, axes_of, collapse
from glassnet.codegen.templates.emitter import Emitter
from glassnet.codegen.templates.windows import Unfolded
from glassnet.graph.analyses.layout import channels_last, row_major
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import is_half
from glassnet.graph.ir import Value
from glassnet.graph.primitives.contraction import THIN, Convolution, MatMul, WeightGradient


class Matrix(NamedTuple):
    """An element is found by walking `side` and `depth`, within `bounds` as in `Unfolded`."""

    array: Strided
    batch_strides: Sequence[Dim]
    side: list[Axis]
    depth: list[Axis]
    bounds: Sequence[tuple[int, Dim]] = ()


class Product(NamedTuple):
    """The sides of `left` and of `right` are the rows and the columns of a batch of results."""

    left: Matrix
    right: Matrix
    batch: Dim
    row_axes: Sequence[int]
    column_axis: int
    batch_is_rows: bool
    """Whether the batches follow each other along the result's rows, or along its columns."""


def describe(emitter: Emitter, value: Value) -> Product:
    if isinstance(value.primitive, MatMul):
        return _matmul(emitter, value)
    assert isinstance(value.primitive, (Convolution, WeightGradient))
    return _convolution(emitter, value, value.primitive)


def _walk(array: Strided, axes: Sequence[int]) -> list[Axis]:
    return axes_of(array.shape, axes, [array])


def _matmul(emitter: Emitter, value: Value) -> Product:
    left, right = map(emitter.stored, value.operands)
    if arithmetic_of((left.dtype, right.dtype), value.dtype, emitter.options) == "int8":
        left, right = (_depth_last(emitter, x, x.ndim - n) for n, x in enumerate(value.operands, 1))
    batched, last = len(right.shape) == 3, value.ndim - 1
    strides = [each.strides[:batched] for each in (left, right)]
    return Product(
        Matrix(left, strides[0], _walk(left, range(batched, last)), _walk(left, [last])),
        Matrix(right, strides[1], _walk(right, [-1]), _walk(right, [-2])),
        batch=value.shape[0] if batched else 1,
        row_axes=range(last),
        column_axis=last,
        batch_is_rows=True,
    )


def _depth_last(emitter: Emitter, value: Value, depth: int) -> Strided:
    """Bytes cannot be transposed on their way from shared memory to tensor cores."""
    array = emitter.stored(value)
    if array.strides[depth] == 1:
        return array
    return emitter.rearranged(value, (*(x for x in row_major(value.shape) if x != depth), depth))


def _convolution(
    emitter: Emitter, value: Value, primitive: Convolution | WeightGradient
) -> Product:
    """Windows over an image form a matrix of pixels and taps. A weight's gradient transposes it."""
    windows, groups = dict(enumerate(primitive.windows, start=2)), primitive.groups
    is_forward = isinstance(primitive, Convolution)
    if is_forward and _is_given_in_planes(emitter.stored(value.operands[0])):
        data, other = emitter.stored(value.operands[0]), emitter.dense(value.operands[1])
        by_taps = [1, *windows]
    else:
        data, other = (_channels_last(emitter, each) for each in value.operands)
        by_taps = [*windows, 1]
    unfolded, channels = Unfolded(data, primitive.windows), data.shape[1] // groups
    pixels, taps = unfolded.pixels, unfolded.taps(by_taps, channels)
    image = Matrix(unfolded.corner, [channels * data.strides[1]], pixels, taps, unfolded.bounds)
    # Both the other operand and the result have one axis of filters, and the rest in this order.
    by_pixels, axis = [0, *windows], 0 if is_forward else 1
    filters, stride = other.shape[axis] // groups, other.strides[axis]
    depth = _walk(other, by_taps if is_forward else by_pixels)
    return Product(
        image if is_forward else image._replace(side=taps, depth=pixels),
        Matrix(other, [filters * stride], collapse([(filters, (stride,))]), depth),
        batch=groups,
        row_axes=by_pixels if is_forward else by_taps,
        column_axis=1 - axis,
        batch_is_rows=False,
    )


def _is_given_in_planes(image: Strided) -> bool:
    """Whether it is a caller's image of halves, which is read as it is, and so is its weight."""
    is_given = image.buffer is not None and image.buffer.lifetime is Lifetime.GIVEN
    return is_given and is_half(image.dtype) and image.is_row_major and image.strides[1] != 1


def _channels_last(emitter: Emitter, value: Value) -> Strided:
    array, channels = emitter.stored(value), value.shape[1]
    if array.strides[1] == 1 or (isinstance(channels, int) and channels < THIN):
        return array
    return emitter.rearranged(value, channels_last(value.shape))

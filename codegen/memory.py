"""Buffers, and strided windows onto them. Every address in a kernel is affine in its loops."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from glassnet.graph import dims
from glassnet.graph.analyses.layout import Order, reshape_blocks, row_major
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import INT64, DType
from glassnet.graph.ir import Primitive
from glassnet.graph.primitives.views import Broadcast, Reshape, Slice, Transpose, Widened, replaced


class Lifetime(enum.Enum):
    GIVEN = enum.auto()  # an array of the caller's
    CONSTANT = enum.auto()
    PREPARED = enum.auto()  # kept for as long as the parameters are unchanged
    SCRATCH = enum.auto()  # a part of the arena, between its first and its last use

    __hash__ = object.__hash__  # an enum's own runs in Python


@dataclass(eq=False, slots=True)
class Buffer:
    dtype: DType
    size: Dim
    lifetime: Lifetime
    data: bytes = b""
    moves: Sequence[tuple[Strided, Strided]] = ()
    """If it holds every element of one other buffer: where they are there and here, in parts."""


def zeros(dtype: DType, size: int) -> Buffer:
    return Buffer(dtype, size, Lifetime.CONSTANT, bytes(size * dtype.itemsize))


class Strided(NamedTuple):
    """The elements at `offset + sum(index * stride)`. With no buffer, those numbers themselves."""

    buffer: Buffer | None
    offset: Dim
    shape: Shape
    strides: Shape

    @staticmethod
    def dense(buffer: Buffer | None, shape: Shape, order: Order | None = None) -> Strided:
        return Strided(buffer, 0, shape, _dense_strides(shape, order))

    @property
    def dtype(self) -> DType:
        return INT64 if self.buffer is None else self.buffer.dtype

    @property
    def is_row_major(self) -> bool:
        wanted = Strided.dense(None, self.shape).strides
        return all(self.strides[axis] == wanted[axis] for axis in row_major(self.shape))

    @property
    def is_whole_buffer(self) -> bool:
        """Whether it has each element of its buffer once, at any sizes."""
        axes = [(stride, size) for stride, size in zip(self.strides, self.shape) if size != 1]
        if not (self.buffer and all(isinstance(n, int) for axis in axes for n in axis)):
            return False
        runs = collapse([(size, (stride,)) for stride, size in sorted(axes, reverse=True)])
        return self.offset == 0 and runs == [(self.buffer.size, (1,))]

    def viewed(self, view: Primitive) -> Strided | None:
        """The result of a view primitive, or None for a reshape that needs a copy."""
        if (found := _viewed(self.offset, self.shape, self.strides, view)) is None:
            return None
        return Strided(self.buffer, found.offset, found.shape, found.strides)

    def transposed(self, axes: Sequence[int]) -> Strided:
        shape, strides = (tuple(each[a] for a in axes) for each in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)

    def sliced(self, axis: int, start: Dim, length: Dim, step: int = 1) -> Strided:
        stride = self.strides[axis]
        shape, strides = (
            replaced(self.shape, axis, length),
            replaced(self.strides, axis, stride * step),
        )
        return Strided(self.buffer, self.offset + start * stride, shape, strides)

    def item(self, position: Dim) -> Strided:
        """What stands at one position of the first axis."""
        offset = self.offset + position * self.strides[0]
        return Strided(self.buffer, offset, self.shape[1:], self.strides[1:])

    def reshaped(self, shape: Shape) -> Strided | None:
        strides: list[Dim] = [0] * len(shape)
        for old, new in reshape_blocks(self.shape, shape):
            runs = collapse([(self.shape[axis], (self.strides[axis],)) for axis in old])
            if len(runs) > 1:
                return None
            step = runs[0][1][0] if runs else 0
            for axis in reversed(new):
                strides[axis], step = step, step * shape[axis]
        return self._replace(shape=shape, strides=tuple(strides))


@dims.memoised
def _dense_strides(shape: Shape, order: Order | None) -> Shape:
    strides: list[Dim] = [0] * len(shape)
    step: Dim = 1
    for axis in reversed(row_major(shape) if order is None else order):
        strides[axis], step = step, step * shape[axis]
    return tuple(strides)


@dims.memoised
def _viewed(offset: Dim, shape: Shape, strides: Shape, view: Primitive) -> Strided | None:
    array = Strided(None, offset, shape, strides)
    match view:
        case Widened():
            return array
        case Transpose(axes):
            return array.transposed(axes)
        case Broadcast(wider):
            kept = (0 if dim == 1 else stride for dim, stride in zip(shape, strides))
            return array._replace(shape=wider, strides=tuple(kept))
        case Slice(axis, start, length, step):
            return array.sliced(axis, start, length, step)
    assert isinstance(view, Reshape)
    return array.reshaped(view.shape)


Axis = tuple[Dim, Shape]
"""One loop: its extent, and the stride of each array that it walks."""


def axes_of(shape: Shape, order: Sequence[int], arrays: Sequence[Strided]) -> list[Axis]:
    """As few loops as walk `arrays` together over the axes in `order`."""
    return collapse([(shape[axis], tuple(each.strides[axis] for each in arrays)) for axis in order])


def collapse(axes: Sequence[Axis]) -> list[Axis]:
    """Drop loops that run once, and merge neighbours that every array walks as one."""
    merged: list[Axis] = []
    for extent, strides in axes:
        if extent == 1:
            continue
        if merged and merged[-1][1] == tuple(stride * extent for stride in strides):
            extent = merged.pop()[0] * extent
        merged.append((extent, strides))
    return merged


def count(axes: Sequence[Axis]) -> Dim:
    return dims.product(extent for extent, _ in axes)

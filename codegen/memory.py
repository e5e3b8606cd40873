"""Buffers, and strided windows onto them. Every address in a kernel is affine in its loops."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from glassnet.graph import dims
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import DType
from glassnet.graph.ir import Primitive
from glassnet.graph.passes.layout import Order, reshape_blocks, row_major
from glassnet.graph.primitives.views import Broadcast, Reshape, Slice, Transpose, replaced


class Lifetime(enum.Enum):
    GIVEN = enum.auto()  # an array of the caller's
    CONSTANT = enum.auto()
    PREPARED = enum.auto()  # kept for as long as the parameters are unchanged
    SCRATCH = enum.auto()  # a part of the arena, between its first and its last use


@dataclass(frozen=True, eq=False)
class Buffer:
    dtype: DType
    size: Dim
    lifetime: Lifetime
    data: bytes = b""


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
        strides: list[Dim] = [0] * len(shape)
        step: Dim = 1
        for axis in reversed(row_major(shape) if order is None else order):
            strides[axis], step = step, step * shape[axis]
        return Strided(buffer, 0, shape, tuple(strides))

    @property
    def is_row_major(self) -> bool:
        wanted = Strided.dense(None, self.shape).strides
        return all(self.strides[axis] == wanted[axis] for axis in row_major(self.shape))

    def viewed(self, view: Primitive) -> Strided | None:
        """The result of a view primitive, or None for a reshape that needs a copy."""
        match view:
            case Transpose(axes):
                return self.transposed(axes)
            case Broadcast(shape):
                strides = (0 if dim == 1 else s for dim, s in zip(self.shape, self.strides))
                return self._replace(shape=shape, strides=tuple(strides))
            case Slice(axis, start, length, step):
                return self.sliced(axis, start, length, step)
        assert isinstance(view, Reshape)
        return self.reshaped(view.shape)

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

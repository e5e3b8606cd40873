"""How Winograd's algorithm cuts an image into overlapping square patches.

A dilation spreads each patch out, so that several of them interleave.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from glassnet.codegen.cpu.products.minimal_filtering import MinimalFilter
from glassnet.codegen.cpu.vectors import Width
from glassnet.codegen.loops import Operand, Reg
from glassnet.codegen.memory import Strided, zeros
from glassnet.codegen.steps import Argument, Arguments, KernelBuilder, Size
from glassnet.graph import dims
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import BOOL, INT64, DType
from glassnet.graph.ir import Value
from glassnet.graph.primitives.contraction import Convolution


def patch_grid(value: Value, form: MinimalFilter) -> list[Dim]:
    """The number of images, and of patches down and across each."""
    assert isinstance(value.primitive, Convolution)

    def patches(length: Dim, dilation: int) -> Dim:
        if dilation == 1:
            return dims.ceil_div(length, form.outputs)
        span = form.outputs * dilation
        return length // span * dilation + dims.minimum(length % span, dilation)

    dilations = [window.dilation for window in value.primitive.windows]
    return [value.shape[0], *map(patches, value.shape[2:], dilations)]


def first_output(b: KernelBuilder, form: MinimalFilter, patch: Reg, dilation: Size) -> Reg:
    """Where a patch starts along one axis. Each `dilation` patches fill a span together."""
    return patch + patch // b.size(dilation) * b.size(dilation) * (form.outputs - 1)


class InputImage(NamedTuple):
    """The input, whose channels are contiguous."""

    dtype: DType
    data: Argument
    offset: Argument
    strides: tuple[Argument, ...]
    lengths: tuple[Argument, ...]
    """Of the part that windows reach. What follows it counts as padding."""
    before: tuple[Argument, ...]
    dilations: tuple[Size, ...]
    channels: Argument
    width: Width
    zeros: Argument

    @staticmethod
    def of(
        arguments: Arguments, data: Strided, convolution: Convolution, channels: int, lanes: int
    ) -> InputImage:
        assert data.buffer is not None
        add, ends = arguments.add, [window.reach - window.before for window in convolution.windows]
        return InputImage(
            dtype=data.dtype,
            data=add(data.buffer),
            offset=add(data.offset),
            strides=tuple(add(data.strides[axis]) for axis in (0, 2, 3)),
            lengths=tuple(map(add, map(dims.minimum, data.shape[2:], ends))),
            before=tuple(add(window.before) for window in convolution.windows),
            dilations=tuple(arguments.stride(window.dilation) for window in convolution.windows),
            channels=add(channels),
            width=Width(lanes, channels % lanes != 0),
            zeros=add(zeros(data.dtype, channels)),
        )


class Patch:
    """Lists the addresses of one patch's pixels. Those in the padding point to zeros."""

    def __init__(
        self, b: KernelBuilder, form: MinimalFilter, image: InputImage, place: Sequence[Reg]
    ) -> None:
        """`place` has its coordinates in the `patch_grid`."""
        self._b, self.image, self.size = b, image, form.inputs
        number, *corner = place
        self._starts = [
            first_output(b, form, patch, dilation) - b.size(before)
            for patch, dilation, before in zip(corner, image.dilations, image.before)
        ]
        self._addresses = b.stack(INT64, self.size**2)
        first = b.array(image.data, image.dtype) + b.size(image.offset)
        first += number * b.size(image.strides[0])
        with b.loop(0, self.size) as y:
            for x in range(self.size):
                pixel, inside = first, b.constant(True, BOOL)
                for axis, step in enumerate((y, b.constant(x))):
                    at = self._starts[axis] + step * b.size(image.dilations[axis])
                    inside &= b.apply("below", at, b.size(image.lengths[axis]))
                    pixel += at * b.size(image.strides[axis + 1])
                address = b.select(inside, b.address(pixel), b.size(image.zeros))
                b.store(self._addresses + y * self.size + x, address)

    def pixel(self, y: Operand, x: Operand) -> Reg:
        return self._b.pointer(self._b.load(self._addresses + y * self.size + x), self.image.dtype)

    def pair(self, axis: int, step: Operand) -> tuple[Reg, Reg]:
        """The rows, or the columns, `step` and `step + 1`, moved out of the padding.

        The patch must have two that are not padding, and at most one before those.
        """
        b, start = self._b, self._starts[axis]
        last = (b.size(self.image.lengths[axis]) - 1 - start) // b.size(self.image.dilations[axis])
        first = b.larger(b.smaller(step, last - 1), b.convert(start < 0, INT64))
        return first, first + 1

"""The weights of Winograd's algorithm: how they are transformed, and how they are kept."""

from __future__ import annotations

from typing import NamedTuple

from glassnet.codegen.cpu.products import balance
from glassnet.codegen.cpu.products.minimal_filtering import (
    MinimalFilter,
    in_two_dimensions,
)
from glassnet.codegen.cpu.products.tiles import (
    Tile,
    pack,
    packed_shape,
)
from glassnet.codegen.cpu.vectors import walk
from glassnet.codegen.loops import Builder, Reg
from glassnet.codegen.memory import Strided
from glassnet.codegen.plan import Kernel
from glassnet.codegen.steps import Argument, Arguments, KernelBuilder, Launch
from glassnet.codegen.target import Target
from glassnet.codegen.templates.emitter import Emitter
from glassnet.graph import dims, sizes
from glassnet.graph.dtypes import FLOAT32, named
from glassnet.graph.ir import Value

KEPT_WEIGHTS = 3 * 2**20
"""More transformed weights than this are quicker made again than read from main memory."""


class Planes(NamedTuple):
    first: Reg
    pitch: Reg


def are_kept(form: MinimalFilter, filters: int, channels: int) -> bool:
    return form.inputs**2 * channels * filters <= KEPT_WEIGHTS


def transform_filters(
    b: Builder, form: MinimalFilter, tile: Tile, lines: Reg, source: Planes, result: Planes
) -> None:
    """Transform some lines of a panel, from a plane for each tap to one for each position."""
    lanes = tile.lanes * tile.depth
    with b.loop(0, lines * (tile.columns * tile.depth), lanes) as first:
        taps = (
            [b.load(source.first + first + source.pitch * (3 * y + x), lanes) for y in range(3)]
            for x in range(3)
        )
        place = result.first + first
        for row in in_two_dimensions(b, form.filter, taps):
            for vector in row:
                b.store(place, vector)
                place += result.pitch


class FilterKernel(Kernel):
    """Transforms packed weights. An item is one line of one panel."""

    form: MinimalFilter
    tile: Tile
    source: Argument
    destination: Argument
    lines: Argument

    def build(self, target: Target) -> Builder:
        b, width = KernelBuilder(), self.tile.columns * self.tile.depth
        plane, dtype = b.size(self.lines) * width, named(self.tile.micro.right)
        with walk(b, [b.end, b.size(self.lines)], b.begin, b.end) as (_, (panel, line)):
            source, result = (
                Planes(b.array(buffer, dtype) + panel * plane * count + line * width, plane)
                for buffer, count in ((self.source, 9), (self.destination, self.form.inputs**2))
            )
            transform_filters(b, self.form, self.tile, b.constant(1), source, result)
        return b


def prepared_weights(
    emitter: Emitter, weight: Value, form: MinimalFilter, tile: Tile
) -> tuple[Strided, Strided | None]:
    """The panels, for each position of the transform if they are kept so and else for each tap.

    Real weights also have a survey.
    """
    source = emitter.stored(weight).transposed([2, 3, 1, 0])
    matrices = source._replace(shape=(1, *source.shape), strides=(0, *source.strides))
    shape = packed_shape(matrices.shape, tile.columns, tile.depth)
    (_, panels, _, _, lines, width, _), dtype = shape, named(tile.micro.right)
    keeps = are_kept(form, *map(sizes.concrete, weight.shape[:2]))
    planes = form.inputs**2 if keeps else 9
    result = emitter.derived(weight, (panels, planes, lines * tile.depth, width), dtype)
    with emitter.filling(result):
        room = emitter.scratch(dtype, dims.product(shape)) if keeps else result.buffer
        assert room is not None and result.buffer is not None
        pack(emitter, matrices, packed := Strided.dense(room, shape))
        if keeps:
            arguments = Arguments()
            kernel = FilterKernel(form, tile, *map(arguments.add, (room, result.buffer, lines)))
            emitter.emit(Launch(kernel, arguments, panels * lines, result.buffer.size // 4))
        is_real = dtype == FLOAT32
        return result, balance.surveyed(emitter, weight, packed, tile.lanes) if is_real else None

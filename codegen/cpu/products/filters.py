"""The weights of Winograd's algorithm: how they are transformed, and how they are kept."""

from __future__ import annotations

from typing import NamedTuple

from glassnet.codegen import functions
from glassnet.codegen.cpu.products import balance
from glassnet.codegen.cpu.products.minimal_filtering import (
    MinimalFilter,
    in_two_dimensions,
)
from glassnet.codegen.cpu.products.tiles import (
    Tile,
    pack,
    packed_shape,
    panels_of,
)
from glassnet.codegen.cpu.vectors import walk
from glassnet.codegen.loops import Builder, Reg
from glassnet.codegen.memory import Strided
from glassnet.codegen.plan import Kernel
from glassnet.codegen.steps import Argument, Arguments, KernelBuilder, Launch
from glassnet.codegen.target import Target
from glassnet.codegen.templates.emitter import Copy, Emitter
from glassnet.graph import dims, sizes
from glassnet.graph.dtypes import BOOL, FLOAT32, INT32, INT64, named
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


class HeadroomKernel(Kernel):
    """Clears `fits` if the magnitudes in one lane of a panel of integers add up to over `most`."""

    tile: Tile
    packed: Argument
    lines: Argument
    most: Argument
    fits: Argument

    def build(self, target: Target) -> Builder:
        b, width = KernelBuilder(), self.tile.columns * self.tile.depth
        lanes, size = self.tile.lanes * self.tile.depth, b.size(self.lines) * width
        with b.loop(b.begin, b.end) as panel, b.loop(0, width, lanes) as lane:
            first = b.array(self.packed, named(self.tile.micro.right)) + panel * size + lane
            total = b.variable(b.constant(0, INT32, lanes))
            with b.loop(0, size, width) as line:
                weights = b.convert(b.load(first + line, lanes), INT32)
                total.set(total.get() + functions.evaluate(b, "abs", [weights]))
            largest = b.convert(functions.fold_lanes(b, "maximum", total.get()), INT64)
            with b.when(largest > b.size(self.most)):
                b.store(b.array(self.fits, BOOL), False)
        return b


def prepared_weights(
    emitter: Emitter, weight: Value, matrices: Strided, form: MinimalFilter, tile: Tile
) -> tuple[Strided, Strided]:
    """The panels, for each position of the transform if they are kept so and else for each tap.

    With them comes their survey, which for integers is whether no sum can overflow.
    """
    dtype, shape = named(tile.micro.right), packed_shape(matrices.shape, tile.columns, tile.depth)
    (_, panels, _, _, lines, *line), size = shape, form.inputs
    keeps = are_kept(form, *map(sizes.concrete, weight.shape[:2]))
    is_passing = keeps and Copy(weight, (dtype, *line), matrices) not in emitter.copies
    if is_passing:
        packed = Strided.dense(emitter.scratch(dtype, dims.product(shape)), shape)
    else:
        packed = panels_of(emitter, weight, matrices, dtype, tile.columns, tile.depth)
    result = (
        emitter.derived(weight, (1, panels, size, size, lines, *line), dtype) if keeps else packed
    )
    assert packed.buffer is not None and result.buffer is not None
    with emitter.filling(result):
        if is_passing:
            pack(emitter, matrices, packed)
        if keeps:
            arguments = Arguments()
            places = map(arguments.add, (packed.buffer, result.buffer, lines))
            kernel = FilterKernel(form, tile, *places)
            emitter.emit(Launch(kernel, arguments, panels * lines, result.buffer.size // 4))
        if dtype == FLOAT32:
            return result, balance.surveyed(emitter, weight, packed, tile.lanes)
        return result, _headroom(emitter, weight, packed, form, tile)


def _headroom(
    emitter: Emitter, weight: Value, packed: Strided, form: MinimalFilter, tile: Tile
) -> Strided:
    fits, arguments = emitter.derived(weight, (), BOOL), Arguments()
    assert packed.buffer is not None and fits.buffer is not None
    emitter.copy(True, fits)
    add, most = arguments.add, (2**31 - 1) // (form.lost * 255 * tile.depth)
    lines = dims.product(packed.shape[2:5])
    kernel = HeadroomKernel(tile, add(packed.buffer), add(lines), add(most), add(fits.buffer))
    emitter.emit(Launch(kernel, arguments, packed.shape[1], packed.buffer.size // 8))
    return fits

"""The template for products. A block computes one tile, a slice of the depth at a time.

The next slice is on its way into registers while the present one is multiplied. The sums then pass
through shared memory, so that the epilogue is one short loop whose accesses are coalesced.

Where tiles are too few to fill the device, blocks also share out the depth. Their partial sums
wait in the workspace for a second kernel, which adds them in a fixed order.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

from glassnet.codegen.cuda.blocks import LANES, THREADS, BlockBuilder, blocks_for
from glassnet.codegen.cuda.products.cores import Core, FmaCore, TensorCore, Tile
from glassnet.codegen.cuda.products.fetching import Fetcher, Source
from glassnet.codegen.cuda.products.operands import Product, describe
from glassnet.codegen.loops import Builder, Reg
from glassnet.codegen.memory import axes_of, count
from glassnet.codegen.options import Algorithm
from glassnet.codegen.steps import Argument, Arguments, Launch
from glassnet.codegen.target import Target
from glassnet.codegen.templates.choosing import add_first, both, conditions
from glassnet.codegen.templates.formula import Draft, Formula
from glassnet.codegen.templates.machine import Machine
from glassnet.codegen.templates.positions import Position, unravel
from glassnet.graph import dims
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import FLOAT32, DType
from glassnet.graph.passes.fusion import Group
from glassnet.graph.passes.precision import holds_halves
from glassnet.graph.records import Record

SMALL = Tile(64, 64)
LARGER = Tile(128, 128), Tile(128, 64)
BAND = 64
"""The rows of sums that fit in shared memory at once."""
SHORTEST_PART = 256


class Epilogue(NamedTuple):
    """A formula whose first term is the sum."""

    formula: Formula
    row_extents: tuple[Argument, ...]
    rows_per_batch: Argument
    columns_per_batch: Argument

    @staticmethod
    def of(draft: Draft, product: Product) -> Epilogue:
        add, axis = draft.arguments.add, product.column_axis
        rows = axes_of(draft.shape, product.row_axes, draft.arrays)
        columns = draft.shape[axis], tuple(array.strides[axis] for array in draft.arrays)
        return Epilogue(
            draft.finish([*rows, columns]),
            tuple(add(extent) for extent, _ in rows),
            add(count(product.left.side) if product.batch_is_rows else 0),
            add(0 if product.batch_is_rows else count(product.right.side)),
        )

    def finish(self, b: BlockBuilder, batch: Reg, row: Reg, column: Reg, total: Reg) -> None:
        row += batch * b.size(self.rows_per_batch)
        column += batch * b.size(self.columns_per_batch)
        at = Position(b, self.formula, [*unravel(row, [*map(b.size, self.row_extents)]), column])
        at.known[0] = total
        at.store_all()


class Parts(NamedTuple):
    """The partial sums, as `(part, batch, row, column)`."""

    buffer: Argument
    number: Argument


class ProductKernel(Record):
    dtype: DType
    tile: Tile
    has_halves: bool
    left: Source
    right: Source
    batch: Argument
    depth: Argument
    ending: Epilogue | Parts

    @property
    def variant(self) -> str:
        parts = " in parts" * isinstance(self.ending, Parts)
        return f"{self.tile}{parts}{' on tensor cores' * self.has_halves}"

    def build(self, target: Target) -> Builder:
        b = BlockBuilder(may_fill_registers=True)
        tile, sources = self.tile, (self.left, self.right)
        core = TensorCore(b, tile) if self.has_halves else FmaCore(b, tile, self.dtype)
        parts = b.size(self.ending.number if isinstance(self.ending, Parts) else 1)
        tiles = [(b.size(each.length) + side - 1) // side for each, side in zip(sources, tile)]
        part, batch, *corner = unravel(b.block, [parts, b.size(self.batch), *tiles])
        corner = [at * side for at, side in zip(corner, tile)]
        fetchers = [
            Fetcher(b, source, self.dtype, core, side, batch, first)
            for source, side, first in zip(sources, tile, corner)
        ]
        memory = b.shared(self.dtype, BAND * (tile.columns + LANES))  # more than two slices take
        left = b.retype(memory, core.stored)
        slices = left, left + core.slice_size(tile.rows)

        share = (b.size(self.depth) + parts * core.depth - 1) // (parts * core.depth) * core.depth
        begin, end = part * share, b.smaller((part + 1) * share, b.size(self.depth))
        for fetcher in fetchers:
            fetcher.fetch(begin, end)
        with b.loop(begin, end, core.depth) as depth:
            for fetcher, destination in zip(fetchers, slices):
                fetcher.share(destination)
            b.barrier()
            for fetcher in fetchers:
                fetcher.fetch(depth + core.depth, end)
            core.multiply(*slices)
            b.barrier()
        self._finish(b, core, memory, part, batch, *corner)
        return b

    def _finish(
        self, b: BlockBuilder, core: Core, memory: Reg, part: Reg, batch: Reg, top: Reg, left: Reg
    ) -> None:
        width, pitch = self.tile.columns, self.tile.columns + LANES
        rows, columns = b.size(self.left.length), b.size(self.right.length)
        height, own = b.smaller(rows - top, self.tile.rows), b.thread % width
        with b.loop(0, height, BAND) as band:
            for row, column, sums in core.results():
                with b.when(b.apply("below", row - band, BAND)):
                    b.store_aligned(memory + (row % BAND * pitch + column), sums)
            b.barrier()
            lines = b.thread // width, b.smaller(height - band, BAND), THREADS // width
            with b.when(left + own < columns), b.loop(*lines) as line:
                row, total = top + band + line, b.load(memory + (line * pitch + own))
                if isinstance(self.ending, Parts):
                    row += (part * b.size(self.batch) + batch) * rows
                    b.store(
                        b.array(self.ending.buffer, self.dtype) + row * columns + left + own, total
                    )
                else:
                    self.ending.finish(b, batch, row, left + own, total)
            b.barrier()


class SumOfPartsKernel(Record):
    dtype: DType
    parts: Parts
    extents: tuple[Argument, ...]
    epilogue: Epilogue

    def build(self, target: Target) -> Builder:
        b = BlockBuilder()
        batches, rows, columns = extents = list(map(b.size, self.extents))
        size, total = batches * rows * columns, b.variable(b.constant(0, self.dtype))
        with b.when(b.number < size):
            with b.loop(0, b.size(self.parts.number)) as part:
                place = b.array(self.parts.buffer, self.dtype) + b.number + part * size
                total.set(total.get() + b.load(place))
            batch, row, column = unravel(b.number, extents)
            self.epilogue.finish(b, batch, row, column, total.get())
        return b


def add_product(machine: Machine, draft: Draft, group: Group) -> None:
    anchor, processors = group.anchor, machine.threads
    assert anchor is not None
    product, dtype = describe(machine, anchor), anchor.dtype
    has_halves = "mma" in machine.target.features and all(map(holds_halves, anchor.operands))
    extents = product.batch, count(product.left.side), count(product.right.side)
    depth, size = count(product.left.depth), dims.product(extents)

    def blocks(tile: Tile) -> Dim:
        return product.batch * dims.product(map(dims.ceil_div, extents[1:], tile))

    def multiply(tile: Tile, arguments: Arguments, ending: Epilogue | Parts, parts: Dim) -> None:
        left, right = (Source.of(each, arguments) for each in (product.left, product.right))
        batch, length = arguments.add(product.batch), arguments.add(depth)
        kernel = ProductKernel(dtype, tile, has_halves, left, right, batch, length, ending)
        machine.launch(Launch(kernel, arguments, blocks(tile) * parts, 0, group.members))

    def whole(tile: Tile) -> None:
        own = draft.fork()
        multiply(tile, own.arguments, Epilogue.of(own, product), 1)

    def in_parts() -> None:
        sums, arguments, own = machine.scratch(dtype, parts * size), Arguments(), draft.fork()
        multiply(SMALL, arguments, Parts(arguments.add(sums), arguments.add(parts)), parts)
        add, epilogue = own.arguments.add, Epilogue.of(own, product)
        kernel = SumOfPartsKernel(
            dtype, Parts(add(sums), add(parts)), tuple(map(add, extents)), epilogue
        )
        machine.launch(Launch(kernel, own.arguments, blocks_for(size), cycles=0))

    def fills_the_device(tile: Tile) -> Dim:
        overhangs = (length - side // 2 for length, side in zip(extents[1:], tile))
        return functools.reduce(both, overhangs, blocks(tile) - processors + 1)

    useful_parts = dims.minimum(
        dims.floor_div(2 * processors, blocks(SMALL)), depth // SHORTEST_PART
    )
    parts = dims.maximum(useful_parts, 2)
    larger = LARGER if dtype == FLOAT32 else ()  # other sums would take too many registers
    algorithms = [
        *(Algorithm(str(tile), fills_the_device(tile)) for tile in larger),
        Algorithm(f"{SMALL} in parts", useful_parts - 1, parts * size * dtype.itemsize),
        Algorithm(str(SMALL)),
    ]
    arms: list[Callable[[], None]] = [
        *(functools.partial(whole, t) for t in larger),
        in_parts,
        functools.partial(whole, SMALL),
    ]
    add_first(machine, list(zip(conditions(machine, anchor, algorithms), arms)))

"""The template for matmul and convolution: blocks of rows times packed panels, then an epilogue.

The order of a sum depends only on the sizes of the weights, so no split of the work changes a bit.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from glassnet.codegen.cpu.products.blocks import BlockTile, Decoding
from glassnet.codegen.cpu.products.epilogue import Epilogue
from glassnet.codegen.cpu.products.matrix_tiles import MatrixTile
from glassnet.codegen.cpu.products.micro_kernels import FLOAT_FMA, for_dtypes
from glassnet.codegen.cpu.products.operands import Product, by_columns
from glassnet.codegen.cpu.products.thin_tiles import ThinTile
from glassnet.codegen.cpu.products.tiles import (
    FASTEST_PACE,
    TABLE_ROWS,
    PairedTile,
    Routine,
    Tile,
    panels_of,
    prefetch_pace,
    split_evenly,
)
from glassnet.codegen.cpu.vectors import walk
from glassnet.codegen.loops import Builder, Reg
from glassnet.codegen.memory import Axis, Buffer, Strided, axes_of, count, zeros
from glassnet.codegen.plan import Kernel
from glassnet.codegen.steps import Argument, Arguments, KernelBuilder, Launch, Size
from glassnet.codegen.target import Target
from glassnet.codegen.templates.emitter import Emitter
from glassnet.codegen.templates.formula import Draft
from glassnet.codegen.templates.positions import nest, unravel
from glassnet.graph import dims
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import FLOAT32, INT8, INT64, DType
from glassnet.graph.ir import Value
from glassnet.graph.primitives.blocks import BlockMatMul
from glassnet.graph.primitives.contraction import MatMul

FEWEST_TILES = 6
"""A block has fewer only if threads would otherwise get unequal shares."""
ITEMS_PER_THREAD = 8
DEEPEST_THIN = 1024
"""An eager dense layer does not know its depth, and sums in order. Beyond this depth, a hybridized
one that summed in a thin tile's order would differ from it by more than a few roundings."""


class Walk(NamedTuple):
    extent: Argument
    strides: tuple[Size, ...]


def _walks(arguments: Arguments, axes: Sequence[Axis]) -> tuple[Walk, ...]:
    """Only zeros are part of the description, so that layers of any stride share a routine."""
    add = arguments.add
    return tuple(
        Walk(add(extent), (add(stride), *(0 if each == 0 else add(each) for each in others)))
        for extent, (stride, *others) in axes
    )


def _offsets(b: KernelBuilder, walks: Sequence[Walk], at: Sequence[Reg], which: int) -> Reg:
    return b.lift(sum(each * b.size(axis.strides[which]) for each, axis in zip(at, walks)))


class RowTable(Kernel):
    """The routine that lists, for some rows of one batch, the address that each tap reads from."""

    dtype: DType
    data: Argument
    offset: Argument
    batch_stride: Argument
    rows: tuple[Walk, ...]
    taps: tuple[Walk, ...]
    bounds: tuple[tuple[Argument, Argument], ...]
    zeros: Argument

    def build(self, target: Target) -> Builder:
        b = KernelBuilder(more=2)
        first, stop, batch, table = b.begin, b.end, b.more[0], b.pointer(b.more[1], INT64)
        data = b.array(self.data, self.dtype) + (
            b.size(self.offset) + batch * b.size(self.batch_stride)
        )
        corners = b.stack(INT64, TABLE_ROWS) if self.taps or self.bounds else table
        starts = [b.stack(INT64, TABLE_ROWS) for _ in self.bounds]
        with walk(b, [b.size(axis.extent) for axis in self.rows], first, stop) as (row, at):
            b.store(corners + (row - first), b.address(data + _offsets(b, self.rows, at, 0)))
            for which, (start, (origin, _)) in enumerate(zip(starts, self.bounds), start=1):
                b.store(start + (row - first), b.size(origin) + _offsets(b, self.rows, at, which))
        if not (self.taps or self.bounds):
            return b
        lanes, entries = 4, b.variable(table)
        with nest(b, [b.size(axis.extent) for axis in self.taps]) as tap:
            with b.loop(0, stop - first, lanes) as row:
                shift = _offsets(b, self.taps, tap, 0) * self.dtype.itemsize
                addresses = b.load(corners + row, lanes) + shift
                for which, (start, (_, limit)) in enumerate(zip(starts, self.bounds), start=1):
                    position = b.load(start + row, lanes) + _offsets(b, self.taps, tap, which)
                    inside = b.apply("below", position, b.size(limit))
                    addresses = b.select(inside, addresses, b.size(self.zeros))
                b.store(entries.get() + row, addresses)
            entries.set(entries.get() + TABLE_ROWS)
        return b


class Blocking(NamedTuple):
    """How the work is cut. An item is one block of row tiles times one panel, in one batch."""

    rows: Argument
    columns: Argument
    taps: Argument
    run: Argument
    tiles: Argument
    blocks: Argument
    panels: Argument
    blocks_vary_first: Argument
    taps_per_chunk: Argument
    run_per_chunk: Argument
    batch_rows: Argument
    batch_columns: Argument
    fastest_pace: Argument


class Pairing(NamedTuple):
    """If there is only one row, an item has two panels."""

    multiply: Argument
    abreast: Argument
    """How many it has."""


class ContractionKernel(Kernel):
    tile: Tile
    multiply: Argument
    packed: Argument
    companions: tuple[tuple[Argument, Argument], ...]
    """What else the tile reads, with the bytes in each panel."""
    decoding: Decoding | None
    pairing: Pairing | None
    tables: Argument
    blocking: Blocking
    result_rows: tuple[Argument, ...]
    epilogue: Epilogue
    list_rows: Routine

    def _table(self, b: KernelBuilder) -> Reg:
        return b.array(self.tables, INT64) + b.worker * b.size(self.blocking.taps) * TABLE_ROWS

    @property
    def variant(self) -> str:
        return f"{self.tile.rows}x{self.tile.columns}"

    def build(self, target: Target) -> Builder:
        b, cut = KernelBuilder(), self.blocking
        rows, tiles, blocks, panels = map(b.size, (cut.rows, cut.tiles, cut.blocks, cut.panels))
        swapped = b.size(cut.blocks_vary_first).differs(0)
        abreast = b.size(self.pairing.abreast if self.pairing else 1)
        panels = (panels + (abreast - 1)) // abreast
        slow, fast = b.select(swapped, panels, blocks), b.select(swapped, blocks, panels)

        listed = b.variable(-1)
        with b.loop(b.begin, b.end) as item:
            batch, major, minor = unravel(item, [b.end, slow, fast])
            block, panel = b.select(swapped, minor, major), b.select(swapped, major, minor)
            span = [block * tiles // blocks, (block + 1) * tiles // blocks]
            with b.when(listed.get().differs(batch * blocks + block)):
                first, stop = (split_evenly(rows, tiles, tile)[0] for tile in span)
                self.list_rows.call(b, first, stop, batch, self._table(b))
                listed.set(batch * blocks + block)
            self._multiply_block(b, batch, panel * abreast, span)
        return b

    def _multiply_block(self, b: KernelBuilder, batch: Reg, panel: Reg, span: list[Reg]) -> None:
        cut, tile, width = self.blocking, self.tile, self.tile.columns
        rows, tiles, taps, run = map(b.size, (cut.rows, cut.tiles, cut.taps, cut.run))
        tap_step, run_step = b.size(cut.taps_per_chunk), b.size(cut.run_per_chunk)
        weights, steps = b.array(self.packed, INT8), tile.depth
        panel_bytes, end = taps * run // steps * tile.line_bytes, panel + 1
        weights += (batch * b.size(cut.panels) + panel) * panel_bytes
        if self.pairing:
            end = b.smaller(panel + b.size(self.pairing.abreast), b.size(cut.panels))
        table = self._table(b) + -split_evenly(rows, tiles, span[0])[0]
        others = [b.size(array) + panel * b.size(pitch) for array, pitch in self.companions]
        all_sums = b.stack(tile.dtype, tile.in_a_block * tile.rows * width)
        in_one_chunk = (taps <= tap_step) & (run <= run_step)
        ends_block = end.equals(b.size(cut.panels)) & b.size(cut.blocks_vary_first).equals(0)
        # An empty sum still takes one turn, which gives the epilogue its zeros.
        with (
            b.loop(0, b.larger(taps, 1), tap_step) as tap,
            b.loop(0, b.larger(run, 1), run_step) as skip,
        ):
            tap_count, length = b.smaller(taps - tap, tap_step), b.smaller(run - skip, run_step)
            chunk = weights + (tap * run + skip) // steps * tile.line_bytes
            depth = tap_count * length // steps
            is_last = (tap + tap_step >= taps) & (skip + run_step >= run)
            coming, pace = self._coming(b, chunk, depth, span, is_last & ends_block)
            multiply, right, speed = b.size(self.multiply), b.address(chunk), pace
            if self.pairing:
                multiply = b.select(end > panel + 1, b.size(self.pairing.multiply), multiply)
                coming = b.select(end > panel + 1, panel_bytes, coming)
            if shared := self.decoding:
                room = b.array(shared.room, FLOAT32) + b.worker * b.size(shared.each)
                with b.when(is_shared := span[1] - span[0] > 1):
                    b.call(b.size(shared.decoder), skip, length, chunk, room, *others)
                multiply = b.select(is_shared, b.size(shared.multiply), multiply)
                right = b.select(is_shared, b.address(room), right)
                speed = b.select(is_shared, (pace + steps - 1) // steps, pace)
            with b.loop(*span) as index:
                (first, stop), nth = split_evenly(rows, tiles, index), index - span[0]
                sums = all_sums + b.select(in_one_chunk, 0, nth) * (tile.rows * width)
                ahead = coming + nth * depth * pace
                left = stop - first, table + tap * TABLE_ROWS + first, tap_count, skip, length
                b.call(multiply, *left, right, sums, tap + skip, ahead, speed, *others)
                with b.when(is_last):
                    self._finish(b, sums, batch, (panel, end), first, stop)

    def _coming(
        self, b: KernelBuilder, chunk: Reg, steps: Reg, span: list[Reg], ends_block: Reg
    ) -> tuple[Reg, Reg]:
        """What a block's tiles prefetch while they multiply by a chunk, and at what pace.

        That is the next chunk or, after the last, the next block's rows. Those are taken to follow
        this one's, and to be spread as widely.
        """
        cut, tiles = self.blocking, span[1] - span[0]
        address = b.variable(b.address(chunk + steps * self.tile.line_bytes))
        pace = b.variable(prefetch_pace(b, self.tile, tiles, b.size(cut.fastest_pace)))
        with b.when(ends_block & (steps > 0)):
            top, bottom = (split_evenly(b.size(cut.rows), b.size(cut.tiles), x)[0] for x in span)
            rows = self._table(b) + (b.size(cut.taps) - 1) * TABLE_ROWS
            address.set(last := b.load(rows + (bottom - top - 1)))
            spread = b.larger(last - b.load(rows), 0)
            pace.set(b.smaller(spread // (steps * tiles) + 1, FASTEST_PACE))
        return address.get(), pace.get()

    def _finish(
        self, b: KernelBuilder, sums: Reg, batch: Reg, panels: Sequence[Reg], first: Reg, stop: Reg
    ) -> None:
        cut, width = self.blocking, self.tile.columns
        above, before = batch * b.size(cut.batch_rows), batch * b.size(cut.batch_columns)
        left, right = panels[0] * width, b.smaller(panels[1] * width, b.size(cut.columns))
        extents, top = list(map(b.size, self.result_rows)), above + first

        @contextlib.contextmanager
        def rows() -> Iterator[tuple[Reg, list[Reg]]]:
            with walk(b, extents, top, above + stop) as (row, at):
                yield sums + (row - top) * width, at

        self.epilogue.finish(b, rows, before + left, before + right, ahead=self.tile.rows)


def _row_table(product: Product, tile: Tile) -> tuple[RowTable, Arguments]:
    arguments = Arguments()
    add, data = arguments.add, product.left.buffer
    assert data is not None
    padding = product.run + tile.reach if product.bounds and isinstance(product.run, int) else 0
    routine = RowTable(
        dtype=data.dtype,
        data=add(data),
        offset=add(product.left.offset),
        batch_stride=add(product.batch_stride),
        rows=_walks(arguments, product.rows or [(1, (0,) * (1 + len(product.bounds)))]),
        taps=_walks(arguments, product.taps),
        bounds=tuple((add(origin), add(limit)) for origin, limit in product.bounds),
        zeros=add(zeros(data.dtype, padding)),
    )
    return routine, arguments


def tile_for(value: Value, product: Product, target: Target) -> Tile:
    columns = product.right.shape[-1]
    if isinstance(value.primitive, BlockMatMul):
        plain = Tile.fitting(FLOAT_FMA, columns, target)._asdict()
        return BlockTile(**plain, blocks=value.primitive.blocks, has_zeros=len(value.operands) > 3)
    left, right = (each.dtype for each in value.operands)
    micro = for_dtypes(target, left, right, value.dtype)
    is_deep = value.ndim == 2 and isinstance(product.run, int) and product.run > DEEPEST_THIN
    if micro == FLOAT_FMA and not is_deep and (thin := ThinTile.serving(product, target)):
        return thin
    matrices = MatrixTile.serving(micro, product.run, columns, target)
    return matrices or Tile.fitting(micro, columns, target)


def packed_weights(emitter: Emitter, value: Value, product: Product, tile: Tile) -> Strided:
    weight = value.operands[1]
    return panels_of(emitter, weight, product.right, weight.dtype, tile.columns, tile.together)


def _excess_of_weights(rows: Dim, depth: Dim, columns: Dim) -> Dim:
    """If it is positive, each thread takes some panels, and so reads only a part of the weights.

    Otherwise it takes some rows, as it did in the layer before, and finds them in its own cache.
    """
    return dims.maximum(depth * columns - rows * (depth + columns), 0)


def _blocks(tile: Tile, tiles: Dim, panels: Dim, threads: int) -> Dim:
    """Many blocks let threads even out their work, but each reads the weights once more."""
    plenty = dims.ceil_div(ITEMS_PER_THREAD * threads, panels)
    even = threads // math.gcd(threads, panels) if isinstance(panels, int) else threads
    cheap = dims.maximum(dims.minimum(tiles, even), tiles // FEWEST_TILES)
    fewest = dims.ceil_div(tiles, tile.in_a_block)
    alike = dims.ceil_div(fewest, threads) * threads  # so that no two threads share a block
    return dims.maximum(fewest, dims.minimum(cheap, dims.maximum(plenty, alike)))


def _fastest_pace(emitter: Emitter, packed: Buffer) -> Dim:
    """A loop finds small weights in each thread's cache, where prefetching only disturbs them."""
    if not emitter.is_in_loop:
        return FASTEST_PACE
    resident = emitter.options.cache_bytes // 2 * emitter.threads
    excess = packed.size * packed.dtype.itemsize - resident
    return dims.minimum(dims.maximum(excess, 0), FASTEST_PACE)


def contraction_launch(emitter: Emitter, draft: Draft, value: Value, product: Product) -> Launch:
    """The launch for a matmul or a convolution, which is the first term of `draft`."""
    if isinstance(tile := tile_for(value, product, emitter.target), ThinTile):
        product = tile.merged(product)
    add, batches, columns = draft.arguments.add, product.right.shape[0], product.right.shape[-1]
    packed = packed_weights(emitter, value, product, tile)
    companions = [
        panels_of(emitter, each, by_columns(emitter, each), each.dtype, tile.columns)
        for each in value.operands[2:]
    ]
    assert packed.buffer is not None

    rows, taps, run, panels = count(product.rows), count(product.taps), product.run, packed.shape[1]
    tiles = dims.ceil_div(rows, tile.rows)
    blocks = _blocks(tile, tiles, batches * panels, emitter.threads)
    chunk, steps = tile.steps_in_a_chunk, run // tile.depth
    blocking = Blocking(
        rows=add(rows),
        columns=add(columns),
        taps=add(taps),
        run=add(run),
        tiles=add(tiles),
        blocks=add(blocks),
        panels=add(panels),
        blocks_vary_first=add(_excess_of_weights(rows, taps * run, columns)),
        taps_per_chunk=add(dims.maximum(dims.floor_div(chunk, steps), 1)),
        run_per_chunk=add(
            dims.maximum(dims.ceil_div(steps, dims.ceil_div(steps, chunk)), 1) * tile.depth
        ),
        batch_rows=add(rows if product.batch_is_rows else 0),
        batch_columns=add(0 if product.batch_is_rows else columns),
        fastest_pace=add(_fastest_pace(emitter, packed.buffer)),
    )
    axes = axes_of(draft.shape, product.row_axes, draft.arrays) or [draft.once]
    extents = tuple(add(extent) for extent, _ in axes)
    epilogue = Epilogue.of(draft, axes, product.column_axis, columns, tile, emitter.target)
    abreast: Dim = 1
    if paired := isinstance(value.primitive, MatMul) and PairedTile.beside(tile):
        abreast = dims.maximum(3 - dims.maximum(rows, 1), 1)
    kernel = ContractionKernel(
        tile,
        multiply=add(tile),
        packed=add(packed.buffer),
        companions=tuple(
            (add(each.buffer), add(each.strides[1] * each.dtype.itemsize))
            for each in companions
            if each.buffer
        ),
        decoding=Decoding.of(emitter, draft.arguments, tile)
        if isinstance(tile, BlockTile)
        else None,
        pairing=Pairing(add(paired), add(abreast)) if paired and abreast != 1 else None,
        tables=add(emitter.scratch(INT64, taps * TABLE_ROWS * emitter.threads)),
        blocking=blocking,
        result_rows=extents,
        epilogue=epilogue,
        list_rows=Routine.add(draft.arguments, *_row_table(product, tile)),
    )
    # Streaming a panel in takes about as long as multiplying a few rows by it.
    per_vector = (rows + 4) * (taps * run // (2 * tile.micro.depth) + draft.cycles)
    cycles = batches * panels * tile.vectors * per_vector
    items = batches * blocks * dims.ceil_div(panels, abreast)
    positions = dims.ceil_div(tiles, blocks) * tile.rows * tile.columns
    return Launch(kernel, draft.arguments, items, cycles, positions=positions)

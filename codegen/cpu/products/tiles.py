"""The register tile at the heart of every matmul and convolution, and the packing that feeds it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from glassnet.codegen.cpu.products.micro_kernels import MicroKernel
from glassnet.codegen.loops import Builder, Operand, Reg, Variable
from glassnet.codegen.memory import Strided
from glassnet.codegen.plan import Kernel
from glassnet.codegen.steps import Argument, Arguments, KernelBuilder
from glassnet.codegen.target import ALIGNMENT, Target
from glassnet.codegen.templates.emitter import Copy, Emitter
from glassnet.graph import dims
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import INT8, INT32, INT64, DType, named
from glassnet.graph.ir import Value

TABLE_ROWS = 136
"""The distance between two taps in a table of row addresses, and so the most rows in a block."""
CHUNK_BYTES = 128 * 1024
"""How much of a panel a block works on at a time. It must stay in the level 2 cache."""
FASTEST_PACE = 128
"""The bytes that a tile can prefetch at each step: two cache lines."""
TALLEST = 8
"""Each row holds a pointer in a general register, and x86-64 has no more to spare."""


class Tile(Kernel):
    """Multiplies up to `rows` rows by one packed panel, keeping all sums in registers.

    The function is `tile(height, table, taps, skip, run, panel, sums, resume, ahead, pace)`. For
    each of `taps` taps, `table` holds the rows' addresses, and `run` elements are read from each,
    starting `skip` in. So a convolution needs no copy of its input: a tap that falls on padding
    points to zeros. `panel` has `columns` weights for each element. The results go to `sums`, and
    with `resume` they continue from there. Meanwhile it prefetches from `ahead`, `pace` bytes on
    at each step. `skip` and `run` are multiples of a step's `depth`.
    """

    micro: MicroKernel
    rows: int
    vectors: int
    lanes: int

    @staticmethod
    @dims.memoised
    def fitting(micro: MicroKernel, columns: Dim, target: Target, sharers: int = 1) -> Tile:
        """The tile with which `sharers` threads, sharing out the panels, are done the soonest."""
        lanes = min(target.lanes(named(micro.sums)), 16)

        def shaped(vectors: int) -> Tile:
            spare = vectors + 2 - micro.accumulates  # a row of the panel, a broadcast, a product
            return Tile(micro, min((target.registers - spare) // vectors, TALLEST), vectors, lanes)

        def cycles_per_row(tile: Tile) -> float:
            work = tile.rows * tile.vectors + (tile.rows + tile.vectors) / 2 + 2
            width = tile.columns * sharers
            panels = math.ceil(columns / width) if isinstance(columns, int) else 1 / width
            return panels * work / tile.rows

        # With 16 registers, three vectors only pay where two would leave many lanes idle.
        is_ragged = isinstance(columns, int) and -columns % (2 * lanes) > columns // 16
        widest = max(target.registers // 8, 2 + is_ragged)
        return min(map(shaped, range(widest, 0, -1)), key=cycles_per_row)

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes

    @property
    def in_a_block(self) -> int:
        """The most tiles that share one pass over a panel."""
        return min(16, TABLE_ROWS // self.rows)

    @property
    def steps_in_a_chunk(self) -> int:
        return CHUNK_BYTES // self.line_bytes

    @property
    def dtype(self) -> DType:
        """That of the sums."""
        return named(self.micro.sums)

    @property
    def depth(self) -> int:
        """How many elements of each row a step takes."""
        return self.micro.depth

    @property
    def together(self) -> int:
        """How many neighbours along the depth stand side by side in a panel."""
        return self.depth

    @property
    def reach(self) -> int:
        """How many elements it reads beyond the end of a run."""
        return 0

    @property
    def companions(self) -> int:
        """How many more parameters there are, for panels that go with that of the weights."""
        return 0

    @property
    def line_bytes(self) -> int:
        """How much of a panel each step reads."""
        return self.columns * self.depth * named(self.micro.right).itemsize

    def build(self, target: Target) -> Builder:
        b = Builder(parameters=10 + self.companions)
        for height in range(self.rows, 0, -1):
            with b.when(b.parameters[0].equals(height)):
                self._multiply(b, target, height)
                b.finish(0)
        return b

    def trial(self, target: Target) -> Kernel | None:
        return self.micro.trial(target)

    def weights(self, b: Builder, line: Reg, k: Reg) -> Iterator[Sequence[Reg]]:
        """For each use of the micro-kernel in the step at `k`, a factor for each vector of sums."""
        first, each = b.pointer(b.address(line), named(self.micro.right)), self.lanes * self.depth
        yield [b.load(first + vector * each, each) for vector in range(self.vectors)]

    def fetch(self, b: Builder, coming: Reg, pace: Reg) -> None:
        for share in (0, pace >> 1)[: math.ceil(self.line_bytes / ALIGNMENT)]:
            b.prefetch(coming + share, level=2)

    def start_row(self, b: Builder, totals: Sequence[Variable], sums: Reg) -> None:
        for vector, total in enumerate(totals):
            total.set(b.load(sums + vector * self.lanes, self.lanes))

    def add_products(
        self,
        b: Builder,
        target: Target,
        totals: Sequence[Variable],
        left: Reg,
        right: Sequence[Reg],
    ) -> None:
        """One use of the micro-kernel in a row, whose factors `left` points to."""
        factors = b.load(left, self.micro.depth)
        for total, factor in zip(totals, right):
            total.set(self.micro.step(b, target, total.get(), factors, factor))

    def finish_row(self, b: Builder, totals: Sequence[Variable], sums: Reg) -> None:
        for vector, total in enumerate(totals):
            b.store(sums + vector * self.lanes, total.get())

    def _multiply(self, b: Builder, target: Target, height: int) -> None:
        _, table, taps, skip, run, panel, sums, resume, ahead, pace = b.parameters[:10]
        dtype, micro = self.dtype, self.micro
        # A variable keeps these addresses from being hoisted above all heights, and spilled.
        first = b.variable(b.pointer(sums, dtype)).get()
        places = [first + row * self.columns for row in range(height)]
        zero = b.constant(0, dtype, self.lanes)
        totals = [[b.variable(zero) for _ in range(self.vectors)] for _ in places]
        with b.when(resume.differs(0)):
            for own, place in zip(totals, places):
                self.start_row(b, own, place)
        weights, coming = (b.variable(b.pointer(each, INT8)) for each in (panel, ahead))
        with b.loop(0, taps) as tap:
            addresses = b.pointer(table, INT64) + tap * TABLE_ROWS
            rows = [b.pointer(b.load(addresses + row), named(micro.left)) for row in range(height)]
            with b.loop(skip, skip + run, self.depth) as k:
                line = weights.get()
                self.fetch(b, coming.get(), pace)
                for turn, right in enumerate(self.weights(b, line, k)):
                    for own, row in zip(totals, rows):
                        self.add_products(b, target, own, row + k + turn * micro.depth, right)
                weights.set(line + self.line_bytes)
                coming.set(coming.get() + pace)
        for own, place in zip(totals, places):
            self.finish_row(b, own, place)


class PairedTile(Tile):
    """One row times two panels, if one has too few sums to keep the FMA units busy.

    `ahead` is the distance to the second panel. It prefetches nothing.
    """

    @staticmethod
    def beside(tile: Tile) -> PairedTile | None:
        pays = type(tile) is Tile and tile.line_bytes <= ALIGNMENT
        return PairedTile(tile.micro, 1, 2 * tile.vectors, tile.lanes) if pays else None

    @property
    def line_bytes(self) -> int:
        return super().line_bytes // 2

    def weights(self, b: Builder, line: Reg, k: Reg) -> Iterator[Sequence[Reg]]:
        single = Tile(self.micro, 1, self.vectors // 2, self.lanes)
        first, second = (next(single.weights(b, x, k)) for x in (line, line + b.parameters[8]))
        yield [*first, *second]

    def fetch(self, b: Builder, coming: Reg, pace: Reg) -> None:
        pass


def prefetch_pace(b: Builder, tile: Tile, tiles: Reg, fastest: Operand = FASTEST_PACE) -> Reg:
    """The pace at which `tiles` calls on one chunk of a panel, between them, fetch the next."""
    return b.smaller((tiles + tile.line_bytes - 1) // tiles, fastest)


def split_evenly(count: Reg, parts: Reg, index: Reg) -> list[Reg]:
    """The range of one of `parts` parts, whose sizes differ by one at most."""
    b, size, extra = count.builder, count // parts, count % parts
    return [each * size + b.smaller(each, extra) for each in (index, index + 1)]


def packed_shape(shape: Shape, width: int, together: int = 1) -> Shape:
    """`(batch, *depth, columns)` in reading order, `(batch, panel, *depth, width, together)`.

    So many neighbours along the depth stand `together`.
    """
    batch, *outer, depth, columns = shape
    return batch, dims.ceil_div(columns, width), *outer, depth // together, width, together


def pack(emitter: Emitter, matrices: Strided, packed: Strided) -> None:
    """Copy `matrices` into an array of their `packed_shape`."""
    columns, (width, together), last = matrices.shape[-1], packed.shape[-2:], len(packed.shape) - 2
    whole, rest = columns // width, columns % width
    batch, *outer, down, across = matrices.strides
    strides = (batch, across * width, *outer, down * together, across, down)
    source = matrices._replace(shape=packed.shape, strides=strides)
    tail, ragged = (each.sliced(1, whole, packed.shape[1] - whole) for each in (source, packed))
    moves = [
        (source.sliced(1, 0, whole), packed.sliced(1, 0, whole)),
        (tail.sliced(last, 0, rest), ragged.sliced(last, 0, rest)),
    ]
    for move in moves:
        emitter.copy(*move)
    emitter.copy(0, ragged.sliced(last, rest, width - rest))
    if packed.buffer and matrices.is_whole_buffer and matrices.dtype == packed.dtype:
        packed.buffer.moves = [(a._replace(buffer=None), b._replace(buffer=None)) for a, b in moves]


class Routine(NamedTuple):
    """A part of a template that is compiled on its own, so that many kernels can share it.

    It has arguments of its own, which follow its caller's, so neither's description depends on the
    other's. It reads them at every call: one call for each register tile would cost 2 to 4%.
    """

    code: Argument

    @staticmethod
    def add(arguments: Arguments, routine: Kernel, own: Arguments) -> Routine:
        """This must be the last that is added to `arguments`."""
        code = arguments.add(routine)
        arguments += own
        return Routine(code)

    def call(self, b: KernelBuilder, begin: Operand, end: Operand, *more: Operand) -> None:
        frame, slots = b.parameters[:2]
        own = slots + (self.code.position + 1) * INT32.itemsize
        b.call(b.size(self.code), frame, own, begin, end, b.worker, *more)


def panels_of(
    emitter: Emitter, value: Value, matrices: Strided, dtype: DType, width: int, together: int = 1
) -> Strided:
    """A packed copy of `matrices`, which are a view of `value`."""

    def fill() -> Strided:
        packed = emitter.derived(value, packed_shape(matrices.shape, width, together), dtype)
        with emitter.filling(packed):
            pack(emitter, matrices, packed)
        return packed

    return emitter.shared(Copy(value, (dtype, width, together), matrices), fill)

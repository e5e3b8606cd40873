"""Products inside another kernel, whose left factor is read through strides.

The right factor and the result are panels: rows of `lanes` words. A word is a float32 or, in a
factor, as many neighbours along the depth as the micro-kernel takes in a step.
"""

from __future__ import annotations

from typing import NamedTuple, TypeVar

from glassnet.codegen.cpu.products.micro_kernels import MicroKernel
from glassnet.codegen.cpu.products.tiles import TALLEST
from glassnet.codegen.cpu.transposition import Tile
from glassnet.codegen.cpu.vectors import Width, sweep
from glassnet.codegen.loops import Builder, Reg
from glassnet.codegen.target import Target
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import FLOAT32, INT32, named

_Count = TypeVar("_Count", Reg, Dim)


class Matrix(NamedTuple):
    first: Reg
    down: Reg
    across: Reg

    @property
    def transposed(self) -> Matrix:
        return Matrix(self.first, self.across, self.down)

    def below(self, rows: Reg | int) -> Matrix:
        return self._replace(first=self.first + self.down * rows)

    def read(self, column: Reg, lanes: int, mask: Reg | None) -> Reg:
        """A vector from the first row."""
        b, place = self.first.builder, self.first + column * self.across
        if self.across.literal != 1:
            place += b.lane_numbers(lanes) * self.across
        return b.load(place, lanes, mask)


class Strip(NamedTuple):
    """A register tile of `height` rows, each of `vectors` vectors of `native` lanes."""

    micro: MicroKernel
    height: int
    vectors: int
    native: int

    @staticmethod
    def fitting(micro: MicroKernel, lanes: int, target: Target) -> Strip:
        native = min(target.lanes(FLOAT32), lanes)
        vectors = lanes // native
        height = min((target.registers - vectors - 1) // vectors, TALLEST)
        return Strip(micro, height, vectors, native)

    @property
    def lanes(self) -> int:
        return self.vectors * self.native

    def steps(self, depth: _Count) -> _Count:
        return (depth + (self.micro.depth - 1)) // self.micro.depth

    def multiply(
        self,
        b: Builder,
        target: Target,
        left: Matrix,
        rows: Reg,
        depth: Reg,
        right: Reg,
        sums: Reg,
        resumes: Reg | None = None,
    ) -> None:
        """The last tile repeats the last row, into room that `sums` must have to spare."""
        lanes, native, dtype = self.lanes, self.native, named(self.micro.left)
        with b.loop(0, rows, self.height) as top:
            starts = [left.below(b.smaller(top + n, rows - 1)).first for n in range(self.height)]
            places = [sums + top * lanes + n for n in range(0, self.height * lanes, native)]
            totals = [b.variable(b.constant(0, FLOAT32, native)) for _ in places]
            if resumes is not None:
                with b.when(resumes):
                    for total, place in zip(totals, places):
                        total.set(b.load(place, native))
            step = b.variable(0)
            with b.loop(0, self.steps(depth) * lanes, lanes) as k:
                line = [b.load(right + k + n, native) for n in range(0, lanes, native)]
                offset = step.get()
                for row, start in enumerate(starts):
                    word = b.load(start + offset)
                    for total, words in zip(totals[row * self.vectors :], line):
                        factors = (b.reinterpret(each, dtype) for each in (word, words))
                        total.set(self.micro.step(b, target, total.get(), *factors))
                step.set(offset + left.across)
            for total, place in zip(totals, places):
                b.store(place, total.get())

    def packed_across(
        self, b: Builder, target: Target, source: Matrix, rows: Reg, columns: Reg, room: Reg
    ) -> Matrix:
        """A dense copy, in which a word holds neighbours in a row."""
        packed = Matrix(room, self.steps(columns), b.constant(1))
        lanes = self.native * self.micro.depth
        with b.loop(0, rows) as row:

            def copy(column: Reg, mask: Reg | None) -> None:
                words = self.micro.words(b, target, source.below(row).read(column, lanes, mask))
                at = column // self.micro.depth
                inside = None if mask is None else _first(b, self.native, packed.down - at)
                b.store(packed.below(row).first + at, words, inside)

            sweep(b, b.constant(0), columns, Width(lanes, ragged=True), copy)
        return packed

    def packed_down(
        self, b: Builder, target: Target, source: Matrix, rows: Reg, columns: Reg, room: Reg
    ) -> Matrix:
        """A dense copy, in which a word holds neighbours in a column."""
        packed, depth = Matrix(room, columns, b.constant(1)), self.micro.depth
        with b.loop(0, self.steps(rows)) as step:

            def copy(column: Reg, mask: Reg | None) -> None:
                even = source.below(step * depth).read(column, self.native, mask)
                if depth == 1:
                    return b.store(packed.below(step).first + column, even, mask)
                odd = source.below(b.smaller(step * 2 + 1, rows - 1)).read(column, even.lanes, mask)
                pairs = self.micro.pairs(b, target, even, b.select(step * 2 + 1 < rows, odd, 0))
                return b.store(packed.below(step).first + column, pairs, mask)

            is_ragged = columns.literal is None or columns.literal % self.native != 0
            sweep(b, b.constant(0), columns, Width(self.native, is_ragged), copy)
        return packed

    def narrow(self, b: Builder, target: Target, panel: Reg, rows: Reg) -> None:
        """Make a panel of float32 a right factor, in its place."""
        if self.micro.depth > 1:
            lanes = b.constant(self.lanes)
            self.packed_down(b, target, Matrix(panel, lanes, b.constant(1)), rows, lanes, panel)

    def fill(
        self, b: Builder, target: Target, source: Matrix, rows: Reg, columns: Reg, panel: Reg
    ) -> None:
        """Make a right factor that has one of the `rows` in each lane, and zeros in the rest."""
        with b.when(rows < self.lanes), b.loop(0, columns) as k:
            b.store(panel + k * self.lanes, b.constant(0, FLOAT32, self.lanes))
        self._copy(b, source, self._by_lanes(panel), rows, columns)
        self.narrow(b, target, panel, columns)

    def empty(self, b: Builder, panel: Reg, rows: Reg, columns: Reg, destination: Matrix) -> None:
        """Copy each of a panel's first lanes to a row."""
        self._copy(b, self._by_lanes(panel).transposed, destination.transposed, columns, rows)

    def _by_lanes(self, panel: Reg) -> Matrix:
        return Matrix(panel, panel.builder.constant(1), panel.builder.constant(self.lanes))

    def _copy(self, b: Builder, source: Matrix, into: Matrix, rows: Reg, columns: Reg) -> None:
        """A wide panel is transposed in registers, if the strides allow it."""
        tiled = self.vectors > 1 and source.across.literal == into.down.literal == 1
        side = self.native if tiled else 1
        with b.loop(0, rows, side) as top, b.loop(0, columns, side) as left:
            read, written = (x.below(top).first + left * x.across for x in (source, into))
            if tiled:
                tile = Tile(b, side, b.smaller(rows - top, side), b.smaller(columns - left, side))
                tile.write(written, into.across, tile.read(read, source.down))
            else:
                b.store(written, b.load(read))


def _first(b: Builder, lanes: int, count: Reg) -> Reg:
    return b.lane_numbers(lanes, INT32) < b.convert(count, INT32)

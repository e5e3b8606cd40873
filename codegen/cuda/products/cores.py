"""Multiplies the slices of two matrices that a block holds in shared memory."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from glassnet.codegen import functions
from glassnet.codegen.cuda.blocks import LANES, WARP, BlockBuilder
from glassnet.codegen.loops import Reg
from glassnet.codegen.templates.positions import unravel
from glassnet.graph.dtypes import FLOAT16, FLOAT32, INT32, DType


class Tile(NamedTuple):
    """The part of the result that one block computes."""

    rows: int
    columns: int

    def __str__(self) -> str:
        return f"{self.rows}x{self.columns}"


class Core(ABC):
    """Keeps a tile's sums in registers, and decides how a slice lies in shared memory."""

    stored: DType
    depth: int
    """Of one slice."""
    runs_along_depth: bool

    def pitch(self, side: int) -> int:
        """Padding keeps the lines of a slice in different banks, and still aligned."""
        return self.depth + 8 if self.runs_along_depth else side + LANES

    def slice_size(self, side: int) -> int:
        return self.pitch(side) * (side if self.runs_along_depth else self.depth)

    def place(self, side: int, index: Reg, k: Reg) -> Reg:
        pitch = self.pitch(side)
        return index * pitch + k if self.runs_along_depth else k * pitch + index

    @abstractmethod
    def multiply(self, left: Reg, right: Reg) -> None:
        """Add the product of two slices to the sums."""

    @abstractmethod
    def results(self) -> Iterator[tuple[Reg, Reg, Reg]]:
        """This thread's sums, as vectors, each with its row and its first column."""


class FmaCore(Core):
    """The threads form a square, and each takes four by four sums of every 64 by 64."""

    depth, runs_along_depth = 16, False
    _SPAN = 16 * LANES

    def __init__(self, b: BlockBuilder, tile: Tile, dtype: DType) -> None:
        self._b, self._tile, self.stored = b, tile, dtype
        places = unravel(b.thread, [b.constant(16)] * 2)
        self._rows, self._columns = (
            [place * LANES + first for first in range(0, side, self._SPAN)]
            for place, side in zip(places, tile)
        )
        self._sums = [
            [b.variable(b.constant(0, dtype, LANES)) for _ in self._columns]
            for _ in range(len(self._rows) * LANES)
        ]

    def multiply(self, left: Reg, right: Reg) -> None:
        b, tile = self._b, self._tile
        with b.loop(0, self.depth) as k:
            rows = [b.load_aligned(left + self.place(tile.rows, at, k), LANES) for at in self._rows]
            columns = [
                b.load_aligned(right + self.place(tile.columns, at, k), LANES)
                for at in self._columns
            ]
            scalars = (b.shuffle(row, row, [lane]) for row in rows for lane in range(LANES))
            for scalar, sums in zip(scalars, self._sums):
                for column, total in zip(columns, sums):
                    total.set(functions.evaluate(b, "fma", [scalar, column, total.get()]))

    def results(self) -> Iterator[tuple[Reg, Reg, Reg]]:
        rows = (first + lane for first in self._rows for lane in range(LANES))
        for row, sums in zip(rows, self._sums):
            for column, total in zip(self._columns, sums):
                yield row, column, total.get()


class TensorCore(Core):
    """The warps stand four down and two across, and each multiplies fragments of 16 by 8.

    In a fragment, a thread's group of four picks a row of the left matrix and a column of the
    right, and its place in that group picks a pair of depths. Further pairs lie eight apart.
    """

    stored, depth, runs_along_depth = FLOAT16, 32, True

    def __init__(self, b: BlockBuilder, tile: Tile) -> None:
        self._b = b
        down, across, group, member = unravel(b.thread, [*map(b.constant, (4, 2, WARP // 4, 4))])
        self._group, self._pair = group, member * 2
        height, width = tile.rows // 4, tile.columns // 2
        self._rows = [down * height + first for first in range(0, height, 16)]
        self._columns = [across * width + first for first in range(0, width, 8)]
        self._sums = [
            [b.variable(b.constant(0, FLOAT32, 4)) for _ in self._columns] for _ in self._rows
        ]

    def multiply(self, left: Reg, right: Reg) -> None:
        b = self._b

        def fragment(matrix: Reg, first: Reg, k: Reg, indices: tuple[int, ...]) -> Reg:
            places = (
                self.place(0, first + self._group + index, k + self._pair + deeper)
                for deeper in (0, 8)
                for index in indices
            )
            return b.vector([b.load(b.retype(matrix + place, INT32)) for place in places])

        with b.loop(0, self.depth, 16) as k:
            columns = [fragment(right, first, k, (0,)) for first in self._columns]
            for first, sums in zip(self._rows, self._sums):
                row = fragment(left, first, k, (0, 8))
                for column, total in zip(columns, sums):
                    total.set(b.multiply_tiles(row, column, total.get()))

    def results(self) -> Iterator[tuple[Reg, Reg, Reg]]:
        for row, sums in zip(self._rows, self._sums):
            for column, total in zip(self._columns, sums):
                four = total.get()
                for lower, lanes in (0, (0, 1)), (8, (2, 3)):
                    pair = self._b.shuffle(four, four, lanes)
                    yield row + self._group + lower, column + self._pair, pair

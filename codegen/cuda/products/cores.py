"""Multiplies the slices of two matrices that a block holds in shared memory."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from glassnet.codegen import functions
from glassnet.codegen.cuda.blocks import LANES, WARP, WIDEST, BlockBuilder
from glassnet.codegen.cuda.products.tilings import Slice, Tiling
from glassnet.codegen.loops import Kind, Operand, Reg
from glassnet.codegen.templates.positions import unravel
from glassnet.graph.dtypes import FLOAT32, INT32, DType


class Core(ABC):
    """Keeps a thread's share of a tile's sums in registers."""

    slab: Reg
    step: int
    """The depth that it takes at once."""

    @abstractmethod
    def multiply(self, left: Reg, right: Reg, k: Operand) -> None:
        """Add one step of the product of two slices, from `k` in this slab's share of them."""

    @abstractmethod
    def results(self) -> Iterator[tuple[Reg, Reg, Reg]]:
        """This thread's sums, as vectors, each with its row and its first column."""


def core_for(b: BlockBuilder, tiling: Tiling, slices: Sequence[Slice], sums: DType) -> Core:
    """Its sums start at zero, in the dtype `sums`."""
    return (TensorCore if tiling.uses_tensor_cores else FmaCore)(b, tiling, slices, sums)


def _lanes(vector: Reg) -> list[Reg]:
    return [vector.builder.shuffle(vector, vector, [lane]) for lane in range(vector.lanes)]


class FmaCore(Core):
    """Each thread reads vectors in the direction in which a slice runs, four depths at a time.

    Shared memory serves a warp's vectors twice as fast if the threads of each pair, or of every
    other one, ask for the same. So pairs share their columns, and alternate threads their rows.
    """

    step = LANES

    def __init__(
        self, b: BlockBuilder, tiling: Tiling, slices: Sequence[Slice], dtype: DType
    ) -> None:
        down, across = tiling.rows // tiling.height, tiling.columns // tiling.width
        near = min(across, 8)
        extents = tiling.slabs, across // near, down // 2, near, 2
        self.slab, far, pair, column, row = unravel(b.thread, [*map(b.constant, extents)])
        first = self.slab * (tiling.depth // tiling.slabs)
        self._b, self._dtype = b, dtype
        self._rows = _Lines(slices[0], pair * 2 + row, down, first)
        self._columns = _Lines(slices[1], far * near + column, across, first)
        zero = b.constant(0, dtype)
        self._sums = [[b.variable(zero) for _ in range(tiling.width)] for _ in range(tiling.height)]

    def multiply(self, left: Reg, right: Reg, k: Operand) -> None:
        b, dtype = self._b, self._dtype
        rows, columns = self._rows.read(left, k, dtype), self._columns.read(right, k, dtype)
        order = list(itertools.product(range(LANES), range(len(columns))))
        if self._columns.run == 1:  # finish with each vector before the next is needed
            order.sort(key=lambda each: each[1])
        for deeper, column in order:
            for row, sums in zip(rows, self._sums):
                operands = row[deeper], columns[column][deeper], sums[column].get()
                sums[column].set(functions.evaluate(b, "fma", operands))

    def results(self) -> Iterator[tuple[Reg, Reg, Reg]]:
        rows, columns = self._rows, self._columns
        for row, sums in zip(rows.indices, self._sums):
            for at in range(0, len(sums), columns.run):
                vector = self._b.vector([total.get() for total in sums[at : at + columns.run]])
                yield rows.first + row, columns.first + columns.indices[at], vector


class _Lines:
    """The rows or columns of one thread. Its neighbours' are next to them, in other banks."""

    def __init__(self, slice: Slice, place: Reg, places: int, k: Reg) -> None:
        self.run = run = 1 if slice.runs_along_depth else LANES
        self.first, self._slice = place * run, slice
        self.indices = [at + i for at in range(0, slice.side, places * run) for i in range(run)]
        self._corner = slice.place(self.first, k)

    def read(self, memory: Reg, k: Operand, dtype: DType) -> list[Sequence[Reg]]:
        """For each line, its elements at the four depths from `k` on, widened to `dtype`."""
        b = memory.builder

        def vector(index: int, k: Operand) -> list[Reg]:
            pointer = memory + self._corner + self._slice.place(index, k)
            return _lanes(functions.cast(b, b.load(pointer, LANES), dtype))

        if self.run == 1:
            return [vector(index, k) for index in self.indices]
        squares = ([vector(at, k + more) for more in range(LANES)] for at in self.indices[::LANES])
        return [line for square in squares for line in zip(*square)]


class TensorCore(Core):
    """Each warp multiplies fragments of 16 rows by fragments of 8 columns, with PTX's `mma`.

    Fragments consist of matrices of 8 indices by 16 bytes of depth. Of each, a thread holds a word:
    its group of four picks the index, and its place in that group the depth. Slices of bytes must
    run along the depth.
    """

    def __init__(
        self, b: BlockBuilder, tiling: Tiling, slices: Sequence[Slice], dtype: DType
    ) -> None:
        self._b, self._tiling, self._slices = b, tiling, slices
        self.step = 2 * WIDEST // slices[0].dtype.itemsize
        extents = tiling.slabs, tiling.rows // tiling.height, tiling.columns // tiling.width, WARP
        self.slab, down, across, self._lane = unravel(b.thread, [*map(b.constant, extents)])
        self._group, self._member = self._lane // 4, self._lane % 4
        self._corner = down * tiling.height, across * tiling.width
        zero, self._columns = b.constant(0, dtype, 4), range(0, tiling.width, 8)
        self._sums = {
            row: [b.variable(zero) for _ in self._columns] for row in range(0, tiling.height, 16)
        }

    def _read(self, operand: int, memory: Reg, first: int, k: Operand) -> Reg:
        """The four matrices of 16 indices, in the order in which `mma` wants that operand's."""
        b, tiling, slice = self._b, self._tiling, self._slices[operand]
        slab = self.slab * (tiling.depth // tiling.slabs)

        def place(matrix: Any) -> Operand:
            aside, deeper = (matrix // 2, matrix % 2) if operand else (matrix % 2, matrix // 2)
            return slice.place(aside * 8, deeper * (self.step // 2))

        memory += slice.place(self._corner[operand], slab)
        if slice.runs_along_depth or slice.dtype.itemsize == 2:  # only halves can be transposed
            line = memory + (place(self._lane // 8) + self._lane % 8 * slice.pitch)
            load = "load_matrices" if slice.runs_along_depth else "load_transposed_matrices"
            words = b.intrinsic(load, line + slice.place(first, k), kind=Kind(INT32, 4))
        else:
            assert slice.dtype == FLOAT32
            own = memory + slice.place(self._group, self._member) + slice.place(first, k)
            words = b.reinterpret(b.vector([b.load(own + place(i)) for i in range(4)]), INT32)
        if slice.dtype != FLOAT32:
            return words
        return b.vector([b.intrinsic("round_to_tf32", x, kind=x.kind) for x in _lanes(words)])

    def multiply(self, left: Reg, right: Reg, k: Operand) -> None:
        b, mma = self._b, f"mma_{self._slices[0].dtype}"
        pairs = [self._read(1, right, first, k) for first in self._columns[::2]]
        columns = [b.shuffle(pair, pair, half) for pair in pairs for half in ((0, 1), (2, 3))]
        for first, sums in self._sums.items():
            rows = self._read(0, left, first, k)
            for column, total in zip(columns, sums):
                so_far = total.get()
                total.set(b.intrinsic(mma, rows, column, so_far, kind=so_far.kind))

    def results(self) -> Iterator[tuple[Reg, Reg, Reg]]:
        top, left = self._corner[0] + self._group, self._corner[1] + self._member * 2
        for row, sums in self._sums.items():
            for column, total in zip(self._columns, sums):
                four = total.get()
                for lower, lanes in (0, (0, 1)), (8, (2, 3)):
                    yield top + (row + lower), left + column, self._b.shuffle(four, four, lanes)

"""Brings slices of a matrix from global memory, through registers, into shared memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from glassnet.codegen.cuda.blocks import LANES, THREADS, BlockBuilder
from glassnet.codegen.cuda.products.cores import Core
from glassnet.codegen.cuda.products.operands import Matrix
from glassnet.codegen.loops import Reg
from glassnet.codegen.memory import Axis, count
from glassnet.codegen.steps import Argument, Arguments, Size
from glassnet.codegen.templates.positions import unravel
from glassnet.graph.dtypes import DType

Walk = tuple[tuple[Argument, tuple[Size, ...]], ...]


class Source(NamedTuple):
    """A `Matrix` as a kernel sees it."""

    buffer: Argument
    offset: Argument
    batch_stride: Argument
    length: Argument
    side: Walk
    depth: Walk
    bounds: tuple[tuple[Argument, Argument], ...]
    runs_along_depth: bool
    """The direction in which neighbouring threads read."""
    lanes: int

    @staticmethod
    def of(matrix: Matrix, arguments: Arguments) -> Source:
        add, stride = arguments.add, arguments.stride
        assert matrix.array.buffer is not None

        def walk(axes: Sequence[Axis]) -> Walk:
            return tuple((add(extent), tuple(map(stride, strides))) for extent, strides in axes)

        along_depth = max((True, False), key=lambda x: _run(matrix.depth if x else matrix.side))
        return Source(
            add(matrix.array.buffer),
            add(matrix.array.offset),
            add(matrix.batch_stride),
            add(count(matrix.side)),
            walk(matrix.side),
            walk(matrix.depth),
            tuple((add(first), add(limit)) for first, limit in matrix.bounds),
            along_depth,
            max(_run(matrix.depth if along_depth else matrix.side), 1),
        )


def _run(axes: Sequence[Axis]) -> int:
    """How many adjacent elements can always be read at once, or 0 if none are adjacent."""
    if not axes or axes[-1][1][0] != 1:
        return 0
    extent, (_, *coordinates) = axes[-1]
    return LANES if extent % LANES == 0 and all(each == 0 for each in coordinates) else 1


class Fetcher:
    """One thread's share of the slices of `side` rows or columns, from `first` on."""

    def __init__(
        self, b: BlockBuilder, source: Source, dtype: DType, core: Core, side: int,
        batch: Reg, first: Reg,
    ) -> None:  # fmt: skip
        self._b, self._source, self._core, self._side, self._first = b, source, core, side, first
        self._start = b.array(source.buffer, dtype) + b.size(source.offset)
        self._start += batch * b.size(source.batch_stride)
        lines, line = (side, core.depth) if source.runs_along_depth else (core.depth, side)
        vectors = line // source.lanes
        slow, quick = b.thread // vectors, b.thread % vectors * source.lanes
        self._cells = [
            (slow + more, quick) if source.runs_along_depth else (quick, slow + more)
            for more in range(0, lines, THREADS // vectors)
        ]
        self._held = [b.variable(b.constant(0, dtype, source.lanes)) for _ in self._cells]

    def fetch(self, depth: Reg, end: Reg) -> None:
        """Start loading the slice at `depth`. What lies outside the matrix comes as zero."""
        b, source = self._b, self._source
        for (index, k), held in zip(self._cells, self._held):
            index, k = self._first + index, depth + k
            across, deep = self._steps(source.side, index), self._steps(source.depth, k)
            inside = (index < b.size(source.length)) & (k < end)
            for (first, limit), one, other in zip(source.bounds, across[1:], deep[1:]):
                inside &= b.apply("below", b.size(first) + one + other, b.size(limit))
            held.set(b.load(self._start + across[0] + deep[0], source.lanes, inside))

    def share(self, destination: Reg) -> None:
        b, core, source = self._b, self._core, self._source
        for (index, k), held in zip(self._cells, self._held):
            vector = b.convert(held.get(), core.stored)
            place = destination + core.place(self._side, index, k)
            if source.runs_along_depth == core.runs_along_depth:
                b.store_aligned(place, vector)
                continue
            for lane in range(source.lanes):
                b.store(place + lane * core.pitch(self._side), b.shuffle(vector, vector, [lane]))

    def _steps(self, walk: Walk, flat: Reg) -> list[Reg]:
        """How far a position moves the address, and each bounded coordinate."""
        b = self._b
        sums = [b.constant(0)] * (1 + len(self._source.bounds))
        for at, (_, strides) in zip(unravel(flat, [b.size(extent) for extent, _ in walk]), walk):
            sums = [total + at * b.size(stride) for total, stride in zip(sums, strides)]
        return sums

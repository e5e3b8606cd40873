"""Copies slices of a matrix from global to shared memory, without waiting for them."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from glassnet.codegen.cuda.blocks import WARP, WIDEST, BlockBuilder, are_multiples, is_aligned
from glassnet.codegen.cuda.products.operands import Matrix
from glassnet.codegen.cuda.products.tilings import Slice
from glassnet.codegen.loops import Reg
from glassnet.codegen.memory import Axis, count
from glassnet.codegen.steps import Argument, Arguments, Size
from glassnet.codegen.target import THREADS
from glassnet.codegen.templates.positions import unravel
from glassnet.graph import dims
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import INT32, INT64

Walk = tuple[tuple[Argument, tuple[Size, ...]], ...]


class MatrixReader(NamedTuple):
    """A `Matrix` as a kernel sees it."""

    buffer: Argument
    offset: Argument
    batch_strides: tuple[Argument, ...]
    length: Argument
    side: Walk
    depth: Walk
    bounds: tuple[tuple[Argument, Argument], ...]
    reach: Argument
    slice: Slice
    has_runs: bool
    """Whether it consists of vectors, in the direction in which the slice runs."""
    may_break_runs: bool
    """Whether at some sizes, which are not ordinary, an axis ends inside such a vector."""

    @staticmethod
    def of(matrix: Matrix, side: int, depth: int, arguments: Arguments) -> MatrixReader:
        """For slices of `side` by `depth`."""
        add, stride, buffer = arguments.add, arguments.stride, matrix.array.buffer
        assert buffer is not None

        def walk(axes: Sequence[Axis]) -> Walk:
            return tuple((add(extent), tuple(map(stride, strides))) for extent, strides in axes)

        slice, walks = Slice(side, depth, True, buffer.dtype), (matrix.depth, matrix.side)
        deep, across = (_has_runs(*way, _lanes(slice)) for way in (walks, walks[::-1]))
        is_deep = deep or not (across or _is_close(matrix.side))
        has_runs, way = (deep, matrix.depth) if is_deep else (across, matrix.side)
        return MatrixReader(
            add(buffer),
            add(matrix.array.offset),
            tuple(map(add, matrix.batch_strides)),
            add(count(matrix.side)),
            walk(matrix.side),
            walk(matrix.depth),
            tuple((add(first), add(limit)) for first, limit in matrix.bounds),
            add(_reach(matrix)),
            slice._replace(runs_along_depth=is_deep),
            has_runs,
            has_runs and len(way) > 1 and way[-1][0] % _lanes(slice) != 0,
        )


def _lanes(slice: Slice) -> int:
    return min(WIDEST // slice.dtype.itemsize, slice.side * slice.depth // THREADS)


def _has_runs(axes: Sequence[Axis], others: Sequence[Axis], lanes: int) -> bool:
    """Whether `axes` end in aligned vectors of `lanes`, as far as is known before a launch."""
    if not axes:
        return False
    *outer, (extent, (stride, *coordinates)) = axes
    steps = extent, *(strides[0] for _, strides in (*outer, *others))
    is_whole = not any(isinstance(each, int) and each % lanes for each in steps)
    return stride == 1 and is_whole and all(each == 0 for each in coordinates)


def _is_close(axes: Sequence[Axis]) -> bool:
    """Whether neighbours along `axes` share sectors of memory, as the pixels of a plane do."""
    return bool(axes) and axes[-1][1][0] in (1, 2)


def _reach(matrix: Matrix) -> Dim:
    """No position, coordinate or offset of an element is larger."""
    assert matrix.array.buffer is not None
    moves = (extent * sum(strides[1:]) for extent, strides in matrix.side + matrix.depth)
    bounds = (abs(first) + limit for first, limit in matrix.bounds)
    lengths = matrix.array.buffer.size, count(matrix.side), count(matrix.depth)
    return dims.total([*lengths, *moves, *bounds])


def _is_ordinary(b: BlockBuilder, source: MatrixReader) -> Reg:
    """Whether, at this launch, 32 bits index it and any runs are whole and aligned."""
    is_small = b.size(source.reach) < 2**31 - 2**16  # fetching runs a few slices past the end
    if not source.has_runs:
        return is_small
    walks, lanes = (source.side, source.depth), _lanes(source.slice)
    *others, (run, _) = sum(walks if source.slice.runs_along_depth else walks[::-1], ())
    steps = [run, source.offset, *source.batch_strides, *(strides[0] for _, strides in others)]
    starts_well = is_aligned(b, source.buffer, source.slice.dtype, lanes)
    return is_small & are_multiples(b, steps, lanes) & starts_well


def both_ways(b: BlockBuilder, sources: Sequence[MatrixReader]) -> Iterator[bool]:
    """Opens a branch for launches at which all `sources` are ordinary, and one for the others."""
    with b.when(functools.reduce(Reg.__and__, (_is_ordinary(b, each) for each in sources))):
        yield True
    with b.otherwise():
        yield False


class Region(NamedTuple):
    """Of a matrix, what one block reads."""

    batch: Sequence[Reg]
    first: Reg
    """Of its rows or columns."""
    begin: Reg
    end: Reg
    """Of its depth."""


class _Odometer:
    """A position that moves by a fixed step, and so never has to divide again."""

    def __init__(self, b: BlockBuilder, extents: Sequence[Reg], first: Reg, step: int) -> None:
        self._b, self._extents, self._step = b, extents, b.constant(step, first.dtype)
        self._position = b.variable(first)
        self._digits = [b.variable(digit) for digit in unravel(first, extents)]

    def take(self) -> tuple[Reg, list[Reg]]:
        """Give the position and its coordinates, and move on."""
        b, steps, carry = self._b, unravel(self._step, self._extents), self._step * 0
        position, digits = self._position.get(), [digit.get() for digit in self._digits]
        self._position.set(position + self._step)
        for axis in reversed(range(len(digits))):
            total, extent = digits[axis] + steps[axis] + carry, self._extents[axis]
            wrapped = b.select(total >= extent, total - extent, total)
            self._digits[axis].set(wrapped if axis else total)
            carry = b.convert(total >= extent, total.dtype)
        return position, digits


class Fetcher:
    """One thread's share of the slices of a region.

    The thread has a few indices of its own, and takes each slice in a few rounds of one depth.
    """

    def __init__(
        self, b: BlockBuilder, source: MatrixReader, region: Region, is_ordinary: bool
    ) -> None:
        self._b, self._source, self._index_type = b, source, INT32 if is_ordinary else INT64
        first, begin, self._end = (b.convert(each, self._index_type) for each in region[1:])
        self._array, self._start = (
            b.array(source.buffer, source.slice.dtype),
            self._size(source.offset),
        )
        for at, stride in zip(region.batch, source.batch_strides):
            self._start += b.convert(at, self._index_type) * self._size(stride)
        slice, lanes = source.slice, _lanes(source.slice)
        has_runs = source.has_runs and (is_ordinary or not source.may_break_runs)
        self._run = lanes if has_runs else 1
        self._lanes = self._run if is_ordinary else 1
        if slice.runs_along_depth:
            team = slice.depth // lanes
            index, apart = b.thread // team, THREADS // team
            k, step = b.thread % team * self._run, team * self._run
        else:  # eight neighbours' vectors fill all the banks
            team = 8 if has_runs else WARP
            team = min(slice.side // self._run, max(team, THREADS // slice.depth))
            index, apart = b.thread % team * self._run, team * self._run
            k, step = b.thread // team, THREADS // team
        self._corner = slice.place(index, k)
        self._first, begin = (
            first + b.convert(index, first.dtype),
            begin + b.convert(k, first.dtype),
        )
        self._indices, self._rounds = range(0, slice.side, apart), range(0, slice.depth, step)
        self._depth = _Odometer(b, self._extents(source.depth), begin, step)

    def fetch(self, memory: Reg) -> None:
        """Start on the next slice. What lies beyond the end, or out of bounds, comes as zero."""
        b, source, size = self._b, self._source, self._size
        rounds, length = [self._depth.take() for _ in self._rounds], size(source.length)
        is_split, is_deep = self._lanes < self._run, source.slice.runs_along_depth
        with b.loop(0, self._run) if is_split else contextlib.nullcontext(0) as lane:
            for index in self._indices:
                # Nothing is stored of a row that does not exist, so any other may stand in for it.
                row = b.select(self._first + index < length, self._first + index, 0)
                across = self._moves(source.side, unravel(row, self._extents(source.side)))
                for more, (k, coordinates) in zip(self._rounds, rounds):
                    deep = self._moves(source.depth, coordinates)
                    exists = (k + lane if is_deep else k) < self._end
                    if is_split and not is_deep:
                        exists &= row + lane < length
                    for (first, limit), one, other in zip(source.bounds, across[1:], deep[1:]):
                        exists &= b.apply("below", size(first) + one + other, size(limit))
                    place = memory + self._corner + lane + source.slice.place(index, more)
                    element = self._array + (self._start + across[0] + (deep[0] + lane))
                    b.start_copy(place, element, self._lanes, exists)

    def _size(self, size: Size) -> Reg:
        return self._b.convert(self._b.size(size), self._index_type)

    def _extents(self, walk: Walk) -> list[Reg]:
        return [self._size(extent) for extent, _ in walk]

    def _moves(self, walk: Walk, coordinates: Sequence[Reg]) -> list[Reg]:
        """How far a position moves the address, and each bounded coordinate."""
        sums = [self._size(0)] * (1 + len(self._source.bounds))
        for at, (_, strides) in zip(coordinates, walk):
            sums = [total + at * self._size(stride) for total, stride in zip(sums, strides)]
        return sums

"""Evaluates a formula on a vector of positions, and the loops that every template needs."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from glassnet.codegen import functions
from glassnet.codegen.formula import Formula, Term
from glassnet.codegen.loops import Builder, Kind, Operand, Reg
from glassnet.codegen.memory import Axis
from glassnet.codegen.steps import KernelBuilder
from glassnet.codegen.target import Target
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import FLOAT32, INT32, DType


class Width(NamedTuple):
    """How a loop is vectorised. A vector may be several registers wide."""

    lanes: int
    ragged: bool
    """Whether a masked remainder may be needed."""

    @staticmethod
    def fitting(extent: Dim, widest: int, native: int) -> Width:
        """The widest vector that wastes no register on a loop of this extent."""
        if not isinstance(extent, int):
            return Width(widest, widest > 1)
        lanes = widest
        while lanes > 1 and (
            extent <= lanes // 2 or (lanes > native and extent < 8 * lanes and extent % lanes)
        ):
            lanes //= 2
        return Width(lanes, extent % lanes != 0)


def choose_width(terms: Sequence[Term], axis: Axis, target: Target, registers: int) -> Width:
    """Vectorise a formula along `axis`, with vectors of up to `registers` registers."""
    extent, strides = axis
    native = target.lanes(
        max((FLOAT32, *(t.dtype for t in terms if t.dtype.kind == "f")), key=_itemsize)
    )
    costliest = max(functions.cycles(term.op) for term in terms)
    if any(stride not in (0, 1) for stride in strides):
        # A gather is slower than scalar loads, so only heavy arithmetic pays for it.
        return Width.fitting(extent, native if costliest > 1 else 1, native)
    return Width.fitting(extent, native * (registers if costliest < 100 else 1), native)


def _itemsize(dtype: DType) -> int:
    return dtype.itemsize


def sweep(
    b: Builder, start: Reg, stop: Reg, width: Width, body: Callable[[Reg, Reg | None], None]
) -> None:
    """Call `body(position, mask)` for whole vectors, and then for a masked remainder."""
    whole = stop - ((stop - start) & (width.lanes - 1)) if width.ragged else stop
    with b.loop(start, whole, width.lanes) as position:
        body(position, None)
    if width.ragged:
        with b.when(whole < stop):
            body(whole, b.lane_numbers(width.lanes, INT32) < b.convert(stop - whole, INT32))


def unravel(flat: Reg, extents: Sequence[Reg]) -> list[Reg]:
    """The coordinates of a row-major position."""
    coordinates = []
    for extent in reversed(extents[1:]):
        coordinates.append(flat % extent)
        flat = flat // extent
    return [flat, *reversed(coordinates)][: len(extents)]


@contextlib.contextmanager
def walk(
    b: Builder, extents: Sequence[Reg], begin: Reg, end: Reg
) -> Iterator[tuple[Reg, list[Reg]]]:
    """Loop over the flat positions `begin..end` and their coordinates, dividing once per row."""
    if len(extents) < 2:
        with b.loop(begin, end) as flat:
            yield flat, [flat][: len(extents)]
        return
    *outer, length = extents
    with b.loop(begin // length, (end + length - 1) // length) as row:
        start = row * length
        with b.loop(b.larger(begin - start, 0), b.smaller(end - start, length)) as last:
            yield start + last, [*unravel(row, outer), last]


@contextlib.contextmanager
def nest(b: Builder, extents: Sequence[Operand]) -> Iterator[list[Reg]]:
    with contextlib.ExitStack() as loops:
        yield [loops.enter_context(b.loop(0, extent)) for extent in extents]


def fold_lanes(b: Builder, fold: str, vector: Reg) -> Reg:
    while vector.lanes > 1:
        half = vector.lanes // 2
        halves = [b.shuffle(vector, vector, range(first, first + half)) for first in (0, half)]
        vector = functions.evaluate(b, fold, halves)
    return vector


class Position:
    """A formula's values at `lanes` neighbouring positions along the loop `axis`.

    A value that is the same in all lanes stays a scalar.
    """

    def __init__(
        self,
        b: KernelBuilder,
        formula: Formula,
        coordinates: Sequence[Reg],
        axis: int = 0,
        lanes: int = 1,
        mask: Reg | None = None,
    ) -> None:
        self.b, self.formula, self.coordinates = b, formula, coordinates
        self.axis, self.lanes, self.mask = axis, lanes, mask
        self.known: dict[int, Reg] = {}

    def __getitem__(self, index: int) -> Reg:
        if index not in self.known:
            self.known[index] = self._evaluate(self.formula.terms[index])
        return self.known[index]

    def offset(self, array: int) -> tuple[Reg, Reg]:
        """The offset of an access's first lane, and the step from lane to lane."""
        access, size = self.formula.accesses[array], self.b.size
        offset = size(access.offset)
        for coordinate, stride in zip(self.coordinates, access.strides):
            offset += coordinate * size(stride)
        return offset, size(access.strides[self.axis] if self.lanes > 1 else 0)

    def locate(self, array: int, dtype: DType) -> tuple[Reg, Reg]:
        """Like `offset`, with a pointer for the first lane."""
        b, access = self.b, self.formula.accesses[array]
        assert access.buffer is not None
        pointer = b.array(access.buffer, dtype) + b.size(access.offset)
        for coordinate, stride in zip(self.coordinates, access.strides):
            pointer += coordinate * b.size(stride)
        return pointer, b.size(access.strides[self.axis] if self.lanes > 1 else 0)

    def load(self, pointer: Reg, step: Reg) -> Reg:
        if step.literal == 0 and pointer.lanes == 1:
            return self.b.load(pointer)
        return self.b.load(self._lanes_from(pointer, step), self.lanes, self.mask)

    def store(self, term: int, array: int) -> None:
        value = self.b.splat(self[term], self.lanes)
        self.b.store(self._lanes_from(*self.locate(array, value.dtype)), value, self.mask)

    def store_all(self) -> None:
        for term, _ in self.formula.stores:
            self[term]  # loads come first, as a store might alias them for all that LLVM knows
        for term, array in self.formula.stores:
            self.store(term, array)

    def scatter(self, term: Term) -> None:
        old, addend = term.operands
        place = self.formula.terms[old]
        assert place.array is not None
        pointer, step = self.locate(place.array, term.dtype)
        total = self.b.splat(self[old] + self[addend], self.lanes)
        self.b.store(self._lanes_from(pointer + self._shift(place), step), total, self.mask)

    def _shift(self, term: Term) -> Reg:
        """How far a gather's indices lead, once they are clipped."""
        b, shift = self.b, self.b.constant(0)
        for index, (length, stride) in zip(term.operands, term.detail or ()):
            shift += b.larger(b.smaller(self[index], b.size(length) - 1), 0) * b.size(stride)
        return shift

    def _lanes_from(self, pointer: Reg, step: Reg) -> Reg:
        if self.lanes == 1 or (step.literal == 1 and pointer.lanes == 1):
            return pointer
        return pointer + self.b.lane_numbers(self.lanes) * step

    def _evaluate(self, term: Term) -> Reg:
        b, operands = self.b, [self[operand] for operand in term.operands]
        if term.op == "literal":
            return b.pure("constant", Kind(term.dtype), detail=term.detail)
        if term.op == "cast":
            return functions.cast(b, operands[0], term.dtype)
        if term.array is None:
            return functions.evaluate(b, term.op, operands)
        shift = self._shift(term)
        if self.formula.accesses[term.array].buffer is None:
            offset, step = self.offset(term.array)
            spread = 0 if step.literal == 0 else b.lane_numbers(self.lanes) * step
            return functions.cast(b, offset + shift + spread, term.dtype)
        pointer, step = self.locate(term.array, term.dtype)
        return (
            b.load_invariant(pointer) if term.op == "scalar" else self.load(pointer + shift, step)
        )

"""Evaluates a formula at a vector of positions."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from glassnet.codegen import functions
from glassnet.codegen.loops import Builder, Kind, Operand, Reg
from glassnet.codegen.steps import ArgumentReader, KernelBuilder
from glassnet.codegen.templates.formula import CURSORS, Formula, Term
from glassnet.graph.dtypes import INT32, INT64, DType


def unravel(flat: Reg, extents: Sequence[Reg]) -> list[Reg]:
    """The coordinates of a row-major position."""
    coordinates = []
    for extent in reversed(extents[1:]):
        coordinates.append(flat % extent)
        flat = flat // extent
    return [flat, *reversed(coordinates)][: len(extents)]


@contextlib.contextmanager
def nest(b: Builder, extents: Sequence[Operand]) -> Iterator[list[Reg]]:
    with contextlib.ExitStack() as loops:
        yield [loops.enter_context(b.loop(0, extent)) for extent in extents]


class Position:
    """A formula's values at `lanes` neighbouring positions along the loop `axis`.

    A value that is the same in all lanes stays a scalar.
    """

    def __init__(
        self,
        b: ArgumentReader,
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

    def unchanged_along(self, loops: Sequence[int]) -> dict[int, Reg]:
        """Make the loads that these loops would only repeat."""
        terms, accesses, _ = self.formula
        still = {i for i, x in enumerate(accesses) if all(x.strides[loop] == 0 for loop in loops)}
        return {
            i: self[i] for i, term in enumerate(terms) if term.op == "load" and term.array in still
        }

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
        value, described = self.b.splat(self[term], self.lanes), self.formula.terms[term]
        if described.op == "tally":
            self._append(value, described)
        else:
            self.b.store(self._lanes_from(*self.locate(array, value.dtype)), value, self.mask)

    def _append(self, value: Reg, tally: Term) -> None:
        """A mask always picks the first lanes, so what follows overwrites the others."""
        b, count = self.b, self.b.constant(self.lanes)
        assert isinstance(b, KernelBuilder) and tally.array is not None
        if self.mask is not None:
            count = b.convert(functions.fold_lanes(b, "add", b.convert(self.mask, INT32)), INT64)
        access = self.formula.accesses[tally.array]
        assert access.buffer is not None
        place = b.array(access.buffer, INT64) + (b.size(access.offset) + b.worker * CURSORS)
        cursor = b.cached(place)
        b.store(b.pointer(end := cursor.get(), value.dtype), value)
        cursor.set(end := end + count * value.dtype.itemsize)
        b.store(place, end)

    def evaluate_stores(self) -> None:
        """Loads must come first, as a store might alias them for all that a compiler knows."""
        for term, _ in self.formula.stores:
            self[term]

    def store_all(self) -> None:
        self.evaluate_stores()
        for term, array in self.formula.stores:
            self.store(term, array)

    def gathered_from(self, gather: Term) -> tuple[Reg, Reg]:
        """Like `locate`, for the element that a gather reads."""
        assert gather.array is not None
        pointer, step = self.locate(gather.array, gather.dtype)
        return pointer + self._shift(gather), step

    def scatter(self, term: Term) -> None:
        old, new = term.operands
        total = functions.evaluate(self.b, term.detail, [self[old], self[new]])
        total = self.b.splat(total, self.lanes)
        self.b.store(
            self._lanes_from(*self.gathered_from(self.formula.terms[old])), total, self.mask
        )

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
        if term.op == "tally":
            return operands[0]
        if term.op == "cast":
            if self.formula.terms[term.operands[0]].op == "nearest_within" and term.dtype == INT32:
                return b.convert(operands[0], INT32)
            return functions.cast(b, operands[0], term.dtype, fits=bool(term.detail))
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

"""The template for groups with reductions: a parallel loop over rows, each swept several times.

Vectors run along the row if it is contiguous, and otherwise across neighbouring rows.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from glassnet.codegen import functions
from glassnet.codegen.cpu.maps import Chunked
from glassnet.codegen.cpu.vectors import Width, choose_width, prefetch, sweep, walk
from glassnet.codegen.functions import fold_lanes
from glassnet.codegen.loops import Builder, Reg
from glassnet.codegen.memory import Axis, count
from glassnet.codegen.plan import Kernel
from glassnet.codegen.steps import Argument, KernelBuilder, Launch
from glassnet.codegen.target import Target
from glassnet.codegen.templates.emitter import Emitter
from glassnet.codegen.templates.formula import Draft, Formula, Term
from glassnet.codegen.templates.positions import Position, nest
from glassnet.codegen.templates.sweeps import nothing, rows_of, sweep_numbers
from glassnet.graph import dims
from glassnet.graph.analyses.fusion import Group

Sweep = Callable[[int, Callable[[Position], None]], None]
Finish = Callable[[str, Reg], Reg]

STEPS_AHEAD = 24
"""A sweep across rows takes strides too long for a processor to foresee, so it prefetches."""
WORTH_KEEPING = 8
"""A value that costs more cycles than this is kept for the next sweep, not computed again."""


def worth_keeping(terms: Sequence[Term], varies: Sequence[bool]) -> list[int]:
    """The costly terms that a later sweep needs."""
    ready = sweep_numbers(terms)
    cost: list[int] = []
    for index, term in enumerate(terms):
        own = functions.cycles(term.op) + sum(cost[each] for each in term.operands)
        cost.append(own if varies[index] else 0)
    needed = {
        operand
        for index, term in enumerate(terms)
        for operand in term.operands
        if varies[index] and ready[operand] < ready[index] and cost[operand] > WORTH_KEEPING
    }
    return sorted(needed)


def with_kept(
    at: Position,
    kept: Sequence[tuple[int, Argument]],
    offset: Reg,
    mask: Reg | None,
    number: int,
    body: Callable[[Position], None],
) -> None:
    """One position of a sweep, with the terms that earlier sweeps have kept for later ones."""
    b, terms, ready = at.b, at.formula.terms, sweep_numbers(at.formula.terms)
    places = {term: b.array(buffer, terms[term].dtype) + offset for term, buffer in kept}
    at.known.update((t, b.load(x, at.lanes, mask)) for t, x in places.items() if ready[t] < number)
    body(at)
    for term, place in places.items():
        if ready[term] == number:
            b.store(place, b.splat(at[term], at.lanes), mask)


class Rows(Kernel):
    """What both vectorisations share: the order of the sweeps over one row."""

    formula: Formula
    inner: tuple[Argument, ...]
    stores_per_row: frozenset[int]
    """The accesses that store results of reductions rather than whole rows."""

    def nothing(self, b: Builder, fold: Term, lanes: int) -> Reg:
        return nothing(b, fold, lanes)

    def sweeps(self, row: Position, lanes: int, each_position: Sweep, finish: Finish) -> None:
        """Compute `row`, whose partial results have `lanes` lanes until they are finished."""
        for number in range(max(sweep_numbers(self.formula.terms)) + 1):
            self._sweep(number, row, lanes, each_position, finish)
        for term, array in self.formula.stores:
            if array in self.stores_per_row:
                row.store(term, array)

    def _sweep(
        self, number: int, row: Position, lanes: int, each_position: Sweep, finish: Finish
    ) -> None:
        b, terms, ready = row.b, self.formula.terms, sweep_numbers(self.formula.terms)
        folds = [i for i, t in enumerate(terms) if t.op == "reduce" and ready[i] == number + 1]
        stores = [
            (term, array)
            for term, array in self.formula.stores
            if ready[term] == number and array not in self.stores_per_row
        ]
        empty = {index: self.nothing(b, terms[index], lanes) for index in folds}
        totals = {index: b.variable(empty[index]) for index in folds}

        def body(at: Position) -> None:
            at.known.update(row.known)
            for index, total in totals.items():
                value = b.convert(at[terms[index].operands[0]], empty[index].dtype)
                if at.mask is not None and at.axis == len(at.coordinates) - 1:  # along the row
                    value = b.select(at.mask, value, empty[index])
                total.set(functions.evaluate(b, terms[index].detail, [value, total.get()]))
            for term, array in stores:
                at.store(term, array)

        if folds or stores:
            each_position(number, body)
        for index, total in totals.items():
            result = finish(terms[index].detail, total.get())
            row.known[index] = b.convert(result, terms[index].dtype)


class AlongRows(Rows):
    outer: tuple[Argument, ...]
    width: Width
    kept: tuple[tuple[int, Argument], ...]
    """Terms, and the buffers in which each worker keeps a row of them."""

    def build(self, target: Target) -> Builder:
        b, lanes = KernelBuilder(), self.width.lanes
        *others, length = inner = list(map(b.size, self.inner))
        with walk(b, list(map(b.size, self.outer)), b.begin, b.end) as (_, outer):

            def each_position(number: int, body: Callable[[Position], None]) -> None:
                def vector(middle: list[Reg], first: Reg, mask: Reg | None) -> None:
                    coordinates = [*outer, *middle, first]
                    at = Position(b, self.formula, coordinates, len(coordinates) - 1, lanes, mask)
                    flat = b.worker
                    for coordinate, extent in zip([*middle, first], inner):
                        flat = flat * extent + coordinate
                    with_kept(at, self.kept, flat, mask, number, body)

                with nest(b, others) as middle:
                    sweep(b, b.constant(0), length, self.width, functools.partial(vector, middle))

            finish = functools.partial(fold_lanes, b)
            self.sweeps(Position(b, self.formula, outer), lanes, each_position, finish)
        return b


class AcrossRows(Rows):
    loops: Chunked

    def build(self, target: Target) -> Builder:
        b = KernelBuilder()

        def rows(row: Position) -> None:
            def each_position(number: int, body: Callable[[Position], None]) -> None:
                with nest(b, list(map(b.size, self.inner))) as inner:
                    coordinates = [*row.coordinates, *inner]
                    at = Position(b, self.formula, coordinates, row.axis, row.lanes, row.mask)
                    body(at)
                    prefetch(at, len(coordinates) - 1, STEPS_AHEAD)

            self.sweeps(row, row.lanes, each_position, lambda fold, total: total)

        self.loops.run(b, self.formula, rows)
        return b


def varying(draft: Draft, inner: Sequence[Axis]) -> list[bool]:
    """For each term, whether it changes along a row."""
    varies: list[bool] = []
    for term in draft.terms:
        walks = term.array is not None and any(strides[term.array] != 0 for _, strides in inner)
        walks |= term.op == "anchor"
        varies.append(
            term.op != "reduce" and (walks or any(varies[each] for each in term.operands))
        )
    return varies


def reduction_launch(emitter: Emitter, draft: Draft, group: Group) -> Launch:
    add = draft.arguments.add
    outer, inner, along, per_row = rows_of(draft, group)
    shared = draft.finish(outer + inner), tuple(add(extent) for extent, _ in inner), per_row
    width = choose_width(draft.terms, (inner if along else outer)[-1], emitter.target, registers=2)
    cycles = count(outer + inner) * draft.cycles // min(width.lanes, 16) + count(outer) * 20
    positions = dims.maximum(count(inner), 1)  # an empty row still has its results
    if not along:
        loops, items = Chunked.over(draft, outer, width, width.lanes)
        across = AcrossRows(*shared, loops)
        return Launch(across, draft.arguments, items, cycles, positions=width.lanes * positions)
    rows = count(inner) * dims.minimum(count(outer), emitter.threads)
    kept = tuple(
        (term, add(emitter.scratch(draft.terms[term].dtype, rows)))
        for term in worth_keeping(draft.terms, varying(draft, inner))
    )
    kernel = AlongRows(*shared, tuple(add(extent) for extent, _ in outer), width, kept)
    return Launch(kernel, draft.arguments, count(outer), cycles, positions=positions)

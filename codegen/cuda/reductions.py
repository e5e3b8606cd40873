"""The template for groups with reductions: a team of threads sweeps each row, several times.

If a row is contiguous, its team are neighbours, who combine their totals by warp shuffles.
Otherwise neighbours take neighbouring rows, and a team has one thread in each warp.

A few long rows would leave most of the device idle. They are cut into parts, and each sweep becomes
a launch of its own, which leaves the parts' totals for the later ones to combine.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from glassnet.codegen import functions
from glassnet.codegen.cuda.blocks import WARP, BlockBuilder, GridKernel, operations
from glassnet.codegen.loops import Builder, Reg
from glassnet.codegen.memory import count
from glassnet.codegen.steps import Argument, Launch
from glassnet.codegen.target import THREADS, Target
from glassnet.codegen.templates.choosing import add_first
from glassnet.codegen.templates.emitter import Emitter
from glassnet.codegen.templates.formula import Draft, Formula
from glassnet.codegen.templates.positions import Position, unravel
from glassnet.codegen.templates.sweeps import Rows, nothing, rows_of, sweep_numbers
from glassnet.graph import dims
from glassnet.graph.analyses.fusion import Group
from glassnet.graph.dims import Dim
from glassnet.graph.primitives.reductions import accumulator_type

WARPS = THREADS // WARP
SHORTEST_PART = 32
"""In positions for each thread."""
MOST_PARTS = 256
TERMS_AT_ONCE = 96
"""A sweep takes several positions at once, so that their loads overlap, up to so much code."""


class Stage(NamedTuple):
    """One sweep over rows that are cut into parts."""

    number: int
    parts: Argument
    totals: tuple[tuple[int, Argument], ...]
    """For each reduction, an array with a total for each part of each row."""


class ReductionKernel(GridKernel):
    formula: Formula
    outer: tuple[Argument, ...]
    inner: tuple[Argument, ...]
    stores_per_row: frozenset[int]
    is_contiguous: bool
    team: Argument
    """A power of two: up to a warp, or the whole block. Across warps, one or all of them."""
    stage: Stage | None

    @property
    def words(self) -> Iterable[object]:
        return "reduction", *operations(self.formula)

    def build(self, target: Target) -> BlockBuilder:
        team, terms, stage = _Team(self), self.formula.terms, self.stage
        ready = sweep_numbers(terms)
        for number in range((stage.number if stage else max(ready)) + 1):
            folds = [i for i, t in enumerate(terms) if t.op == "reduce" and ready[i] == number + 1]
            if stage and number < stage.number:
                team.learn({index: team.load_parts(index) for index in folds})
                continue
            stores = [
                (term, array)
                for term, array in self.formula.stores
                if ready[term] == number and array not in self.stores_per_row
            ]
            totals = team.sweep(folds, stores) if folds or stores else {}
            (team.store_parts if stage else team.learn)(totals)
        if not stage or stage.number == max(ready):
            with team.b.when(team.is_leader & team.part.equals(0)):
                for term, array in self.formula.stores:
                    if array in self.stores_per_row:
                        team.row.store(term, array)
        return team.b


class _Team:
    """The threads that share a row. Those past the last row still take part in combining."""

    def __init__(self, kernel: ReductionKernel) -> None:
        self._kernel, self._terms = kernel, kernel.formula.terms
        self.b = b = BlockBuilder()
        outer, self._inner = (list(map(b.size, each)) for each in (kernel.outer, kernel.inner))
        self._size = b.size(kernel.team)
        self._parts = b.size(kernel.stage.parts if kernel.stage else 1)
        rows, teams = _product(b, outer), b.constant(THREADS) // self._size
        if kernel.is_contiguous:
            team, self._member = unravel(b.thread, [teams, self._size])
        else:
            self._member, team = unravel(b.thread, [self._size, teams])
        self.part, block = unravel(b.block, [self._parts, (rows + teams - 1) // teams])
        self._number = block * teams + team
        self._exists = self._number < rows
        self.is_leader = self._exists & self._member.equals(0)
        self.row = Position(b, kernel.formula, unravel(self._number, outer))
        self._exchange = functools.cache(lambda dtype: b.shared(dtype, THREADS))

    def sweep(self, folds: Sequence[int], stores: Sequence[tuple[int, int]]) -> dict[int, Reg]:
        """Go over this part of the row, and give the whole team its totals."""
        b, terms, row = self.b, self._terms, self.row
        totals = {index: b.variable(nothing(b, terms[index], 1)) for index in folds}
        first, step = self.part * self._size + self._member, self._parts * self._size
        length, reach = _product(b, self._inner), min(max(TERMS_AT_ONCE // len(terms), 1), 4)
        with b.when(self._exists), b.loop(first, length, step * reach) as start:
            flats, positions = [start + step * more for more in range(reach)], []
            for flat in flats:
                inner = unravel(b.smaller(flat, length - 1), self._inner)
                positions.append(at := Position(b, row.formula, [*row.coordinates, *inner]))
                at.known.update(row.known)
                for term in *(terms[index].operands[0] for index in folds), *dict(stores):
                    at[term]
            for flat, at in zip(flats, positions):
                with b.when(flat < length):
                    for index, total in totals.items():
                        so_far = total.get()
                        value = b.convert(at[terms[index].operands[0]], so_far.dtype)
                        total.set(self._fold(index, value, so_far))
                    for term, array in stores:
                        at.store(term, array)
        return {index: self._combined(index, total.get()) for index, total in totals.items()}

    def learn(self, totals: dict[int, Reg]) -> None:
        for index, total in totals.items():
            self.row.known[index] = self.b.convert(total, self._terms[index].dtype)

    def store_parts(self, totals: dict[int, Reg]) -> None:
        with self.b.when(self.is_leader):
            for index, total in totals.items():
                self.b.store(self._totals(index) + self.part, total)

    def load_parts(self, index: int) -> Reg:
        b = self.b
        total = b.variable(nothing(b, self._terms[index], 1))
        with b.when(self._exists), b.unrolled(8, self._member, self._parts, self._size) as part:
            total.set(self._fold(index, b.load(self._totals(index) + part), total.get()))
        return self._combined(index, total.get())

    def _totals(self, index: int) -> Reg:
        assert self._kernel.stage is not None
        term, buffer = self._terms[index], dict(self._kernel.stage.totals)[index]
        totals = self.b.array(buffer, accumulator_type(term.detail, term.dtype))
        return totals + self._number * self._parts

    def _fold(self, index: int, *operands: Reg) -> Reg:
        return functions.evaluate(self.b, self._terms[index].detail, operands)

    def _combined(self, index: int, own: Reg) -> Reg:
        b, is_contiguous = self.b, self._kernel.is_contiguous
        for distance in (1, 2, 4, 8, 16) if is_contiguous else ():
            both = self._fold(index, own, b.exchange(own, distance))
            own = b.select(self._size > distance, both, own)
        total, exchange = b.variable(own), self._exchange(own.dtype)
        with b.when(self._size > (WARP if is_contiguous else 1)):
            b.store(exchange + b.thread, own)
            b.barrier()
            lane = exchange + b.thread % WARP
            shares = [b.load(lane + warp * WARP) for warp in range(WARPS)]
            total.set(functools.reduce(functools.partial(self._fold, index), shares))
            b.barrier()
        return total.get()


def _product(b: Builder, extents: Sequence[Reg]) -> Reg:
    return functools.reduce(Reg.__mul__, extents, b.constant(1))


def _exceeds(size: Dim, limit: int) -> Dim:
    return dims.minimum(dims.maximum(size - limit, 0), 1)


def add_reduction(emitter: Emitter, draft: Draft, group: Group) -> None:
    rows = rows_of(draft, group)
    length = count(rows.inner)
    if rows.is_contiguous:
        team = 4 + (WARP - 4) * _exceeds(length, 16) + (THREADS - WARP) * _exceeds(length, 2048)
    else:
        team = 1 + (WARPS - 1) * _exceeds(length, 16)
    blocks = dims.ceil_div(count(rows.outer) * team, THREADS)
    to_fill_the_device = dims.minimum(dims.floor_div(4 * emitter.threads, blocks), MOST_PARTS)
    parts = dims.minimum(to_fill_the_device, length // (team * SHORTEST_PART))

    def whole() -> None:
        emitter.emit(_launch(draft.fork(), group, rows, team, blocks, None))

    def in_parts() -> None:
        totals = {
            index: emitter.scratch(accumulator_type(t.detail, t.dtype), count(rows.outer) * parts)
            for index, t in enumerate(draft.terms)
            if t.op == "reduce"
        }
        last = max(sweep_numbers(draft.terms))
        for number in range(last + 1):
            own = draft.fork()
            add = own.arguments.add
            stage = Stage(number, add(parts), tuple((i, add(each)) for i, each in totals.items()))
            is_idle = number == last and not _stores_rows_in(draft, rows, last)
            launch = _launch(own, group, rows, team, blocks if is_idle else blocks * parts, stage)
            launch.computes = launch.computes if number == 0 else ()
            emitter.emit(launch)

    add_first(emitter, [(parts - 1, in_parts), (1, whole)])


def _stores_rows_in(draft: Draft, rows: Rows, sweep: int) -> bool:
    ready = sweep_numbers(draft.terms)
    return any(ready[t] == sweep and array not in rows.stores_per_row for t, array in draft.stores)


def _launch(
    draft: Draft, group: Group, rows: Rows, team: Dim, blocks: Dim, stage: Stage | None
) -> Launch:
    add = draft.arguments.add
    kernel = ReductionKernel(
        draft.finish(rows.outer + rows.inner),
        tuple(add(extent) for extent, _ in rows.outer),
        tuple(add(extent) for extent, _ in rows.inner),
        rows.stores_per_row,
        rows.is_contiguous,
        add(team),
        stage,
    )
    return Launch(kernel, draft.arguments, blocks, cycles=0, computes=group.members)

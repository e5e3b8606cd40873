"""The templates in which each thread has positions of its own: maps, windows and scatters."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from glassnet.codegen import functions
from glassnet.codegen.cuda.blocks import (
    LANES,
    BlockBuilder,
    GridKernel,
    blocks_for,
    operations,
    suits_vectors,
)
from glassnet.codegen.loops import Reg
from glassnet.codegen.memory import Axis, axes_of, count
from glassnet.codegen.steps import Argument, Launch
from glassnet.codegen.target import Target
from glassnet.codegen.templates.formula import Draft, Formula, Term
from glassnet.codegen.templates.positions import Position, nest, unravel
from glassnet.codegen.templates.windows import Sliding, fold_window
from glassnet.graph import dims
from glassnet.graph.analyses.layout import Order, row_major
from glassnet.graph.dtypes import INT64, is_real

Combination = Literal["in order", "atomically", "replace"]


class MapKernel(GridKernel):
    """Neighbouring threads take neighbouring vectors of the innermost loop."""

    formula: Formula
    extents: tuple[Argument, ...]
    threads: Argument
    lanes: int

    @property
    def words(self) -> Iterable[object]:
        for window in (term.detail for term in self.formula.terms):
            if isinstance(window, Sliding):
                kind = f"pooling {window.fold}" if window.weight is None else "depthwise"
                return kind, *operations(self.formula)
        return ("map", *names) if (names := operations(self.formula)) else ("copy",)

    def build(self, target: Target) -> BlockBuilder:
        b, lanes = BlockBuilder(), self.lanes
        *outer, length = map(b.size, self.extents)
        *row, vector = unravel(b.number, [*outer, (length + lanes - 1) // lanes])
        first, is_needed = vector * lanes, b.number < b.size(self.threads)

        def compute(position: Reg, lanes: int) -> None:
            at = Position(b, self.formula, [*row, position], len(row), lanes)
            for index, term in enumerate(self.formula.terms):
                if term.op == "anchor":
                    at.known[index] = fold_window(at, term)
            at.store_all()

        with b.when(is_needed):
            if lanes == 1:
                compute(first, 1)
            else:
                with b.when((first + lanes <= length) & suits_vectors(b, self.formula, lanes)):
                    compute(first, lanes)
                with b.otherwise(), b.loop(first, b.smaller(first + lanes, length)) as position:
                    compute(position, 1)
        return b


def map_launch(draft: Draft, order: Order) -> Launch:
    axes = axes_of(draft.shape, order, draft.arrays)
    has_window = any(term.op == "anchor" for term in draft.terms)
    if not axes or (has_window and draft.shape[1] == 1):  # all lanes must share one window
        axes.append(draft.once)
    *outer, (length, _) = axes
    add, lanes = draft.arguments.add, _lanes(draft, axes[-1])
    threads = count(outer) * dims.ceil_div(length, lanes)
    extents = tuple(add(extent) for extent, _ in axes)
    kernel = MapKernel(draft.finish(axes), extents, add(threads), lanes)
    return Launch(kernel, draft.arguments, blocks_for(threads), cycles=0)


def _lanes(draft: Draft, axis: Axis) -> int:
    """Vectors pay where memory is the limit and they are aligned."""
    length, strides = axis
    is_ragged = isinstance(length, int) and length % LANES != 0
    is_heavy = any(functions.cycles(term.op) > 100 for term in draft.terms)
    return 1 if is_ragged or is_heavy or any(s not in (0, 1) for s in strides) else LANES


class ScatterKernel(GridKernel):
    """Threads share out the `parallel` loops, and each does the `serial` ones in order."""

    formula: Formula
    parallel: tuple[Argument, ...]
    serial: tuple[Argument, ...]
    threads: Argument
    combination: Combination

    @property
    def words(self) -> Iterable[object]:
        return "scatter", self.formula.terms[-1].detail, self.combination

    def build(self, target: Target) -> BlockBuilder:
        b, terms = BlockBuilder(), self.formula.terms
        own = unravel(b.number, list(map(b.size, self.parallel)))
        with b.when(b.number < b.size(self.threads)), nest(b, [*map(b.size, self.serial)]) as rest:
            at = Position(b, self.formula, [*own, *rest])
            old, new = terms[-1].operands
            if self.combination == "in order":
                at.scatter(terms[-1])
            elif self.combination == "replace":
                b.store(at.gathered_from(terms[old])[0], at[new])
            else:
                b.fold_atomically(terms[-1].detail, at.gathered_from(terms[old])[0], at[new])
        return b


def combination(scatter: Term, deterministic: bool) -> Combination:
    """How to fold where an index may come twice. The machine has only a few atomic folds."""
    dtype = scatter.dtype
    if scatter.detail == "add":
        is_atomic = dtype.itemsize >= 4 and not (is_real(dtype) and deterministic)
    else:
        is_atomic = (scatter.detail, dtype) == ("maximum", INT64)
    return "atomically" if is_atomic else "in order"


def scatter_launch(draft: Draft, combination: Combination) -> Launch:
    """Run a draft whose last term is a scatter. To `replace`, no index may come twice."""
    add, result = draft.arguments.add, draft.terms[draft.terms[-1].operands[0]].array
    assert result is not None
    axes = axes_of(draft.shape, row_major(draft.shape), draft.arrays)
    # Positions can only meet along the axes that the result does not follow.
    serial = [axis for axis in axes if combination == "in order" and axis[1][result] == 0]
    parallel = [axis for axis in axes if combination != "in order" or axis[1][result] != 0]
    extents = (tuple(add(extent) for extent, _ in each) for each in (parallel, serial))
    kernel = ScatterKernel(
        draft.finish(parallel + serial),
        next(extents),
        next(extents),
        add(count(parallel)),
        combination,
    )
    return Launch(kernel, draft.arguments, blocks_for(count(parallel)), cycles=0)

"""Gives a product the tiling that should be the fastest at the sizes of the moment.

Where tiles are too few to fill the device, blocks also share out the depth. Their partial sums
wait in the workspace for a second kernel.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from glassnet.codegen.cuda.blocks import blocks_for
from glassnet.codegen.cuda.products import tilings
from glassnet.codegen.cuda.products.epilogues import Epilogue, SumOfPartsKernel
from glassnet.codegen.cuda.products.operands import describe
from glassnet.codegen.cuda.products.pipeline import Pipeline
from glassnet.codegen.cuda.products.tiled import ProductKernel
from glassnet.codegen.cuda.products.tilings import Costs, Problem, Tiling
from glassnet.codegen.memory import count
from glassnet.codegen.options import Algorithm
from glassnet.codegen.steps import Arguments, Launch
from glassnet.codegen.templates.choosing import add_first, conditions
from glassnet.codegen.templates.emitter import Emitter
from glassnet.codegen.templates.formula import Draft
from glassnet.graph import dims
from glassnet.graph.analyses.fusion import Group
from glassnet.graph.dims import Dim

SUM_OF_PARTS_NS = 2000
PARTIAL_SUMS_PER_NS = 400


class Cut(NamedTuple):
    tiling: Tiling
    parts: Dim
    nanoseconds: Dim

    @property
    def name(self) -> str:
        return f"{self.tiling}{' in parts' * (self.parts != 1)}"


def time_to_add(problem: Problem, parts: Dim) -> Dim:
    return SUM_OF_PARTS_NS + parts * problem.size // PARTIAL_SUMS_PER_NS


def cuts_of(problem: Problem, table: Mapping[Tiling, Costs]) -> list[Cut]:
    """Those that need no workspace come last."""

    def time(tiling: Tiling, parts: Dim) -> Dim:
        return dims.total(map(operator.mul, problem.work(tiling, parts), table[tiling]))

    def in_parts(tiling: Tiling) -> Cut:
        parts = problem.parts(tiling)
        return Cut(tiling, parts, time(tiling, parts) + time_to_add(problem, parts))

    return [*map(in_parts, table), *(Cut(tiling, 1, time(tiling, 1)) for tiling in table)]


def _algorithms(cuts: Sequence[Cut], bytes_per_part: Dim) -> list[Algorithm]:
    found, best = [Algorithm(cuts[-1].name)], cuts[-1].nanoseconds
    for cut in reversed(cuts[:-1]):
        workspace = 0 if cut.parts == 1 else cut.parts * bytes_per_part
        found.append(Algorithm(cut.name, best - cut.nanoseconds, workspace))
        best = dims.minimum(best, cut.nanoseconds)
    return found[::-1]


def add_product(emitter: Emitter, draft: Draft, group: Group) -> None:
    anchor = group.anchor
    assert anchor is not None
    product, factors = describe(emitter, anchor), [each.dtype for each in anchor.operands]
    extents = product.batch, count(product.left.side), count(product.right.side)
    problem = Problem(*extents, count(product.left.depth), emitter.threads)

    def multiply(cut: Cut, arguments: Arguments, epilogue: Epilogue) -> None:
        tiling, add = cut.tiling, arguments.add
        kernel = ProductKernel(
            Pipeline.of(tiling, product.left, product.right, anchor.dtype, arguments),
            add(problem.batch),
            add(problem.depth),
            None if cut.parts == 1 else add(problem.slices(tiling, cut.parts) * tiling.depth),
            epilogue,
        )
        emitter.emit(Launch(kernel, arguments, problem.tiles(tiling) * cut.parts, 0, group.members))

    def add_cut(cut: Cut, condition: Dim) -> None:
        own = draft.fork()
        add, epilogue = own.arguments.add, Epilogue.of(own, product)
        if cut.parts == 1:
            multiply(cut, own.arguments, epilogue)
            return
        room = cut.parts * problem.size * dims.minimum(dims.maximum(condition, 0), 1)
        sums, arguments = emitter.scratch(anchor.dtype, room), Arguments()
        multiply(cut, arguments, Epilogue.storing(sums, product, arguments))
        kernel = SumOfPartsKernel(add(sums), add(cut.parts), tuple(map(add, extents)), epilogue)
        emitter.emit(Launch(kernel, own.arguments, blocks_for(problem.size), cycles=0))

    arithmetic = tilings.arithmetic_of(factors, anchor.dtype, emitter.options)
    cuts = cuts_of(problem, tilings.tilings(arithmetic, emitter.target))
    taken = conditions(emitter, anchor, _algorithms(cuts, problem.size * anchor.dtype.itemsize))
    add_first(emitter, [(x, functools.partial(add_cut, cut, x)) for x, cut in zip(taken, cuts)])

"""How a group with reductions falls into rows, and into sweeps over each row.

A sweep computes every reduction whose operand is ready, so softmax takes three.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from glassnet.codegen.loops import Builder, Reg
from glassnet.codegen.memory import Axis, axes_of
from glassnet.codegen.templates.formula import Draft, Term
from glassnet.graph.analyses.fusion import Group
from glassnet.graph.primitives.reductions import accumulator_type, identity


class Rows(NamedTuple):
    outer: list[Axis]
    inner: list[Axis]
    is_contiguous: bool
    """Whether memory runs along a row, and not across the rows."""
    stores_per_row: frozenset[int]
    """The accesses that store results of reductions rather than whole rows."""


def rows_of(draft: Draft, group: Group) -> Rows:
    # Reduced axes share a loop only if they are neighbours, as in a stored row. The order of a
    # fold, and so its rounding, then does not depend on which values a monitor has stored.
    order = [axis for axis in group.order if draft.shape[axis] != 1]
    outer = axes_of(draft.shape, [a for a in order if a not in group.reduced], draft.arrays)
    inner = [
        loop
        for is_reduced, neighbours in itertools.groupby(order, lambda a: a in group.reduced)
        if is_reduced
        for loop in axes_of(draft.shape, list(neighbours), draft.arrays)
    ]
    per_row = frozenset(
        array
        for _, array in draft.stores
        if all(draft.arrays[array].shape[axis] == 1 for axis in group.reduced)
    )
    is_contiguous = not outer or group.order[-1] in group.reduced
    return Rows(outer, inner or [draft.once], is_contiguous, per_row)


def sweep_numbers(terms: Sequence[Term]) -> list[int]:
    """For each term, the first sweep in which it can be used."""
    ready: list[int] = []
    for term in terms:
        ready.append(
            max((ready[each] for each in term.operands), default=0) + (term.op == "reduce")
        )
    return ready


def nothing(b: Builder, term: Term, lanes: int) -> Reg:
    """The total of a reduction that has seen no element yet."""
    dtype = accumulator_type(term.detail, term.dtype)
    return b.constant(identity(term.detail, dtype), dtype, lanes)

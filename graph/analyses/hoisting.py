"""Finds what depends only on parameters, and so need not be computed in every run."""

from __future__ import annotations

from collections.abc import Collection

from glassnet.graph.ir import Graph, Value
from glassnet.graph.primitives.compound import Compound
from glassnet.graph.primitives.sources import Input, Size
from glassnet.graph.primitives.views import Slice


def find_invariants(graph: Graph, parameters: Collection[Value]) -> set[Value]:
    """The values that stay the same, at every input size, for as long as `parameters` do."""
    invariant = set(parameters)
    for value in graph.values:
        primitive = value.primitive
        if not invariant.issuperset(value.operands) or isinstance(
            primitive, (Input, Size, Compound)
        ):
            continue
        sized_by = (*value.shape, primitive.start) if isinstance(primitive, Slice) else value.shape
        if all(isinstance(dim, int) for dim in sized_by):
            invariant.add(value)
    return invariant

"""The walk that every rewriting pass shares, and the check that follows one in tests."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from glassnet.graph import ir, sizes
from glassnet.graph import primitives as p
from glassnet.graph.ir import Graph, Primitive, Value
from glassnet.graph.primitives.control import Branch, Scan
from glassnet.graph.primitives.sources import Input

Rule = Callable[[Value], "Value | None"]


def rewrite(graph: Graph, rule: Rule) -> Graph:
    """Rebuild `graph`, loop bodies included, with `rule`'s replacement wherever it gives one.

    The rule sees each value with its operands already rewritten, and sees the values that it makes
    itself too. Equal computations are merged and unused ones dropped on the way.
    """
    done = {value: value for value in graph.inputs}
    merged: dict[tuple[Primitive, tuple[Value, ...]], Value] = {}

    def visit(value: Value) -> None:
        primitive = with_bodies(value.primitive, lambda body: rewrite(body, rule))
        operands = tuple(done[each] for each in value.operands)
        result = merged.get((primitive, operands))
        if result is None:
            result = Value(primitive, operands, value.type)
            if (replacement := rule(result)) is not None:
                for fresh in ir.ancestors([replacement], known=done):
                    visit(fresh)
                result = done[replacement]
            merged[primitive, operands] = done[result] = result
        # Sizes that a guard equates may be spelled differently; a value keeps its own spelling.
        done[value] = p.reshape(result, value.shape)
        done[done[value]] = done[value]

    for value in graph.values:
        if value not in done:
            with ir.attributed_to(value.origin):
                visit(value)
    return Graph(graph.inputs, tuple(done[value] for value in graph.outputs))


def with_bodies(primitive: Primitive, change: Callable[[Graph], Graph]) -> Primitive:
    """`primitive`, with `change` applied to the graphs inside it."""
    if isinstance(primitive, Scan):
        return dataclasses.replace(primitive, body=change(primitive.body))
    if isinstance(primitive, Branch):
        return Branch(change(primitive.then), change(primitive.otherwise))
    return primitive


def verify(graph: Graph) -> Graph:
    """Assert that every value follows from the graph's inputs by its primitive's shape rule."""
    defined = set(graph.inputs)
    for value in graph.values:
        assert value in defined or not isinstance(value.primitive, Input), f"{value} is unbound"
        assert defined.issuperset(value.operands), f"{value} comes before an operand"
        shape, dtype = value.primitive.result_type(*value.operands)
        sizes.require_same_shape(value.shape, shape, "a value has shape {}, not {}")
        assert dtype == value.dtype, f"{value} should be {dtype}"
        with_bodies(value.primitive, verify)
        defined.add(value)
    return graph

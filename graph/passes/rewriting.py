"""The walk that every rewriting pass shares, and the check that follows one in tests."""

from __future__ import annotations

import functools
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
    rewriter = _Rewriter(graph, rule)
    with ir.attributed_to(None):
        for value in graph.values:
            if value not in rewriter.done:
                rewriter.visit(value)
    return graph.rebuilt(rewriter.done)


class _Rewriter:
    def __init__(self, graph: Graph, rule: Rule) -> None:
        self.done = {value: value for value in graph.inputs}
        self._rule = rule
        self._merged: dict[tuple[Primitive, tuple[Value, ...]], Value] = {}

    def visit(self, value: Value) -> None:
        ir.tracing.set(value.origin)  # which a rule's values get, unless it gives them another
        done, primitive = self.done, value.primitive
        if isinstance(primitive, (Scan, Branch)):
            primitive = with_bodies(primitive, functools.partial(rewrite, rule=self._rule))
        operands = tuple(map(done.__getitem__, value.operands))
        rebuilt = Value(primitive, operands, value.type)
        result = self._merged.setdefault((primitive, operands), rebuilt)
        if result is rebuilt and (replacement := self._rule(rebuilt)) is not None:
            del self._merged[primitive, operands]
            for fresh in () if replacement in done else ir.ancestors([replacement], known=done):
                self.visit(fresh)
            result = self._merged[primitive, operands] = done[replacement]
        done[result] = result
        if result.shape != value.shape:
            # Sizes that a guard equates may be spelled differently; a value keeps its own spelling.
            result = p.reshape(result, value.shape)
            done[result] = result
        done[value] = result


def contains(graph: Graph, kinds: tuple[type[Primitive], ...]) -> bool:
    """Whether `graph` has one of these kinds of primitive, or has inner graphs that might."""
    found = {type(value.primitive) for value in graph.values}
    return any(issubclass(each, (*kinds, Scan, Branch)) for each in found)


def with_bodies(primitive: Primitive, change: Callable[[Graph], Graph]) -> Primitive:
    """`primitive`, with `change` applied to the graphs inside it."""
    if isinstance(primitive, Scan):
        return primitive._replace(body=change(primitive.body))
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

"""Repeats an operator's trace for other operands, without running its function again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from glassnet.graph import ir
from glassnet.graph.ir import Value
from glassnet.graph.primitives.control import Branch, Scan


class Stencil(NamedTuple):
    """What one trace computed from its operands. The rest, such as constants, all copies share."""

    operands: Sequence[Value | None]
    steps: list[Value]
    results: Sequence[Value]

    @staticmethod
    def of(operands: Sequence[Value | None], results: Sequence[Value]) -> Stencil | None:
        """None for a trace with inner graphs, whose values would still name the first node."""
        own = {operand for operand in operands if operand is not None}
        wanted, steps = set(results), []
        for value in ir.ancestors(results, known=own):
            if isinstance(value.primitive, (Scan, Branch)):
                return None
            if value in wanted or not own.isdisjoint(value.operands):
                own.add(value)
                steps.append(value)
        return Stencil(operands, steps, results)

    def copied(self, operands: Sequence[Value | None]) -> list[Value]:
        """The results for `operands`, which have the types of the original ones."""
        copies = {
            old: new
            for old, new in zip(self.operands, operands)
            if old is not None and new is not None
        }
        for value in self.steps:
            given = tuple(map(copies.get, value.operands, value.operands))
            copies[value] = Value(value.primitive, given, value.type)
        return [copies[result] for result in self.results]

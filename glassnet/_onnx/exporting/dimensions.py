"""Symbolic sizes as arithmetic on the inputs' shapes, and the guards as checks of them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence

from glassnet._onnx.exporting.draft import DraftGraph, Wire, integers
from glassnet.graph import dims, ir
from glassnet.graph.dims import Atom, Dim, Expr, Shape
from glassnet.graph.dtypes import INT64
from glassnet.graph.sizes import Assumptions, Guard

# For each relation to zero: a comparison, and whether the relation is that or its opposite.
_COMPARISONS = {
    "==": ("Equal", True),
    "!=": ("Equal", False),
    "<": ("Less", True),
    ">=": ("Less", False),
}


class Dimensions:
    """Gives sizes as int64 vectors. Each is computed once, in the outermost scope."""

    def __init__(self, assumptions: Assumptions, scope: DraftGraph) -> None:
        self._assumptions, self._scope = assumptions, scope
        self._axes: dict[Dim, list[tuple[Wire, int]]] = {}
        self._wires: dict[Dim | Atom | Shape, Wire] = {}

    def declare(self, wire: Wire, shape: Shape) -> None:
        """Tell of an input, from whose axes sizes can be read."""
        for axis, dim in enumerate(self.resolved(shape)):
            if isinstance(dim, Expr):
                self._axes.setdefault(dim, []).append((wire, axis))

    def resolved(self, shape: Sequence[Dim]) -> Shape:
        return tuple(map(self._assumptions.resolve, shape))

    def described(self, shape: Shape) -> tuple[int | str | None, ...]:
        """`shape` as a port declares it. Sizes that are an input's have that axis's name."""
        return tuple(
            dim if isinstance(dim, int) else repr(dim) if dim in self._axes else None
            for dim in self.resolved(shape)
        )

    def vector(self, *shape: Dim) -> Wire:
        shape = self.resolved(shape)
        if len(numbers := [dim for dim in shape if isinstance(dim, int)]) == len(shape):
            return integers(*numbers)
        if shape not in self._wires:
            with ir.attributed_to(None):
                first, *rest = map(self._size, shape)
                self._wires[shape] = (
                    self._scope.add("Concat", first, *rest, axis=0) if rest else first
                )
        return self._wires[shape]

    def checked_one(self) -> Wire | None:
        """The vector `[1]`, which fails to compute at sizes that the trace does not hold for.

        ONNX has no assertion, but a runtime refuses an index beyond the end, and names the node.
        """
        one = None
        for claim, failed in self._checks():
            index = self._scope.add("Cast", failed, to=INT64)
            one = self._scope.add("Gather", one or integers(1), index)
            self._scope.steps[-1].name = f"the model was exported for sizes with {claim}"
        return one

    def _checks(self) -> Iterator[tuple[str, Wire]]:
        add, assumptions = self._scope.add, self._assumptions
        for dim, axes in self._axes.items():
            for wire, axis in axes[_is_symbol(dim) :]:
                agrees = add("Equal", self._axis(wire, axis), self._size(dim))
                yield f"{wire.name}.{axis} == {dim}", add("Not", agrees)
        decided = (guard for guard in assumptions.guards if guard not in assumptions.required)
        guards = dict.fromkeys(Guard(assumptions.resolve(d), relation) for d, relation in decided)
        for dim, relation in guards:
            if not isinstance(dim, Expr):
                continue
            is_mirrored = relation == "==" and dim.terms[0][1] < 0 and Guard(-dim, "==") in guards
            if not is_mirrored:
                comparison, must_hold = _COMPARISONS[relation]
                answer = add(comparison, self._size(dim), integers(0))
                yield f"{dim} {relation} 0", add("Not", answer) if must_hold else answer

    def _axis(self, wire: Wire, axis: int) -> Wire:
        return self._scope.add("Shape", wire, start=axis, end=axis + 1)

    def _size(self, dim: Dim) -> Wire:
        if isinstance(dim, int):
            return integers(dim)
        if dim not in self._wires:
            if _is_symbol(dim):
                self._wires[dim] = self._axis(*self._axes[dim][0])
            else:
                terms = itertools.starmap(self._term, dim.terms)
                self._wires[dim] = functools.reduce(
                    functools.partial(self._scope.add, "Add"), terms
                )
        return self._wires[dim]

    def _term(self, monomial: Sequence[Atom], factor: int) -> Wire:
        factors = [*map(self._atom, monomial), *[integers(factor)] * (factor != 1 or not monomial)]
        return functools.reduce(functools.partial(self._scope.add, "Mul"), factors)

    def _atom(self, atom: Atom) -> Wire:
        if atom.kind == "symbol":
            return self._size(next(dim for dim in self._axes if dims.as_atom(dim) is atom))
        if atom not in self._wires:
            left, right = atom.operands
            self._wires[atom] = (
                self._quotient(left, right)
                if atom.kind == "//"
                else self._scope.add(atom.kind.title(), self._size(left), self._size(right))
            )
        return self._wires[atom]

    def _quotient(self, dividend: Dim, divisor: Dim) -> Wire:
        """`Div` rounds towards zero and fails on a zero divisor, unlike a dimension's `//`."""
        add, top, bottom = self._scope.add, self._size(dividend), self._size(divisor)
        if isinstance(divisor, Expr):
            is_zero = add("Equal", bottom, integers(0))
            top = add("Where", is_zero, integers(0), top)
            bottom = add("Where", is_zero, integers(1), bottom)
        if not (dims.never_negative(dividend) and dims.never_negative(divisor)):
            top = add("Sub", top, add("Mod", top, bottom))
        return add("Div", top, bottom)


def _is_symbol(dim: Dim) -> bool:
    return (atom := dims.as_atom(dim)) is not None and atom.kind == "symbol"

"""What a trace assumes about sizes: hints, the guards on them, and solved unknowns.

A symbol with a hint is an axis of a bound array. A decision taken on hints is recorded as a guard,
and the trace stays valid at all sizes for which its guards hold. A symbol without a hint is
unknown: equations solve for it, and a decision that needs it raises `Undecided`.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Literal, NamedTuple

from glassnet._support.errors import MXNetError
from glassnet._support.records import Record
from glassnet.graph import dims
from glassnet.graph.dims import Atom, Dim, Expr, Shape


class Undecided(Exception):
    """The answer depends on a size that is still unknown."""


class Guard(NamedTuple):
    """The condition `dim <relation> 0`."""

    dim: Dim
    relation: Literal["==", "!=", ">=", "<"]


class Assumptions:
    """The hints, guards and solved symbols of one trace."""

    def __init__(self) -> None:
        self.hints: dict[Atom, int] = {}
        self.guards: dict[Guard, None] = {}
        self.required: set[Guard] = set()  # the guards that only invalid sizes can fail
        self.solved: dict[Atom, Dim] = {}
        self._values: dict[Atom, int] = {}  # the hints, and what has been computed from them

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Make these the assumptions that this module's functions consult."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def size(self, name: str, hint: int) -> Expr:
        """A new symbol whose current value is `hint`."""
        size = dims.symbol(name)
        (atom,) = size.symbols
        self.hints[atom] = self._values[atom] = hint
        return size

    def resolve(self, dim: Dim) -> Dim:
        """`dim` in terms of the symbols that no equation has eliminated."""
        while isinstance(dim, Expr) and not self.solved.keys().isdisjoint(dim.symbols):
            atom = dims.as_atom(dim)
            dim = self.solved[atom] if atom in self.solved else dims.substitute(dim, self.solved)
        return dim

    def hint(self, dim: Dim) -> int | None:
        """The current value of `dim`, or None if it is unknown."""
        if isinstance(dim, int):
            return dim
        if dim.symbols <= self.hints.keys():
            return dims.evaluate(dim, self._values)
        value = dims.substitute(self.resolve(dim), self.hints)
        return value if isinstance(value, int) else None

    def guard(self, guard: Guard) -> None:
        if not dims.symbols_of(guard.dim) <= self.hints.keys():  # it has unknowns that are solved
            guard = guard._replace(dim=self.resolve(guard.dim))
        if isinstance(guard.dim, Expr):
            self.guards[guard] = None

    def unify(self, left: Dim, right: Dim) -> Dim | None:
        """Assume two dimensions equal. Returns the simpler of them, or None on a conflict."""
        left, right = self.resolve(left), self.resolve(right)
        if isinstance(left, int) and left >= 0 and (unknown := self._as_unknown(right)):
            self.solved[unknown] = left  # the usual case: a weight's axis that a file left open
            return left
        difference = left - right
        if isinstance(difference, int):
            return None if difference else left
        unknowns = [atom for atom in difference.symbols if atom not in self.hints]
        if unknowns:
            if not self._solve(difference, unknowns):
                return None
        elif self.hint(difference) == 0:
            self.guard(Guard(difference, "=="))
            sides = map(dims.as_atom, (left, right))
            self._solve(difference, [atom for atom in sides if atom and atom.kind == "symbol"])
        else:
            return None
        return self.resolve(right if isinstance(right, int) else left)

    def _as_unknown(self, dim: Dim) -> Atom | None:
        atom = None if isinstance(dim, int) else dims.as_atom(dim)
        return atom if atom and atom.kind == "symbol" and atom not in self.hints else None

    def _solve(self, zero: Dim, candidates: list[Atom]) -> bool:
        """Eliminate the youngest candidate that `zero == 0` determines. False if it cannot hold."""
        for atom in sorted(candidates, key=lambda atom: -atom.serial):
            if (line := dims.linear_in(zero, atom)) is None:
                continue
            slope, rest = line
            if isinstance(slope, Expr) and (rest == 0 or self.hint(slope) == 0):
                continue  # the other factor of the product may be the one that is zero
            value = dims.exact_quotient(-rest, slope)
            if isinstance(slope, int) and isinstance(rest, int) and value is None:
                return False
            if value is not None:
                self.solved[atom] = value
                return not isinstance(value, int) or value >= 0
        return True


_current: ContextVar[Assumptions] = ContextVar("assumptions")


def current() -> Assumptions:
    """The active assumptions. Outside a trace there are none, and only constants are known."""
    return _current.get(None) or Assumptions()


def is_known(dim: Dim) -> bool:
    return isinstance(dim, int) or current().hint(dim) is not None


def _hint(dim: Dim) -> int:
    value = dim if isinstance(dim, int) else current().hint(dim)
    if value is None:
        raise Undecided
    return value


def equal(left: Dim, right: Dim) -> bool:
    """Decide whether two dimensions are equal."""
    if left == right:
        return True
    if _hint(left - right) == 0:
        current().unify(left, right)
        return True
    current().guard(Guard(left - right, "!="))
    return False


def at_least(left: Dim, right: Dim) -> bool:
    """Decide whether `left >= right`."""
    difference = left - right
    if dims.never_negative(difference):
        return True
    holds = _hint(difference) >= 0
    current().guard(Guard(difference, ">=" if holds else "<"))
    return holds


def concrete(dim: Dim) -> int:
    """The current value of `dim`. The trace then holds for that value only."""
    value = _hint(dim)
    current().unify(dim, value)
    return value


def require_equal(left: Dim, right: Dim, complaint: str) -> Dim:
    """The dimension that both are. `complaint`, with a `{}` for each, is raised if they differ."""
    if left == right:
        return left
    both = current().unify(left, right)
    if both is None:
        raise MXNetError(complaint.format(show(left), show(right)))
    return both


def require_same_shape(left: Shape, right: Shape, complaint: str) -> Shape:
    """`require_equal` for whole shapes."""
    if left == right:
        return left
    both = tuple(map(current().unify, left, right))
    if len(left) != len(right) or None in both:
        raise MXNetError(complaint.format(show(left), show(right)))
    return tuple(dim for dim in both if dim is not None)


def require_at_least(left: Dim, right: Dim, complaint: str) -> None:
    """Raise `complaint`, with a `{}` for each side, unless `left >= right` or it is unknown."""
    with contextlib.suppress(Undecided):
        assumptions, guard = current(), Guard(left - right, ">=")
        if guard not in assumptions.guards:  # or else an earlier decision may be why it is needed
            assumptions.required.add(guard)
        if not at_least(left, right):
            raise MXNetError(complaint.format(show(left), show(right)))


def show(size: Dim | Sequence[Dim]) -> str:
    """A dimension or a shape as the user knows it: current values, and `?` for unknown ones."""
    if isinstance(size, (int, Expr)):
        value = current().hint(size)
        return "?" if value is None else str(value)
    return f"({', '.join(map(show, size))}{',' * (len(size) == 1)})"


class Evaluator(Record):
    """A function from the values of some symbols to those of some sizes, or None if a guard fails.

    Rebinding is one call of such a function, so it is straight-line Python with every
    subexpression computed once. Only generated names and integers appear in its source.
    """

    source: str

    @functools.cached_property
    def evaluate(self) -> Callable[..., tuple[int, ...] | None]:
        namespace: dict[str, Callable[..., tuple[int, ...] | None]] = {}
        exec(self.source, namespace)
        return namespace["evaluate"]


def evaluator(
    symbols: Sequence[Atom], guards: Sequence[Guard], results: Sequence[Dim]
) -> Evaluator:
    names: dict[Atom | Expr, str] = {atom: f"s{i}" for i, atom in enumerate(symbols)}
    lines = [f"def evaluate({', '.join(names.values())}):"]

    def name_of(item: Atom | Dim) -> str:
        if isinstance(item, int):
            return str(item)
        if item not in names:
            code = names[item] = code_for(item)
            if not code.isidentifier():
                names[item] = f"t{len(names)}"
                lines.append(f"  {names[item]} = {code}")
        return names[item]

    def code_for(item: Atom | Expr) -> str:
        if isinstance(item, Expr):
            return " + ".join(
                "*".join([str(factor)] * (factor != 1) + list(map(name_of, monomial))) or "1"
                for monomial, factor in item.terms
            )
        left, right = map(name_of, item.operands)
        if item.kind == "//":
            return f"{left} // {right}" + f" if {right} else 0" * right.isidentifier()
        return f"{left} if {left} {'>' if item.kind == 'max' else '<'} {right} else {right}"

    for guard in guards:
        lines.append(f"  if not {name_of(guard.dim)} {guard.relation} 0: return None")
    lines.append(f"  return ({''.join(f'{name_of(dim)}, ' for dim in results)})")
    return Evaluator("\n".join(lines))

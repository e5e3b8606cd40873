"""Dimensions: integers, or interned polynomials over sizes that are only known at run time.

Every expression is kept in one normal form, so `==` is identity and means "equal for all sizes".
Questions about the current sizes belong to `glassnet.graph.sizes`.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NoReturn, TypeAlias, TypeVar, Union, cast

Dim: TypeAlias = Union[int, "Expr"]
Shape: TypeAlias = tuple[Dim, ...]
AtomKind: TypeAlias = Literal["symbol", "//", "max", "min"]
Monomial: TypeAlias = tuple["Atom", ...]
Terms: TypeAlias = tuple[tuple[Monomial, int], ...]

_serials, _serial = itertools.count(), operator.attrgetter("serial")
_atoms: weakref.WeakValueDictionary[tuple[AtomKind, Dim, Dim], Atom] = weakref.WeakValueDictionary()
_exprs: weakref.WeakValueDictionary[Terms, Expr] = weakref.WeakValueDictionary()
_memos: list[Any] = []

F = TypeVar("F", bound=Callable[..., Any])


def memoised(function: F) -> F:
    """Remember the results of a function of dimensions, until `forget`."""
    _memos.append(functools.lru_cache(maxsize=1 << 14)(function))
    return cast(F, _memos[-1])


class Atom:
    """A factor that a polynomial cannot look into: a symbol, a quotient, a maximum or a minimum."""

    __slots__ = ("__weakref__", "kind", "name", "nonnegative", "operands", "serial", "symbols")

    def __init__(self, kind: AtomKind, operands: tuple[Dim, ...] = (), name: str = "") -> None:
        self.kind, self.operands, self.name = kind, operands, name
        self.serial = next(_serials)
        self.symbols: frozenset[Atom] = frozenset().union(*map(symbols_of, operands))
        signs = map(never_negative, operands)
        self.nonnegative: bool = any(signs) if kind == "max" else all(signs)

    def __repr__(self) -> str:
        if self.kind == "symbol":
            return self.name
        left, right = self.operands
        return f"({left})//({right})" if self.kind == "//" else f"{self.kind}({left}, {right})"


class Expr:
    """A sum of products of atoms that is not a constant. Made only by arithmetic on symbols."""

    __slots__ = ("__weakref__", "symbols", "terms")

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.symbols: frozenset[Atom] = frozenset().union(
            *[atom.symbols or (atom,) for monomial, _ in terms for atom in monomial]
        )

    def __add__(self, other: Dim) -> Dim:
        return _add(self, other) if isinstance(other, (int, Expr)) else NotImplemented

    def __mul__(self, other: Dim) -> Dim:
        return _multiply(self, other) if isinstance(other, (int, Expr)) else NotImplemented

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return _subtract(self, other) if isinstance(other, (int, Expr)) else NotImplemented

    def __rsub__(self, other: Dim) -> Dim:
        return _subtract(other, self)

    def __floordiv__(self, other: Dim) -> Dim:
        return _divide(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _divide(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - self // other * other

    def __rmod__(self, other: Dim) -> Dim:
        return other - other // self * self

    def __bool__(self) -> NoReturn:
        raise TypeError(f"{self} is symbolic: ask glassnet.graph.sizes about its current value")

    def __repr__(self) -> str:
        parts = (
            "*".join(map(str, monomial if monomial and factor == 1 else (factor, *monomial)))
            for monomial, factor in self.terms
        )
        return " + ".join(parts).replace("+ -", "- ")


def symbol(name: str) -> Expr:
    """A new non-negative size, different from every other."""
    return _from_atom(Atom("symbol", name=name))


def forget() -> None:
    """Drop memoised results. A trace has symbols of its own, so no later one could use them."""
    for function in _memos:
        function.cache_clear()


def symbols_of(dim: Dim) -> frozenset[Atom]:
    return frozenset() if isinstance(dim, int) else dim.symbols


def as_atom(dim: Dim) -> Atom | None:
    """The atom that `dim` consists of, if it is nothing more."""
    match terms_of(dim):
        case (((atom,), 1),):
            return atom
    return None


def terms_of(dim: Dim) -> Terms:
    if isinstance(dim, int):
        return (((), dim),) if dim else ()
    return dim.terms


@memoised
def never_negative(dim: Dim) -> bool:
    """True if the form of `dim` proves it. False proves nothing."""
    return all(
        factor > 0 and all(atom.nonnegative for atom in monomial)
        for monomial, factor in terms_of(dim)
    )


def product(dims: Iterable[Dim]) -> Dim:
    return functools.reduce(operator.mul, dims, 1)


def total(dims: Iterable[Dim]) -> Dim:
    return _collect(term for dim in dims for term in terms_of(dim))


def floor_div(dividend: Dim, divisor: Dim) -> Dim:
    """`//` for a divisor that may be the constant zero. That gives zero, as a symbolic one does."""
    return 0 if divisor == 0 else dividend // divisor


@memoised
def ceil_div(dividend: Dim, divisor: Dim) -> Dim:
    return floor_div(dividend + divisor - 1, divisor)


@memoised
def maximum(left: Dim, right: Dim) -> Dim:
    if never_negative(left - right):
        return left
    return right if never_negative(right - left) else _atom("max", left, right)


@memoised
def minimum(left: Dim, right: Dim) -> Dim:
    if never_negative(left - right):
        return right
    return left if never_negative(right - left) else _atom("min", left, right)


def linear_in(dim: Dim, variable: Atom) -> tuple[Dim, Dim] | None:
    """`(slope, rest)` such that `dim == slope * variable + rest`, if there are such."""
    rest = _collect(term for term in terms_of(dim) if variable not in term[0])
    slope = exact_quotient(dim - rest, _from_atom(variable))
    if slope is None or variable in symbols_of(slope) | symbols_of(rest):
        return None
    return slope, rest


def substitute(dim: Dim, values: Mapping[Atom, Dim]) -> Dim:
    """`dim` with some of its symbols replaced."""
    if isinstance(dim, int) or values.keys().isdisjoint(dim.symbols):
        return dim

    def replaced(atom: Atom) -> Dim:
        if atom.kind == "symbol":
            return values[atom] if atom in values else _from_atom(atom)
        return _COMBINE[atom.kind](*(substitute(operand, values) for operand in atom.operands))

    return total(factor * product(map(replaced, monomial)) for monomial, factor in dim.terms)


def evaluate(dim: Dim, values: dict[Atom, int]) -> int:
    """The number that `dim` is. `values` has all its symbols, and is given its other atoms."""
    result = 0
    for monomial, factor in terms_of(dim):
        for atom in monomial:
            if atom not in values:
                left, right = (evaluate(operand, values) for operand in atom.operands)
                values[atom] = _NUMERIC[atom.kind](left, right)
            factor *= values[atom]
        result += factor
    return result


def exact_quotient(dividend: Dim, divisor: Dim) -> Dim | None:
    """The polynomial whose product with `divisor` is `dividend`, if there is one."""
    if divisor == 0:
        return None
    leading, leading_factor = terms_of(divisor)[0]
    quotient: Dim = 0
    while dividend != 0:
        monomial, factor = terms_of(dividend)[0]
        left_over = list(monomial)
        for atom in leading:
            if atom not in left_over:
                return None
            left_over.remove(atom)
        if factor % leading_factor:
            return None
        term = _collect([(tuple(left_over), factor // leading_factor)])
        quotient, dividend = quotient + term, dividend - term * divisor
    return quotient


def _collect(terms: Iterable[tuple[Monomial, int]]) -> Dim:
    """The normal form of a sum: like terms merged, in descending graded lexicographic order."""
    factors: dict[Monomial, int] = {}
    for monomial, factor in terms:
        factors[monomial] = factors.get(monomial, 0) + factor
    constant = factors.pop((), 0)
    kept = [term for term in factors.items() if term[1]]
    if not kept:
        return constant
    if len(kept) > 1:
        kept.sort(key=lambda term: (-len(term[0]), *map(_serial, term[0])))
    return _intern((*kept, ((), constant)) if constant else tuple(kept))


def _intern(terms: Terms) -> Expr:
    found = _exprs.get(terms)
    return _exprs.setdefault(terms, Expr(terms)) if found is None else found


def _from_atom(atom: Atom) -> Expr:
    return _intern((((atom,), 1),))


def _atom(kind: AtomKind, left: Dim, right: Dim) -> Expr:
    key = kind, left, right
    return _from_atom(_atoms.get(key) or _atoms.setdefault(key, Atom(kind, (left, right))))


@memoised
def _add(left: Dim, right: Dim) -> Dim:
    return _collect(terms_of(left) + terms_of(right))


@memoised
def _subtract(left: Dim, right: Dim) -> Dim:
    return _collect([*terms_of(left), *[(monomial, -n) for monomial, n in terms_of(right)]])


@memoised
def _multiply(left: Expr, right: Dim) -> Dim:
    if isinstance(right, int):  # the order of the terms stays
        return right and _intern(tuple([(monomial, n * right) for monomial, n in left.terms]))
    return _collect(
        (tuple(sorted(first + second, key=_serial)), a * b)
        for first, a in terms_of(left)
        for second, b in terms_of(right)
    )


@memoised
def _divide(dividend: Dim, divisor: Dim) -> Dim:
    """Floor division. A zero divisor gives zero, as it only arises beside an empty array."""
    if divisor == 0:
        return 0
    if isinstance(divisor, Expr):
        exact = exact_quotient(dividend, divisor)
        return _atom("//", dividend, divisor) if exact is None else exact
    if isinstance(dividend, int):
        return dividend // divisor
    if divisor < 0:
        return _divide(-dividend, -divisor)
    whole = _collect((monomial, factor // divisor) for monomial, factor in dividend.terms)
    rest = _collect((monomial, factor % divisor) for monomial, factor in dividend.terms)
    if isinstance(rest, int):
        return whole
    for monomial, factor in rest.terms:
        # (n // a + r) // d == (n + a r) // (a d): strided layers never nest quotients.
        if factor == 1 and len(monomial) == 1 and monomial[0].kind == "//":
            inner, inner_divisor = monomial[0].operands
            if isinstance(inner_divisor, int):
                others = rest - _from_atom(monomial[0])
                return whole + (inner + inner_divisor * others) // (inner_divisor * divisor)
    common = math.gcd(divisor, *(factor for monomial, factor in rest.terms if monomial))
    if common > 1:
        reduced = _collect((monomial, factor // common) for monomial, factor in rest.terms)
        return whole + reduced // (divisor // common)
    return whole + _atom("//", rest, divisor)


_COMBINE: dict[str, Callable[[Dim, Dim], Dim]] = {"//": _divide, "max": maximum, "min": minimum}
_NUMERIC: dict[str, Callable[[int, int], int]] = {
    "//": lambda dividend, divisor: dividend // divisor if divisor else 0,
    "max": max,
    "min": min,
}

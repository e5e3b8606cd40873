"""Attributes that compute sizes from the shapes of a node's inputs.

Such an attribute is a tuple in a subset of Python, such as `(shape0[0], shape1[2] // 2, 64)`:

    shapeN[A]                     the size of axis A of input N
    1   -2.5                      integers, and float64 numbers
    + - * / // %   == <           with Python's meaning; a comparison gives 0 or 1
    X if CONDITION else Y
    min max floor ceil trunc sqrt float32

Integer arithmetic stays symbolic. So does rounding of what floating point is certain to compute
exactly. All else is done on the current sizes, and a guard keeps the trace to those.
"""

from __future__ import annotations

import ast
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.ir import Value
from glassnet.graph.operators.registry import Role, Rule, Slot

Formulas: TypeAlias = str
Number: TypeAlias = "Dim | float"

LONGEST = 1000
"""The most characters that one formula may have."""

_FLOAT32_INTEGERS = 2**24
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}


def with_shape_sources(*operands: str) -> Rule:
    """The `input_names` of an operator that takes `operands`, and then arrays for their shapes."""

    def slots(count: int) -> list[str | Slot]:
        sources = range(len(operands), count)
        return [*operands, *(Slot(f"shape{index}", Role.OWN_TYPE) for index in sources)]

    return slots


def numbers(formulas: Formulas, shapes: Sequence[Shape]) -> list[Number]:
    """The value of each formula. One that depends on an unknown size is unknown too."""
    evaluator, found = _Evaluator(shapes), []
    for tree in _parse(formulas):
        try:
            found.append(evaluator.value(tree))
        except sizes.Undecided:
            found.append(dims.symbol("?"))
        except (ArithmeticError, ValueError, RecursionError) as error:
            raise MXNetError(f"cannot compute {formulas}: {error}") from None
    return found


def integers(formulas: Formulas, inputs: Sequence[Value], count: int | None = None) -> Shape:
    """The values of formulas that must be integers, and must number `count` if that is given."""
    found = numbers(formulas, [each.shape for each in inputs])
    whole = tuple(each for each in found if not isinstance(each, float))
    if len(whole) != (len(found) if count is None else count) or len(whole) < len(found):
        raise MXNetError(f"{formulas} should be {'all' if count is None else count} integers")
    # Operators take an unknown for a size, so nothing must be concluded about one that may be none.
    is_safe = (sizes.is_known(each) or dims.never_negative(each) for each in whole)
    return tuple(each if safe else dims.symbol("?") for each, safe in zip(whole, is_safe))


@functools.lru_cache(maxsize=4096)
def _parse(formulas: Formulas) -> list[ast.expr]:
    try:
        tree = ast.parse(formulas, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        tree = None
    if not isinstance(tree, ast.Tuple):
        raise MXNetError(f"{formulas[:80]!r} is not a tuple of formulas")
    if any((item.end_col_offset or 0) - item.col_offset > LONGEST for item in tree.elts):
        raise MXNetError(f"a formula has more than {LONGEST} characters")
    return tree.elts


def _current(number: Number) -> float:
    return number if isinstance(number, float) else sizes.concrete(number)


def _at_least(left: Number, right: Number) -> bool:
    if isinstance(left, float) or isinstance(right, float):
        return _current(left) >= _current(right)
    return not dims.never_negative(right - left - 1) and sizes.at_least(left, right)


def _fits_float32(numerator: Dim, denominator: Dim) -> bool:
    return all(
        _at_least(_FLOAT32_INTEGERS, each) and _at_least(each, -_FLOAT32_INTEGERS)
        for each in (numerator, denominator)
    )


def _rounded(how: str, numerator: Dim, denominator: Dim) -> Dim:
    if denominator == 0:
        raise ZeroDivisionError("division by zero")
    if how == "trunc":
        how = "floor" if _at_least(numerator * denominator, 0) else "ceil"
    return numerator // denominator if how == "floor" else -(-numerator // denominator)


class _Evaluator:
    def __init__(self, shapes: Sequence[Shape]) -> None:
        self._shapes = {f"shape{index}": shape for index, shape in enumerate(shapes)}
        self.value = functools.cache(self._value)

    def _value(self, tree: ast.expr) -> Number:
        match tree:
            case ast.Constant(int(number) | float(number)):
                return number
            case ast.Subscript(ast.Name(name), ast.Constant(int(axis))):
                if axis >= len(self._shapes.get(name, ())):
                    raise MXNetError(f"the inputs have no {name}[{axis}]")
                return self._shapes[name][axis]
            case ast.UnaryOp(ast.USub(), operand):
                return -self.value(operand)
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                pair = [self.value(left), self.value(right)]
                if isinstance(op, ast.Div) or any(isinstance(each, float) for each in pair):
                    pair = [float(_current(each)) for each in pair]
                result: Number = _ARITHMETIC[type(op)](*pair)
                return result
            case ast.Compare(left, [ast.Lt()], [right]):
                return int(not _at_least(self.value(left), self.value(right)))
            case ast.Compare(left, [ast.Eq()], [right]):
                first, second = self.value(left), self.value(right)
                return int(_at_least(first, second) and _at_least(second, first))
            case ast.IfExp(condition, then, otherwise):
                return self.value(then if _current(self.value(condition)) else otherwise)
            case ast.Call(ast.Name("min" | "max" as name), [left, right], []):
                first, second = self.value(left), self.value(right)
                if isinstance(first, float) or isinstance(second, float):
                    return first if _at_least(first, second) == (name == "max") else second
                return (dims.maximum if name == "max" else dims.minimum)(first, second)
            case ast.Call(ast.Name("floor" | "ceil" | "trunc" as how), [operand], []):
                return _rounded(how, *self._quotient(operand))
            case ast.Call(ast.Name("sqrt"), [operand], []):
                return math.sqrt(_current(self.value(operand)))
            case ast.Call(ast.Name("float32"), [operand], []):
                with np.errstate(over="raise"):
                    return float(np.float32(_current(self.value(operand))))
        raise MXNetError(f"{ast.unparse(tree)} has no meaning in a formula")

    def _quotient(self, tree: ast.expr) -> tuple[Dim, Dim]:
        """A fraction that rounds like `tree`. One division cannot carry a value past an integer."""
        match tree:
            case ast.Call(ast.Name("float32"), [ast.BinOp(left, ast.Div(), right)], []):
                (a, b), (c, d) = self._fraction(left), self._fraction(right)
                if _fits_float32(a * d, b * c):
                    return a * d, b * c
            case ast.BinOp(left, ast.Div(), right):
                (a, b), (c, d) = self._fraction(left), self._fraction(right)
                if b == d == 1 or _fits_float32(a * d, b * c):
                    return a * d, b * c
        return self._fraction(tree)

    def _fraction(self, tree: ast.expr) -> tuple[Dim, int]:
        """The exact value of `tree`, over a power of two."""
        found: tuple[Dim, int] | None = None
        match tree:
            case ast.Call(ast.Name("float32"), [operand], []):
                found = self._fraction(operand)
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() as op, right):
                (a, b), (c, d) = self._fraction(left), self._fraction(right)
                if isinstance(op, ast.Mult):
                    found = a * c, b * d
                elif not isinstance(op, ast.Div):
                    found = _ARITHMETIC[type(op)](a * d, c * b), b * d
                elif isinstance(c, int) and c > 0 and c.bit_count() == 1:
                    found = a * d, b * c
        if found is not None and _fits_float32(*found):
            return found
        value = self.value(tree)
        return value.as_integer_ratio() if isinstance(value, float) else (value, 1)

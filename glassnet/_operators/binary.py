"""Which operators stand behind Python's, between two tensors or a tensor and a number."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple


class Binary(NamedTuple):
    """The spellings of one operation, by which of its operands are tensors."""

    both: str
    """For NDArrays, which broadcast."""
    symbols: str
    left: str
    right: str
    neither: Callable[[Any, Any], Any]


def _arithmetic(name: str, both: str, numbers: Callable[[Any, Any], Any], right: str) -> Binary:
    return Binary(f"broadcast_{both}", f"_{name}", f"_{name}_scalar", f"_{right}_scalar", numbers)


def _test(name: str, holds: Callable[[Any, Any], Any], mirrored: str) -> Binary:
    return _arithmetic(name, name, lambda a, b: int(bool(holds(a, b))), mirrored)


ADD = _arithmetic("plus", "add", operator.add, "plus")
SUBTRACT = _arithmetic("minus", "sub", operator.sub, "rminus")
MULTIPLY = _arithmetic("mul", "mul", operator.mul, "mul")
DIVIDE = _arithmetic("div", "div", operator.truediv, "rdiv")
MODULO = _arithmetic("mod", "mod", operator.mod, "rmod")
POWER = _arithmetic("power", "power", operator.pow, "rpower")
MAXIMUM = _arithmetic("maximum", "maximum", max, "maximum")
MINIMUM = _arithmetic("minimum", "minimum", min, "minimum")
HYPOT = _arithmetic("hypot", "hypot", math.hypot, "hypot")

EQUAL = _test("equal", operator.eq, "equal")
NOT_EQUAL = _test("not_equal", operator.ne, "not_equal")
GREATER = _test("greater", operator.gt, "lesser")
GREATER_EQUAL = _test("greater_equal", operator.ge, "lesser_equal")
LESSER = _test("lesser", operator.lt, "greater")
LESSER_EQUAL = _test("lesser_equal", operator.le, "greater_equal")
LOGICAL_AND = _test("logical_and", lambda a, b: a and b, "logical_and")
LOGICAL_OR = _test("logical_or", lambda a, b: a or b, "logical_or")
LOGICAL_XOR = _test("logical_xor", lambda a, b: bool(a) != bool(b), "logical_xor")

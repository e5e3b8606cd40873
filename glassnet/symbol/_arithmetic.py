"""Which operators stand behind Python's, and the automatic names that MXNet gives their nodes."""

from __future__ import annotations

from typing import NamedTuple


class Binary(NamedTuple):
    """The spellings of one operation for each place that a number can take in it."""

    symbols: str
    number_right: str
    number_left: str


def _arithmetic(word: str, commutes: bool) -> Binary:
    return Binary(f"_{word}", f"_{word}_scalar", f"_{'' if commutes else 'r'}{word}_scalar")


def _comparison(word: str, mirrored: str) -> Binary:
    return Binary(f"_{word}", f"_{word}_scalar", f"_{mirrored}_scalar")


ADD, MULTIPLY = _arithmetic("plus", True), _arithmetic("mul", True)
SUBTRACT, DIVIDE = _arithmetic("minus", False), _arithmetic("div", False)
MODULO, POWER = _arithmetic("mod", False), _arithmetic("power", False)
MAXIMUM, MINIMUM = _arithmetic("maximum", True), _arithmetic("minimum", True)
HYPOT = _arithmetic("hypot", True)
EQUAL, NOT_EQUAL = _comparison("equal", "equal"), _comparison("not_equal", "not_equal")
GREATER, LESSER = _comparison("greater", "lesser"), _comparison("lesser", "greater")
GREATER_EQUAL = _comparison("greater_equal", "lesser_equal")
LESSER_EQUAL = _comparison("lesser_equal", "greater_equal")


def name_hint(spelling: str) -> str:
    """`x + 1` is called `_plusscalar0`, but `x > 1` is `_greater_scalar0`."""
    is_comparison = any(word in spelling for word in ("equal", "greater", "lesser"))
    return spelling if is_comparison else spelling.replace("_scalar", "scalar")

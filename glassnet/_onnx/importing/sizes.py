"""Numbers that follow from the shapes of tensors, and the formulas in which nodes store them.

`glassnet.graph.operators.general.formulas` defines that language, and evaluates it for this module.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from glassnet._support.errors import MXNetError
from glassnet.graph import sizes
from glassnet.graph.operators.general import formulas

if TYPE_CHECKING:
    from .tensors import Tensor

_LONGEST_AXIS = len("shape100[10]")


class NoFormula(MXNetError):
    """The number is too involved for a formula, so only a run can compute it."""


@dataclass(frozen=True)
class Axis:
    """The size of one axis of a tensor."""

    tensor: Tensor
    index: int


@dataclass(frozen=True)
class Formula:
    template: str
    operands: tuple[Element, ...]
    length: int


Element: TypeAlias = int | float | Axis | Formula


def is_number(element: Element) -> bool:
    return not isinstance(element, (Axis, Formula))


def _length(element: Element) -> int:
    if isinstance(element, Formula):
        return element.length
    return _LONGEST_AXIS if isinstance(element, Axis) else len(repr(element))


def formula(template: str, *operands: Element) -> Element:
    """`template` with a `{}` for each operand, computed at once if those are all numbers."""
    length = len(template.format(*(" " * _length(each) for each in operands)))
    is_finite = all(math.isfinite(each) for each in operands if isinstance(each, float))
    if length > formulas.LONGEST or not is_finite:
        raise NoFormula("the arithmetic on sizes is too involved")
    made = Formula(template, operands, length)
    value = declared(made) if all(map(is_number, operands)) else None
    return made if value is None else value


def spelled(elements: Iterable[Element], inputs: list[Tensor]) -> str:
    """The attribute for `elements`. The tensors that it refers to are added to `inputs`."""

    def text(element: Element) -> str:
        if isinstance(element, Formula):
            return element.template.format(*map(text, element.operands))
        if not isinstance(element, Axis):
            return repr(int(element) if isinstance(element, bool) else element)
        if element.tensor not in inputs:
            inputs.append(element.tensor)
        return f"shape{inputs.index(element.tensor)}[{element.index}]"

    items = list(map(text, elements))
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def declared(element: Element) -> int | float | None:
    """The value at the sizes that the model declares, if those settle it."""
    inputs: list[Tensor] = []
    text = spelled([element], inputs)
    with sizes.Assumptions().active():
        (value,) = formulas.numbers(text, [each.type().shape for each in inputs])
    return value if isinstance(value, (int, float)) else None


def product(factors: Sequence[Element]) -> Element:
    return formula(f"({' * '.join(['{}'] * len(factors))})", *factors) if factors else 1


class Sizes(list[Element]):
    """An attribute that holds formulas."""

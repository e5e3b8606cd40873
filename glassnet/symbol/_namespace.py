"""Fills the modules of `mx.sym` with operator functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from glassnet._operators import functions
from glassnet.graph.operators.registry import Operator
from glassnet.symbol.symbol import _function


def make(
    members: dict[str, Any], namespace: str
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of the module whose globals are `members`."""

    def function(spelling: str, operator: Operator) -> functions.Function:
        return _function(spelling, operator, hint=spelling.removeprefix(f"_{namespace}_"))

    return functions.lazy_namespace(members, namespace, function, ("name", "attr"))

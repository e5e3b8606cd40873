"""What operators there are, and what they take."""

from __future__ import annotations

import inspect
import typing
from typing import Literal, NamedTuple

from glassnet._support.errors import ArgumentError, did_you_mean
from glassnet.graph.operators import registry
from glassnet.graph.operators.attributes import expected_form, format_attribute

__all__ = ["OperatorArguments", "get_all_registered_operators", "get_operator_arguments"]


class OperatorArguments(NamedTuple):
    """How many inputs and attributes an operator has, their names, and their types in words."""

    narg: int
    names: list[str]
    types: list[str]


def get_all_registered_operators() -> list[str]:
    """Every name of every built-in operator."""
    return sorted(registry.names())


def get_operator_arguments(op_name: str) -> OperatorArguments:
    if (operator := registry.find(op_name)) is None:
        hint = did_you_mean(op_name, registry.names())
        raise ArgumentError(f"there is no operator {op_name!r}{hint}")
    inputs, is_variadic, attributes, _ = operator.signature
    types = {slot.name: "NDArray-or-Symbol" + "[]" * is_variadic for slot in inputs}
    types |= {name: _in_words(attribute) for name, attribute in attributes.items()}
    return OperatorArguments(len(types), list(types), list(types.values()))


def _in_words(attribute: registry.Attribute) -> str:
    kind = expected_form(attribute.annotation)
    if typing.get_origin(attribute.annotation) is Literal:
        kind = "{" + ", ".join(map(repr, sorted(typing.get_args(attribute.annotation)))) + "}"
    if attribute.default is inspect.Parameter.empty:
        return f"{kind}, required"
    return f"{kind}, optional, default={format_attribute(attribute.default)}"

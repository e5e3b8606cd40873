"""Makes the nodes of an operator graph from a call's arguments, with MXNet's names and defaults."""

from __future__ import annotations

import inspect
import os
from collections.abc import Mapping, Sequence
from typing import Any

from glassnet._formats.symbol_json import stored_key
from glassnet._operators import casting
from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.attribute import AttrScope
from glassnet.graph.network import editing
from glassnet.graph.network.nodes import VARIABLE, Entry, Network, Node
from glassnet.graph.operators.attributes import format_attribute, parser_for
from glassnet.graph.operators.registry import Operator
from glassnet.name import NameManager

# An operator with any number of inputs has one of these attributes, or else `num_args`.
_OTHER_COUNTS = frozenset({"num_arrays", "num_outputs", "num_tensors", "num_weights", "op_type"})
_parse_count = parser_for(int)


def callers_line() -> str:
    """`file:line` of the innermost call from outside glassnet."""
    frame = inspect.currentframe()
    while frame and str(frame.f_globals.get("__name__")).startswith("glassnet."):
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else ""


def is_annotation(key: str) -> bool:
    """Whether `key` is an attribute that any node may have, as opposed to an operator's own."""
    key = stored_key(key)
    return key.startswith("__") and key.endswith("__")


def variable(name: str, attr: Mapping[str, Any]) -> Entry:
    return Entry(Node(VARIABLE, name, _scoped(attr), source=callers_line()))


def apply(
    operator: Operator,
    hint: str,
    listed: Sequence[Entry],
    named: Mapping[str, Entry],
    keywords: Mapping[str, Any],
) -> list[Entry]:
    """The outputs of a new node, whose automatic name starts with `hint`.

    Its inputs are the `listed` ones, then the `named` ones; those not given become variables.
    `keywords` holds its attributes, and perhaps `name` and `attr`.
    """
    given = dict(keywords)
    name, attr = given.pop("name", None), given.pop("attr", None) or {}
    if given.pop("out", None) is not None:
        raise ArgumentError(f"{operator.name}: a symbol cannot be computed into `out`")
    if not isinstance(name, str | None):
        raise ArgumentError(f"{operator.name}: name must be text, not {type(name).__name__}")
    name = NameManager.current.get(name, hint)
    node = Node(operator.name, name, _scoped(attr), source=callers_line())
    try:
        operator.check_keywords([key for key in given if not is_annotation(key)])
        for key, value in given.items():
            if value is not None or _tells_none_from_default(operator, key):
                node.attrs[stored_key(key)] = format_attribute(value)
        node.inputs = _inputs(node, operator, listed, named)
    except MXNetError as error:
        raise MXNetError(f"{node}: {error}") from None
    editing.suggest_initializers(node)
    if casting.active:
        node.inputs = casting.active.inputs(node)
    return node.outputs


def enclose(
    op: str, inputs: Sequence[Entry], subgraphs: Sequence[Network], **attributes: Any
) -> list[Entry]:
    """The outputs of a new node with subgraphs."""
    attrs = _scoped({**attributes, "num_args": len(inputs) + len(subgraphs)})
    name = NameManager.current.get(None, op)
    return Node(op, name, attrs, tuple(inputs), callers_line(), tuple(subgraphs)).outputs


def _scoped(attr: Mapping[str, Any]) -> dict[str, str]:
    attributes = AttrScope.current.get(attr)
    return {stored_key(key): format_attribute(value) for key, value in attributes.items()}


def _tells_none_from_default(operator: Operator, key: str) -> bool:
    """Whether None is a value of this attribute, as in `topk(axis=None)`, and not its absence."""
    attribute = operator.signature.attributes.get(key)
    if attribute is None and operator.definer is not None:
        return not is_annotation(key)  # it is for the user's own code to read
    if attribute is None or attribute.default is None:
        return False
    try:
        return attribute.parse("None") is None
    except MXNetError:
        return False


def _inputs(
    node: Node, operator: Operator, listed: Sequence[Entry], named: Mapping[str, Entry]
) -> tuple[Entry, ...]:
    count = len(listed) + len(named)
    if operator.signature.variadic and not node.attrs.keys() & _OTHER_COUNTS:
        count = _parse_count(node.attrs.setdefault("num_args", str(count)))
    slots = [slot.name for slot in operator.instantiate(node.attrs, count).inputs]
    if len(listed) > len(slots):
        raise MXNetError(f"it takes {len(slots)} inputs, but {len(listed)} are given")
    rest = slots[len(listed) :]
    if unused := ", ".join(slot for slot in named if slot not in rest):
        wanted = ", ".join(rest) or "no more"
        raise MXNetError(f"with these arguments it has no use for {unused}; it takes {wanted}")
    return (*listed, *(named.get(slot) or editing.automatic_input(node, slot) for slot in rest))

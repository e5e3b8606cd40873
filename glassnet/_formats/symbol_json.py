"""Symbol files: JSON of every age in, MXNet 1.9.1's JSON out."""

from __future__ import annotations

import itertools
import json
from collections.abc import Sequence
from typing import Any, TypeVar

from glassnet._formats import numpy_nodes
from glassnet._support.collection import without_collections
from glassnet._support.errors import MXNetError
from glassnet._support.text import decode
from glassnet.graph.limits import DEEPEST_NESTING, MOST_PORTS, require_nodes
from glassnet.graph.network import editing
from glassnet.graph.network.nodes import Entry, Network, Node
from glassnet.graph.operators import registry

T = TypeVar("T")

RESERVED_KEYS = ("ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage")
"""Attributes that users write plainly, and that nodes keep between double underscores."""

# Versions of MXNet, as files write them.
_WRITTEN = 10901
_UNSTATED = 800
_LISTS_ALL_INPUTS = 900
_LISTS_INITIALIZERS = 904
_HAS_NEGATIVE_AXES = 905

_KINDS: dict[type, str] = {dict: "an object", list: "a list", str: "text"}


def stored_key(key: str) -> str:
    """The key under which a node keeps the attribute that users call `key`."""
    return f"__{key}__" if key in RESERVED_KEYS else key


@without_collections()
def loads(content: str | bytes, origin: str, source: str | None = None) -> list[Entry]:
    """The outputs of the graph in `content`.

    `origin` names the file in errors. The nodes remember `source`, which defaults to it.
    """
    try:
        document = _parse(content)
        source = origin if source is None else source
        version = _read_version(document)
        is_numpy = document.get("attrs", {}).get("is_np_shape") == ["int", 1]
        return _read_graph(document, source, version, is_numpy, depth=0)
    except MXNetError as error:
        raise MXNetError(f"{origin}: {error}") from None


@without_collections()
def dumps(heads: Sequence[Entry], numpy_shapes: bool = False) -> str:
    """The JSON of the graph behind `heads`, with a line for each node."""
    document = {**_document(Network(heads)), "attrs": {"mxnet_version": ["int", _WRITTEN]}}
    if numpy_shapes:
        numpy_nodes.declare_numpy_shapes(document)
    encode = json.JSONEncoder(ensure_ascii=False).encode  # MXNet cannot read \u escapes
    nodes = ",\n".join(f"    {encode(record)}" for record in document.pop("nodes"))
    fields = ",\n".join(f'  "{key}": {encode(value)}' for key, value in document.items())
    return f'{{\n  "nodes": [\n{nodes}\n  ],\n{fields}\n}}\n'


def _document(network: Network) -> dict[str, Any]:
    counts = editing.output_counts(network)
    positions = {node: position for position, node in enumerate(counts)}

    def references(entries: Sequence[Entry]) -> list[list[int]]:
        return [
            [positions[network.variables[node.name] if node.is_variable else node], output, 0]
            for node, output in entries
        ]

    def record(node: Node) -> dict[str, Any]:
        fields: dict[str, Any] = {"op": node.op, "name": node.name}
        if node.attrs:
            fields["attrs"] = dict(sorted(node.attrs.items()))
        fields["inputs"] = references(node.inputs)
        if node.subgraphs:
            fields["subgraphs"] = list(map(_document, node.subgraphs))
        return fields

    return {
        "nodes": list(map(record, counts)),
        "arg_nodes": [positions[variable] for variable in network.variables.values()],
        "node_row_ptr": [0, *itertools.accumulate(counts.values())],
        "heads": references(network.heads),
    }


def _parse(content: str | bytes) -> Any:
    """The first JSON value in `content`. MXNet, too, ignores whatever follows it."""
    text = (content if isinstance(content, str) else decode(content)).removeprefix("\ufeff")
    start = len(text) - len(text.lstrip())
    if not text.startswith("{", start):
        found = f"starts with {text[start : start + 30]!r}" if text[start:] else "is empty"
        raise MXNetError(f"this is not a symbol's JSON: it {found}")
    require_nodes(text.count('"op":'))  # parsing so many would take minutes
    try:
        return json.JSONDecoder(strict=False).raw_decode(text, start)[0]
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        if error.msg.startswith("Unterminated") or not text[error.pos :].strip("\0 \t\r\n"):
            raise MXNetError(f"the JSON is cut short at {place}") from None
        raise MXNetError(f"the JSON is damaged at {place}: {error.msg.lower()}") from None
    except RecursionError:
        raise MXNetError("the JSON is nested too deeply to be a symbol") from None
    except ValueError:
        raise MXNetError("the JSON has a number with too many digits") from None


def _read_graph(
    document: dict[str, Any], source: str, version: int, is_numpy: bool, depth: int
) -> list[Entry]:
    def read_subgraph(nested: object) -> Network:
        if depth == DEEPEST_NESTING:
            raise MXNetError(f"subgraphs are nested more than {DEEPEST_NESTING} deep")
        inner = _expect(nested, dict, "a subgraph")
        return editing.as_subgraph(_read_graph(inner, source, version, is_numpy, depth + 1))

    nodes: list[Node] = []
    for position, record in enumerate(_field(document, "nodes", list)):
        try:
            nodes.append(_read_node(_expect(record, dict, "it"), nodes, source))
            subgraphs = _expect(record.get("subgraphs", []), list, "subgraphs")
            nodes[-1].subgraphs = tuple(map(read_subgraph, subgraphs))
        except MXNetError as error:
            name = record.get("name") if isinstance(record, dict) else None
            called = f" ({_excerpt(name)})" if isinstance(name, str) else ""
            raise MXNetError(f"node {position}{called}: {error}") from None
        numpy_nodes.translate(nodes[-1], is_numpy)
        _upgrade(nodes[-1], version)
    heads = _read_entries(_field(document, "heads", list), nodes, "head")
    if not heads:
        raise MXNetError("the graph has no outputs: heads is empty")
    return heads


def _read_version(document: dict[str, Any]) -> int:
    attrs = _expect(document.get("attrs", {}), dict, "attrs")
    match attrs.get("mxnet_version", ["int", _UNSTATED]):
        case [_, int(version)]:
            return version
        case other:
            raise MXNetError(f'mxnet_version should be ["int", number], but is {_excerpt(other)}')


def _read_node(record: dict[str, Any], earlier: Sequence[Node], source: str) -> Node:
    attrs = {
        stored_key(key): _expect(value, str, f"the attribute {key}")
        for section in ("param", "attrs", "attr")
        for key, value in _expect(record.get(section, {}), dict, section).items()
    }
    inputs = tuple(_read_entries(_field(record, "inputs", list), earlier, "input"))
    op, name = _field(record, "op", str), _field(record, "name", str)
    node = Node(op, name, attrs, inputs, source)
    if node.is_variable and inputs:
        raise MXNetError("a variable cannot have inputs")
    return node


def _read_entries(references: list[Any], nodes: Sequence[Node], kind: str) -> list[Entry]:
    entries = []
    for index, reference in enumerate(references):
        numbers = reference if isinstance(reference, list) else []
        if len(numbers) not in (2, 3) or not all(type(n) is int and n >= 0 for n in numbers):
            found = _excerpt(reference)
            raise MXNetError(f"{kind} {index} should be [node, output, version], but is {found}")
        position, output = numbers[:2]
        if position >= len(nodes):
            raise MXNetError(
                f"{kind} {index} refers to node {position}, but only {len(nodes)} come before it"
            )
        node = nodes[position]
        if output and output >= (count := _most_outputs(node)):
            raise MXNetError(
                f"{kind} {index} refers to output {output} of {node.name}, which has {count}"
            )
        entries.append(Entry(node, output))
    return entries


def _most_outputs(node: Node) -> int:
    if editing.is_understood(node):
        return len(node.instance.outputs)
    return 1 if node.is_variable else MOST_PORTS  # no more, as every one of them may be listed


def _upgrade(node: Node, version: int) -> None:
    """Give a node that has just been read the form that it has in today's files."""
    operator = None if node.is_variable else registry.find(node.op)
    if operator is None:
        return
    if version < _HAS_NEGATIVE_AXES and node.op in ("argmin", "argmax"):
        node.attrs = {k: v for k, v in node.attrs.items() if (k, v) != ("axis", "-1")}
    try:
        slots = [slot.name for slot in operator.instantiate(node.attrs, len(node.inputs)).inputs]
    except MXNetError:
        return  # the graph above this node is still of use, and running this one raises
    # `weight_lr_mult` on an operator once meant `lr_mult` on its weight.
    for key in [key for key in node.attrs if key.endswith(RESERVED_KEYS)]:
        for slot, (source, _) in zip(slots, node.inputs):
            if source.is_variable and (own := key.removeprefix(f"{slot}_")) in RESERVED_KEYS:
                source.attrs[stored_key(own)] = node.attrs.pop(key)
    if version < _LISTS_ALL_INPUTS:
        node.inputs += tuple(editing.automatic_input(node, s) for s in slots[len(node.inputs) :])
    if version < _LISTS_INITIALIZERS and editing.is_understood(node):
        editing.suggest_initializers(node)


def _field(record: dict[str, Any], key: str, kind: type[T]) -> T:
    if key not in record:
        raise MXNetError(f'"{key}" is missing')
    return _expect(record[key], kind, key)


def _expect(value: object, kind: type[T], what: str) -> T:
    if not isinstance(value, kind):
        raise MXNetError(f"{what} should be {_KINDS[kind]}, but is {_excerpt(value)}")
    return value


def _excerpt(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 60 else f"{text[:57]}..."

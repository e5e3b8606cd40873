"""What the nodes of an imported network remember of the file: its layers, tensors and modules.

One node of an ONNX file, a *layer*, may become several. The facts stand in attributes, so they
survive in the cache and in a converted checkpoint. Any other node is a layer of its own.
"""

from __future__ import annotations

import collections
import contextlib
import json
import re
from collections.abc import Iterable, Mapping

from glassnet._support.errors import ArgumentError, MXNetError, did_you_mean
from glassnet.graph.network import editing
from glassnet.graph.network.nodes import Entry, Network, Node

LAYER, KIND, MODULE = "__layer__", "__kind__", "__module__"
TENSORS = "__tensors__"
"""A JSON object from the names of tensors to the outputs that they are."""
QUANTIZED = "__quantized__"
"""A JSON object from outputs to the `Steps` that they count."""
FOLDED = "__folded__"
ATTRIBUTES = frozenset({LAYER, KIND, MODULE, TENSORS, QUANTIZED, FOLDED})

_SCOPED = re.compile(r"/(.+)/[^/]+")
"""How PyTorch's older exporter names a node: `/encoder/layer.0/dense/MatMul`."""


def layer(node: Node) -> str:
    return node.attrs.get(LAYER, node.name)


def kind(node: Node) -> str:
    """The operator of its layer."""
    return node.attrs.get(KIND, node.op)


def module(node: Node) -> str:
    """The dotted path of the module that it was exported from, or nothing."""
    if MODULE in node.attrs:
        return node.attrs[MODULE]
    scoped = _SCOPED.fullmatch(layer(node))
    return scoped[1].replace("/", ".") if scoped else ""


def tensors(entry: Entry) -> list[str]:
    """Its names in the file. Those after the first come from operators that change nothing."""
    return [name for name, output in table(entry.node, TENSORS).items() if output == entry.output]


def is_inside_a_layer(entry: Entry) -> bool:
    """Whether only the import knows of this tensor."""
    return LAYER in entry.node.attrs and not tensors(entry)


def is_folded(node: Node) -> bool:
    """Whether the import knew its value, so that some of its readers may no longer read it."""
    return FOLDED in node.attrs


def table(node: Node, attribute: str) -> dict[str, object]:
    if attribute not in node.attrs:
        return {}
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(node.attrs[attribute]), dict):
            return found
    raise MXNetError(f"{node}: its attribute {attribute} is damaged")


def add_to_table(node: Node, attribute: str, key: str, value: object) -> None:
    node.attrs[attribute] = json.dumps(table(node, attribute) | {key: value}, ensure_ascii=False)


def entries_by_name(network: Network) -> dict[str, Entry]:
    """Under all their names. `fc_output` goes before the node `fc`, and that before a tensor.

    Where nodes share a name, `#1`, `#2` and so on are added to it.
    """
    counts = editing.output_counts(network)
    entries = [Entry(node, output) for node, count in counts.items() for output in range(count)]
    return {
        **{name: entry for entry in entries for name in tensors(entry)},
        **_numbered((node.name, Entry(node)) for node, count in counts.items() if count == 1),
        **_numbered((editing.entry_name(entry), entry) for entry in entries),
    }


def _numbered(named: Iterable[tuple[str, Entry]]) -> dict[str, Entry]:
    groups = collections.defaultdict(list)
    for name, entry in named:
        groups[name].append(entry)
    return {
        f"{name}#{number}" if group[1:] else name: entry
        for name, group in groups.items()
        for number, entry in enumerate(group, 1)
    }


def find(entries: Mapping[str, Entry], name: str, role: str = "tensor") -> Entry:
    if name in entries:
        return entries[name]
    if f"{name}#1" in entries:
        raise ArgumentError(f"several tensors are called {name!r}; the first is '{name}#1'")
    is_imported = any(LAYER in entry.node.attrs for entry in entries.values())
    remark = "; constants and arithmetic on shapes may have been folded away" * is_imported
    raise ArgumentError(f"the model has no {role} {name!r}{did_you_mean(name, entries) or remark}")

"""`model(x, replace=...)`: other values in the place of some tensors', within one pass."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from glassnet._support.errors import ArgumentError
from glassnet.graph.dtypes import Tensor, exactly, is_numeric
from glassnet.graph.network import editing, provenance
from glassnet.graph.network.nodes import Entry, Identity, Network, Node
from glassnet.graph.operators.control import replacing


def with_replacements(whole: Network, heads: Sequence[Entry], names: Sequence[str]) -> list[Entry]:
    """A copy of the part of `whole` behind `heads`, in which the named tensors can be replaced."""
    entries, keys = provenance.entries_by_name(whole), dict[Identity, str]()
    for name in names:
        if (other := keys.setdefault(_replaceable(entries, name).identity, name)) != name:
            raise ArgumentError(f"replace names one tensor twice, as {other!r} and as {name!r}")
    counts = editing.output_counts(whole)

    @functools.cache
    def replaced(key: str, source: Entry) -> Entry:
        name = f"{source.node.name}/replaced"
        return Entry(Node("_debug_replace", name, {"key": key}, (source,), source.node.source))

    def outputs(node: Node, inputs: Sequence[Entry]) -> list[Entry]:
        copy = variables[node.name] if node.is_variable else editing.copied(node, tuple(inputs))
        found = (keys.get(Entry(node, index).identity) for index in range(counts.get(node, 1)))
        return [
            Entry(copy, index) if key is None else replaced(key, Entry(copy, index))
            for index, key in enumerate(found)
        ]

    variables = whole.variables
    return editing.rebuild(heads, outputs)


def _replaceable(entries: Mapping[str, Entry], name: str) -> Entry:
    """Where the import has merged or folded a tensor, a change would reach the wrong readers."""
    entry = provenance.find(entries, name)
    if entry.node.op == "_copy" and name in provenance.tensors(entry.node.inputs[0]):
        entry = entry.node.inputs[0]  # an output of the file, which other nodes may read too
    if provenance.is_folded(entry.node):
        raise ArgumentError(f"{name!r} cannot be replaced: it follows from constants and shapes")
    known = provenance.tensors(entry)
    original = entry.node.name if entry.node.is_variable else next(iter(known), name)
    if name in known and name != original:
        raise ArgumentError(f"{name!r} is only another name for {original!r}; replace that")
    return entry


@contextlib.contextmanager
def using(replacements: Mapping[str, Any]) -> Iterator[None]:
    """Around a run of a network from `with_replacements`."""
    functions = {name: functools.partial(_values, name, x) for name, x in replacements.items()}
    token = replacing.current.set(functions)
    try:
        yield
    finally:
        replacing.current.reset(token)


def _values(name: str, replacement: Any, old: Tensor) -> Tensor:
    given = replacement(old.copy()) if callable(replacement) else replacement
    new = np.asarray(given)
    if not is_numeric(new.dtype):
        raise ArgumentError(f"{name} must be replaced by numbers, not by {type(given).__name__}")
    try:
        spread = np.broadcast_to(new, old.shape)
    except ValueError:
        problem = f"has the shape {old.shape}, but its replacement {new.shape}"
        raise ArgumentError(f"{name} {problem}") from None
    return spread if new.dtype == old.dtype else exactly(name, spread, old.dtype)

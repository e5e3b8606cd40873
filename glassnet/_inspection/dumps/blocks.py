"""Finds the modules of a network: those that its export declares, or else that its names imply."""

from __future__ import annotations

import collections
import re
from collections.abc import Sequence
from typing import TypeAlias

from glassnet._inspection.dumps.description import Item
from glassnet.graph.network import provenance

Path: TypeAlias = tuple[str, ...]

_END_OF_WORD = re.compile(r"(?<=[^_/.:-])(?:[_/.:-]|$)")
_AUTOMATIC = re.compile(r"(_\w+?|[a-z_]+)\d+")
_EXPORTED = re.compile(r"node_|[A-Z][A-Za-z]*_\d+(/|$)")
_MOST_NEIGHBOURS = 4
"""A node with more inputs gathers the results of blocks, and belongs to none of them."""


def find_blocks(items: Sequence[Item], least: int = 2) -> list[list[Path]]:
    """For each item the blocks around it, the outermost first. A path ends in its block's name.

    A block has at least `least` members, and not all.
    """
    import networkx

    sources = [[source for source, _ in i.inputs if not items[source].is_stored] for i in items]
    paths, members = _paths(items, sources), collections.defaultdict[Path, list[int]](list)
    for position, path in enumerate(paths):
        for length in range(1, len(path) + 1):
            members[path[:length]].append(position)

    operations = sum(item.role == "operation" for item in items)
    # Of nested prefixes with the same members, the longest says the most.
    longest = {tuple(own): path for path, own in members.items() if least <= len(own) < operations}
    declared = {(*_scopes(item), *_modules(item)) for item in items}
    declared = {path[:length] for path in declared for length in range(1, len(path) + 1)}

    def is_connected(own: Sequence[int]) -> bool:
        graph = networkx.Graph((source, each) for each in own for source in (each, *sources[each]))
        return bool(networkx.is_connected(graph))

    blocks = {
        path for own, path in longest.items() if path in declared or (own[1:] and is_connected(own))
    }
    return [[path[:n] for n in range(1, len(path) + 1) if path[:n] in blocks] for path in paths]


def _scopes(item: Item) -> Path:
    return (item.plan, *item.inside) if item.plan else item.inside


def _modules(item: Item) -> list[str]:
    """Those that an export declares, the outermost first."""
    words = item.module.split(".") if item.module else []
    return [".".join(words[:length]) for length in range(1, len(words) + 1)]


def _paths(items: Sequence[Item], sources: Sequence[Sequence[int]]) -> list[Path]:
    """An item that has no path of its own stays with its latest input.

    Among declared modules, one that only prepares a weight stays with its reader.
    """
    has_modules = any(item.module for item in items)
    paths: list[Path] = []
    preparing: set[int] = set()
    for position, item in enumerate(items):
        others = [source for source in sources[position] if source not in preparing]
        if (path := _own_path(item, has_modules)) is None:
            latest = max(others, key=lambda source: (bool(sources[source]), source), default=None)
            is_beside = latest is not None and _scopes(items[latest]) == _scopes(item)
            is_beside &= len(others) <= _MOST_NEIGHBOURS
            path = paths[latest or 0] if is_beside else _scopes(item)
            preparing.update([position] * (has_modules and not others))
        paths.append(path)
    for position in reversed(range(len(items))):
        for source in preparing.intersection(sources[position]):
            if _scopes(items[source]) == _scopes(items[position]):
                paths[source] = paths[position]
    return paths


def _own_path(item: Item, has_modules: bool) -> Path | None:
    """Its scopes, and then its modules or else its name's prefixes."""
    if item.is_stored or (item.role != "operation" and not item.inside):
        return ()
    if item.module or item.role != "operation":
        return (*_scopes(item), *_modules(item))
    name = item.origins[0].name if item.origins else ""
    if name.startswith("/") and provenance.layer(item.origins[0]).count("/") == 1:
        return _scopes(item)  # an export's name for a node of the outermost module
    if has_modules or _tells_nothing(name, item.op):
        return None
    prefixes = [name[: end.start()] for end in _END_OF_WORD.finditer(name)]
    return (*_scopes(item), *(prefix for prefix in prefixes if prefix != item.name))


def _tells_nothing(name: str, op: str) -> bool:
    """As do MXNet's `relu3` and `_plus3`, and an export's `Relu_3` and `node_relu_3`."""
    automatic = _AUTOMATIC.fullmatch(name)
    is_own = automatic and automatic[1] in (op.lower(), *re.findall(r"^_\D+", name))
    return not name or bool(is_own or _EXPORTED.match(name))

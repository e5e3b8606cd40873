"""Finds the blocks that a viewer can collapse: connected nodes whose names share a prefix."""

from __future__ import annotations

import collections
import re
from collections.abc import Sequence
from typing import TypeAlias

from glassnet._inspection.dumps.description import Item

Path: TypeAlias = tuple[str, ...]

_END_OF_WORD = re.compile(r"(?<=[^_/.:-])(?:[_/.:-]|$)")
_AUTOMATIC = re.compile(r"(_\w+?|[a-z_]+)\d+")
_MOST_NEIGHBOURS = 4
"""A node with more inputs gathers the results of blocks, and belongs to none of them."""


def find_blocks(items: Sequence[Item]) -> list[list[Path]]:
    """For each item the blocks around it, the outermost first. A path ends in its block's name."""
    import networkx

    paths: list[Path] = []
    members: dict[Path, list[int]] = collections.defaultdict(list)
    sources = [[source for source, _ in i.inputs if not items[source].is_stored] for i in items]
    for position, item in enumerate(items):
        latest = max(sources[position], key=lambda s: (bool(sources[s]), s), default=None)
        is_beside = latest is not None and items[latest].inside == item.inside
        is_beside &= len(sources[position]) <= _MOST_NEIGHBOURS
        paths.append(path := _path(item, paths[latest or 0] if is_beside else item.inside))
        for length in range(1, len(path) + 1):
            members[path[:length]].append(position)

    operations = sum(item.role == "operation" for item in items)
    # Of nested prefixes with the same members, the longest says the most.
    longest = {tuple(own): path for path, own in members.items() if 1 < len(own) < operations}

    def is_connected(own: Sequence[int]) -> bool:
        graph = networkx.Graph((source, each) for each in own for source in (each, *sources[each]))
        return bool(networkx.is_connected(graph))

    blocks = {path for own, path in longest.items() if is_connected(own)}
    return [[path[:n] for n in range(1, len(path) + 1) if path[:n] in blocks] for path in paths]


def _path(item: Item, before: Path) -> Path:
    """The item's scopes and its name's prefixes. `before` is its latest input's path."""
    if item.role != "operation" and not item.inside:
        return ()
    name = item.origins[0] if item.origins else ""
    automatic = _AUTOMATIC.fullmatch(name)
    if not name or (automatic and automatic[1] in (item.op.lower(), *re.findall(r"^_\D+", name))):
        return before  # a name such as `_plus3` tells nothing
    prefixes = [name[: end.start()] for end in _END_OF_WORD.finditer(name)]
    return (*item.inside, *(prefix for prefix in prefixes if prefix != item.name))

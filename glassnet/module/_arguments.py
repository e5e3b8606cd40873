"""The forms in which programs give a module its names, shapes and contexts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from glassnet._support.errors import ArgumentError
from glassnet.context import Context, _parse_all
from glassnet.graph.network import queries
from glassnet.io import DataDesc


def name_list(names: Iterable[str] | None) -> list[str]:
    """One name or several, as a list."""
    return [names] if isinstance(names, str) else list(names or ())


def workload(shares: Sequence[float] | None, contexts: Sequence[Context]) -> list[float]:
    """Each context's share of a batch, which by default is equal."""
    if shares is not None and (len(shares) != len(contexts) or min(shares) <= 0):
        raise ArgumentError(f"work_load_list needs a positive share for each of {list(contexts)}")
    return list(shares or [1] * len(contexts))


def placements(group2ctxs: Any) -> list[Context]:
    """Every context in a dict from groups to contexts, or in a list of such dicts."""
    mappings = [group2ctxs] if isinstance(group2ctxs, Mapping) else group2ctxs or ()
    return [each for mapping in mappings for spec in mapping.values() for each in _parse_all(spec)]


def descriptions(shapes: Any) -> list[DataDesc]:
    """A dict of shapes, or a list of pairs or `DataDesc`s, as `DataDesc`s."""
    made = []
    for item in shapes.items() if isinstance(shapes, Mapping) else shapes or ():
        if not isinstance(item, (tuple, list)) or len(item) < 2 or not isinstance(item[0], str):
            raise ArgumentError(f"expected a DataDesc or a (name, shape) pair, not {item!r}")
        name, shape, *rest = item
        rest = [item.dtype, item.layout] if isinstance(item, DataDesc) else rest
        made.append(DataDesc(name, queries.as_sizes(name, shape), *rest))
    return made

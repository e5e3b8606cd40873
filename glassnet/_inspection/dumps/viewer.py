"""A description as one HTML page that needs no network."""

from __future__ import annotations

import collections
import dataclasses
import html
import importlib.metadata
import json
import math
import pathlib
import re
import string
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import TypeAlias

from glassnet._inspection.dumps import text
from glassnet._inspection.dumps.description import Description, Item, color_of
from glassnet._support.errors import MXNetError
from glassnet._support.text import printable

_INSTALL = "pip install 'glassnet[viewer]'"


def render(
    description: Description,
    times: Mapping[str, float] | None = None,
    statistics: Mapping[str, Mapping[str, float]] | None = None,
) -> str:
    """The page.

    Args:
        times: the seconds that the user's nodes took, by their names.
        statistics: numbers such as `min` and `nan` for the user's nodes, by their names.
    """
    blocks: dict[Path, int] = {}
    nodes = [
        {
            **vars(item),
            "outputs": [[text.shape(type.shape), type.dtype or "?"] for type in item.outputs],
            "shape": text.shapes(item.outputs),
            "stored": item.is_stored,
            "color": color_of(item),
            "blocks": [blocks.setdefault(path, len(blocks)) for path in around],
        }
        for item, around in zip(description.nodes, find_blocks(description.nodes))
    ]
    overlays = {"time": _finite(times or {})} if times else {}
    for name, numbers in (statistics or {}).items():
        for statistic, number in _finite(numbers).items():
            overlays.setdefault(statistic, {})[name] = number
    data = {
        "heading": text.heading(description),
        "stage": description.stage,
        "nodes": nodes,
        "outputs": description.outputs,
        "blocks": [path[-1] for path in blocks],
        "kernels": {name: vars(kernel) for name, kernel in description.kernels.items()},
        "code": description.code,
        "passes": [
            {**dataclasses.asdict(report), "summary": summary}
            for report, summary in zip(description.passes, text.pass_summaries(description))
        ],
        "overlays": {name: list(numbers.items()) for name, numbers in overlays.items()},
    }
    return string.Template(_own("index.html")).substitute(
        title=html.escape(printable(description.title or "glassnet")),
        style=_own("viewer.css"),
        data=json.dumps(data, separators=(",", ":")).replace("<", r"\u003c"),
        script="\n".join(
            [
                _own("dagre-notice.js"),
                _dagre(),
                *map(_own, ("model.js", "drawing.js", "panel.js", "controls.js")),
            ]
        ),
    )


def embedded(description: Description) -> str:
    """A piece of HTML for a notebook: the page in a frame, or without the extra, the table."""
    try:
        page = render(description)
    except MXNetError as error:
        return f"<pre>{html.escape(text.render(description))}\n{html.escape(str(error))}</pre>"
    style = "width: 100%; height: 560px; border: 1px solid #d1d5db"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'


def _finite(numbers: Mapping[str, float]) -> dict[str, float | str]:
    """JSON has no NaN and no infinity, so those become the text that JavaScript reads them from."""
    return {
        key: float(number) if math.isfinite(number) else json.dumps(float(number))
        for key, number in numbers.items()
    }


def _own(name: str) -> str:
    return resources.files(__package__).joinpath("page").joinpath(name).read_text("utf-8")


def _dagre() -> str:
    """The layout engine in netron's wheel, a module that defines `dagre`."""
    try:
        netron = importlib.metadata.distribution("netron")
    except importlib.metadata.PackageNotFoundError:
        raise MXNetError(f"the viewer needs the netron package: {_INSTALL}") from None
    file = pathlib.Path(str(netron.locate_file("netron/dagre.js")))
    source = file.read_text("utf-8") if file.exists() else ""
    if "dagre.layout = (nodes, edges, layout, state)" not in source:
        raise MXNetError(f"the viewer cannot use netron {netron.version}: {_INSTALL}")
    return source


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

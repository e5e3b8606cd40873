"""A description as one HTML page that needs no network."""

from __future__ import annotations

import dataclasses
import html
import importlib.metadata
import json
import pathlib
import string
from importlib import resources

from glassnet._inspection.dumps import text
from glassnet._inspection.dumps.blocks import Path, find_blocks
from glassnet._inspection.dumps.description import Description, color_of, plain
from glassnet._support.errors import MXNetError
from glassnet._support.text import printable

_INSTALL = "pip install 'glassnet[viewer]'"
_SCRIPTS = (
    "model.js", "measures.js", "drawing.js", "panel.js", "table.js", "search.js", "camera.js",
    "controls.js",
)  # fmt: skip


def render(description: Description) -> str:
    blocks: dict[Path, int] = {}
    nodes = [
        {
            **plain(item),
            "outputs": [[text.shape(type.shape), type.dtype or "?"] for type in item.outputs],
            "shape": text.shapes(item.outputs),
            "caption": item.untold_module,
            "size": item.outputs[0].size if item.outputs else None,
            "stored": item.is_stored,
            "color": color_of(item),
            "blocks": [blocks.setdefault(path, len(blocks)) for path in around],
        }
        for item, around in zip(description.nodes, find_blocks(description.nodes))
    ]
    data = {
        **plain(dataclasses.replace(description, nodes=[])),
        "title": text.name_of(description),
        "totals": text.totals(description),
        "nodes": nodes,
        "blocks": [path[-1] for path in blocks],
        "pass_summaries": list(text.pass_summaries(description)),
    }
    return string.Template(_own("index.html")).substitute(
        title=html.escape(printable(description.title or "glassnet")),
        style=_own("viewer.css"),
        data=json.dumps(data, separators=(",", ":")).replace("<", r"\u003c"),
        script="\n".join([_own("dagre-notice.js"), _dagre(), *map(_own, _SCRIPTS)]),
    )


def embedded(description: Description) -> str:
    """A piece of HTML for a notebook: the page in a frame, or without the extra, the table."""
    try:
        page = render(description)
    except MXNetError as error:
        return f"<pre>{html.escape(text.render(description))}\n{html.escape(str(error))}</pre>"
    style = "width: 100%; height: 560px; border: 1px solid #d1d5db"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'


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

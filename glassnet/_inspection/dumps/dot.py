"""A description in Graphviz's language."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator

from glassnet._inspection.dumps import text
from glassnet._inspection.dumps.description import Description, Item, color_of
from glassnet._support.errors import listing
from glassnet._support.text import printable

_LONGEST_STRING = 4000
"""Graphviz reads no quoted string of 16 KB, but joins several with `+`."""


def render(description: Description) -> str:
    return "".join(f"{line}\n" for line in _lines(description))


def literal(line: str) -> str:
    """`line` without what a label would interpret: backslash escapes and HTML's entities."""
    return printable(line).replace("\\", "\\\\").replace("&", "&amp;")


def _label(lines: Iterable[str], ending: str = r"\n") -> str:
    pieces = [""]
    for line in filter(None, lines):
        if len(pieces[-1]) > _LONGEST_STRING:
            pieces.append("")
        pieces[-1] += literal(line).replace('"', r"\"") + ending
    return " + ".join(f'"{piece}"' for piece in pieces)


def _lines(description: Description) -> Iterator[str]:
    title = [*text.heading(description), *text.pass_summaries(description)]
    yield "digraph {"
    yield f'  graph [fontname="Helvetica", labelloc=t, label={_label(title)}]'
    yield '  node [fontname="Helvetica", fontsize=10, shape=box, style="filled,rounded"]'
    fused = collections.defaultdict(list)
    for position, item in enumerate(description.nodes):
        style = ', style="dashed,rounded"' if item.runs == "never" else ""
        yield f'  n{position} [label={_label(_facts(item))}, fillcolor="{color_of(item)}"{style}]'
        yield from (f"  n{source} -> n{position}" for source, _ in item.inputs)
        if item.kernels:
            fused[item.kernels[-1]].append(f"n{position}")
    for kernel, members in fused.items():
        if len(members) > 1:
            label = _label([f"{kernel}: {description.kernels[kernel].algorithm}"])
            yield f"  subgraph cluster_{kernel} {{ label={label}; {'; '.join(members)} }}"
    # A label of thousands of lines cannot be laid out, so the code is a tooltip.
    for function, code in description.code.items():
        tooltip = _label(code.expandtabs().splitlines())
        yield f'  {function} [shape=note, fillcolor="white", tooltip={tooltip}]'
    for position, item in enumerate(description.nodes):
        for function in (f for name in item.kernels for f in description.kernels[name].functions):
            yield f"  n{position} -> {function} [style=dotted, constraint=false]"
    yield "}"


def _facts(item: Item) -> list[str]:
    counts = {"parameters": item.parameters, "FLOPs": item.flops, "bytes": item.bytes}
    dtypes = ", ".join(dict.fromkeys(type.dtype or "?" for type in item.outputs))
    kernels = [name for name in item.kernels if name != item.name]
    return [
        item.name,
        item.op,
        item.untold_module,
        listing(item.origin_names, most=4) if item.origin_names not in ([], [item.name]) else "",
        f"{text.shapes(item.outputs)} {dtypes}".strip(),
        ", ".join(f"{number:,} {title}" for title, number in counts.items() if number),
        f"in {listing(kernels, most=3)}" if kernels else "",
        "" if item.seconds is None else f"{text.milliseconds(item.seconds)} ms",
        ", ".join(f"{key} {cell}" for key, cell in text.pooled(item.tensors).items() if cell),
    ]

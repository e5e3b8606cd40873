"""A description as a table, or as a listing of generated code."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping, Sequence

from glassnet._inspection.dumps.description import COMMENT_MARKERS, Description, Item, TensorType
from glassnet._support.errors import listing
from glassnet._support.text import printable

_WIDEST_COLUMN = 48
_COUNTS = ("parameters", "FLOPs", "bytes")
_WHEN = {"always": "", "once": "once", "sometimes": "if needed", "never": "not taken"}
_TOTALS = {"flops": "FLOPs", "prepared_bytes": "bytes reserved for packed weights"}


def render(description: Description) -> str:
    if description.stage in COMMENT_MARKERS:
        return "".join(_listings(description))
    lines = [*heading(description), "", *_table(description), *_passes(description)]
    return "".join(f"{printable(line)}\n" for line in lines)


def shape(sizes: Sequence[int | None] | None) -> str:
    if sizes is None:
        return "?"
    return "x".join("?" if size is None else str(size) for size in sizes) or "scalar"


def shapes(types: Sequence[TensorType]) -> str:
    """The outputs' shapes, with a run of equal ones given once."""
    texts = [shape(type.shape) for type in types]
    return (
        f"{len(texts)} of {texts[0]}" if len(texts) > 2 and len({*texts}) == 1 else ", ".join(texts)
    )


def count(number: int | None) -> str:
    return "?" if number is None else f"{number:,}"


def heading(description: Description) -> list[str]:
    totals = (
        f"{count(number)} {_TOTALS.get(key, key.replace('_', ' '))}"
        for key, number in description.totals.items()
    )
    title = f"{description.title}: " if description.title else ""
    return [f"{title}{description.stage}", ", ".join(totals), *description.notes]


def pass_summaries(description: Description) -> Iterator[str]:
    for report in description.passes:
        net = collections.Counter[str]()
        for changes in report.changes.values():
            net.update(changes)
        sizes = f"{report.values_before:,} -> {report.values_after:,} values"
        yield f"pass {report.name}: {sizes}" + (f" ({_signed(net)})" if any(net.values()) else "")


def _passes(description: Description) -> Iterator[str]:
    for report, summary in zip(description.passes, pass_summaries(description)):
        yield from ("", summary)
        yield from (f"  {name}: {_signed(changes)}" for name, changes in report.changes.items())


def _signed(changes: Mapping[str, int]) -> str:
    return ", ".join(f"{change:+} {kind}" for kind, change in changes.items() if change)


def _table(description: Description) -> Iterator[str]:
    rows = [_row(item, description) for item in description.nodes]
    titles = [title for title in next(iter(rows), ()) if any(row[title] for row in rows)]
    cells = [titles, *([printable(row[title]) for title in titles] for row in rows)]
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*cells)]
    aligners = [str.rjust if title in _COUNTS else str.ljust for title in titles]
    for line in cells:
        yield "  ".join(
            align(cell, width) for align, cell, width in zip(aligners, line, widths)
        ).rstrip()
    if description.outputs:
        yield from ("", f"outputs: {_references(description.outputs, description)}")


def _row(item: Item, description: Description) -> dict[str, str]:
    is_plan = description.stage == "plan"
    counts = item.parameters, item.flops, item.bytes
    arguments = [] if is_plan else [_references(item.inputs, description)]
    arguments += [f"{key}={text}" for key, text in item.attributes.items()]
    return {
        "name": "  " * len(item.inside) + item.name,
        "algorithm" if is_plan else "op": item.op if item.role == "operation" else _kind(item),
        "runs": _WHEN[item.runs],
        "shape": shapes(item.outputs),
        "dtype": ", ".join(dict.fromkeys(type.dtype or "?" for type in item.outputs)),
        **{title: "" if number == 0 else count(number) for title, number in zip(_COUNTS, counts)},
        "kernel": "" if is_plan else listing(item.kernels, most=3) * bool(item.kernels),
        "nodes": "" if item.origins == [item.name] else ", ".join(item.origins),
        "arguments": ", ".join(filter(None, arguments)),
    }


def _kind(item: Item) -> str:
    return item.op if item.role == "constant" else f"({item.role})"


def _references(sources: Sequence[tuple[int, int]], description: Description) -> str:
    items = description.nodes
    return ", ".join(
        items[position].name + f"[{output}]" * (len(items[position].outputs) > 1)
        for position, output in sources
    )


def _listings(description: Description) -> Iterator[str]:
    marker = COMMENT_MARKERS[description.stage]
    callers = collections.defaultdict(list)
    for name, kernel in description.kernels.items():
        for position, function in enumerate(kernel.functions):
            origins = f": {', '.join(kernel.origins)}" if kernel.origins else ""
            use = "called by" if position else "run as"
            callers[function].append(f"  {use} {name} ({kernel.algorithm}){origins}")

    def comments(*lines: str) -> str:
        return "".join(f"{marker} {printable(line)}".rstrip() + "\n" for line in lines)

    yield comments(*heading(description), *_passes(description))
    for function, code in description.code.items():
        yield f"\n{comments(function, *callers[function])}{code.rstrip()}\n"

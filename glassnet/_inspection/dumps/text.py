"""A description as a table, or as a listing of generated code."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterator, Mapping, Sequence

from glassnet._inspection.dumps.description import COMMENT_MARKERS, Description, Item, TensorType
from glassnet._support.errors import listing
from glassnet._support.text import printable
from glassnet.runtime.plans.reports import Statistics

_WIDEST_COLUMN = 48
_STATISTICS = ("min", "max", "nans", "infs")
_COUNTS = ("parameters", "FLOPs", "bytes")
_MEASURED = ("ms", "backward ms", *_STATISTICS, *(f"gradient {key}" for key in _STATISTICS))
_WHEN = {"always": "", "once": "once", "sometimes": "if needed", "never": "not taken"}
_TOTALS = {
    "flops": "FLOPs",
    "prepared_bytes": "bytes reserved for packed weights",
    "saved_bytes": "bytes saved for backward",
}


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


def name_of(description: Description) -> str:
    return f"{description.title}: {description.stage}" if description.title else description.stage


def totals(description: Description) -> list[str]:
    counts = [
        f"{count(number)} {_TOTALS.get(key, key.replace('_', ' '))}"
        for key, number in description.totals.items()
    ]
    seconds = description.seconds
    return counts if seconds is None else [*counts, f"{milliseconds(seconds)} ms in kernels"]


def heading(description: Description) -> list[str]:
    first = description.first_non_finite
    lines = [name_of(description), ", ".join(totals(description)), *description.notes]
    return [*lines, first.story] if first else lines


def milliseconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds * 1e3:.4f}"


def pooled(tensors: Sequence[Statistics]) -> dict[str, str]:
    """The statistics of all their elements together. Those that there are none of are empty."""
    finite = [each for each in tensors if not math.isnan(each.min)]
    nans, infs = sum(each.nans for each in tensors), sum(each.infs for each in tensors)
    return {
        "min": f"{min(each.min for each in finite):.6g}" if finite else "",
        "max": f"{max(each.max for each in finite):.6g}" if finite else "",
        "nans": count(nans) if nans else "",
        "infs": count(infs) if infs else "",
    }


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
    aligners = [str.rjust if title in (*_COUNTS, *_MEASURED) else str.ljust for title in titles]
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
        "plan": item.plan,
        "name": "  " * len(item.inside) + item.name,
        "algorithm" if is_plan else "op": item.op if item.role == "operation" else _kind(item),
        "runs": _WHEN[item.runs],
        "shape": shapes(item.outputs),
        "dtype": ", ".join(dict.fromkeys(type.dtype or "?" for type in item.outputs)),
        **{title: "" if number == 0 else count(number) for title, number in zip(_COUNTS, counts)},
        "ms": milliseconds(item.seconds),
        "backward ms": milliseconds(item.backward_seconds),
        **pooled(item.tensors),
        **{f"gradient {key}": cell for key, cell in pooled(item.gradients).items()},
        "kernel": "" if is_plan else listing(item.kernels, most=3) * bool(item.kernels),
        "module": item.untold_module,
        "nodes": "" if item.origin_names == [item.name] else ", ".join(item.origin_names),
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
            time = "" if kernel.seconds is None else f", {milliseconds(kernel.seconds)} ms"
            callers[function].append(f"  {use} {name} ({kernel.algorithm}{time}){origins}")

    def comments(*lines: str) -> str:
        return "".join(f"{marker} {printable(line)}".rstrip() + "\n" for line in lines)

    yield comments(*heading(description), *_passes(description))
    for function, code in description.code.items():
        yield f"\n{comments(function, *callers[function])}{code.rstrip()}\n"

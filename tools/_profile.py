"""Tabulates the times of a network's kernels: one by one, by module and by algorithm."""

from __future__ import annotations

import argparse
import collections
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from glassnet._support.text import printable
from glassnet.tools import _options

if TYPE_CHECKING:
    from glassnet._inspection.dumps.blocks import Path
    from glassnet._inspection.dumps.subject import Subject
    from glassnet.executor import Executor
    from glassnet.runtime.watching.profile import KernelTime

_MOST_NAMES = 6


def add_runs_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--runs", type=_options.positive, default=10, metavar="N",
        help="how many runs --profile takes the median of (default: 10)",
    )  # fmt: skip


def add_sort_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sort", choices=("time", "plan"), default="time",
        help="list a profile from the slowest down (the default), or in the order of the plan",
    )  # fmt: skip


def subject_of(executor: Executor, saved: Iterable[str] = ()) -> Subject:
    """The very nodes that it runs, with the types of its arrays."""
    from glassnet._inspection.dumps.subject import Subject

    arrays = executor.arg_dict | executor.aux_dict
    shapes = {name: array._array.shape for name, array in arrays.items()}
    dtypes = {name: array._array.dtype for name, array in arrays.items()}
    return Subject(executor._programs.network, shapes, dtypes, set(saved))


def report(executor: Executor, run: Callable[[], object], runs: int, sort: str) -> str:
    from glassnet.runtime.watching.profile import Profile

    kernels = Profile.of(run, runs).kernels
    total = _seconds(kernels)
    by_algorithm = collections.defaultdict[str, list["KernelTime"]](list)
    for kernel in kernels:
        by_algorithm[kernel.work.algorithm].append(kernel)
    width = max(map(len, ["algorithm", *by_algorithm]))

    def line(label: str, *cells: str, last: str = "") -> str:
        return f"{label:{width}}{''.join(f'{cell:>10}' for cell in cells)}  {last}".rstrip()

    def row(label: str, parts: Sequence[KernelTime], nodes: str = "") -> str:
        seconds, work = _seconds(parts), (sum(x.flops for x in parts), sum(x.bytes for x in parts))
        rates = (f"{n / seconds / 1e9:.1f}" if n and seconds else "-" for n in work)
        launches = str(sum(part.launches for part in parts))
        return line(label, launches, *_time(seconds, total), *rates, last=nodes)

    listed = sorted(kernels, key=lambda each: -each.seconds) if sort == "time" else kernels
    heading = line("algorithm", "launches", "ms", "share", "GFLOP/s", "GB/s", last="nodes")
    algorithms = sorted(by_algorithm.items(), key=lambda each: -_seconds(each[1]))
    tables = [
        [heading, *(row(each.work.algorithm, [each], _names(each)) for each in listed)],
        list(_modules(subject_of(executor), kernels, sort)),
        [*(row(*each) for each in algorithms), row("total", kernels)],
    ]
    return "\n\n".join("\n".join(lines) for lines in tables if lines)


def _modules(subject: Subject, kernels: Sequence[KernelTime], sort: str) -> Iterator[str]:
    """A tree, in which each module counts those inside it."""
    from glassnet._inspection.dumps.blocks import find_blocks
    from glassnet._inspection.dumps.operators import Operators
    from glassnet.runtime.watching.profile import by_node

    operators, total = Operators(subject), _seconds(kernels)
    blocks = find_blocks(operators.items, least=1)
    seconds = collections.defaultdict[tuple["Path", ...], float](float)
    for node, own in by_node(kernels).items():
        around = blocks[operators.positions[node]] if node in operators.positions else []
        for depth in range(1, len(around) + 1):
            seconds[tuple(around[:depth])] += own
    if not seconds:
        return
    ranked = sorted(seconds, key=lambda each: -seconds[each]) if sort == "time" else seconds
    ranks = {module: rank for rank, module in enumerate(ranked)}
    tree = sorted(seconds, key=lambda each: [ranks[each[:n]] for n in range(1, len(each) + 1)])
    rows = [(seconds[each], "  " * (len(each) - 1) + printable(each[-1][-1])) for each in tree]
    outside = total - sum(own for module, own in seconds.items() if len(module) == 1)
    yield f"{'ms':>10}{'share':>10}  module"
    for own, label in [*rows, (outside, "(in no module)")] if outside > 1e-10 else rows:
        yield f"{''.join(f'{cell:>10}' for cell in _time(own, total))}  {label}"


def _seconds(kernels: Iterable[KernelTime]) -> float:
    return sum(kernel.seconds for kernel in kernels)


def _time(seconds: float, total: float) -> tuple[str, str]:
    return f"{seconds * 1e3:.4f}", f"{seconds / total:.1%}" if total else "-"


def _names(kernel: KernelTime) -> str:
    """The node with most of the work comes first if it might otherwise be left out."""
    from glassnet.graph.network import provenance

    nodes, main = list(kernel.work.shares), kernel.work.main_node
    if main is not None and main not in nodes[:_MOST_NAMES]:
        nodes.sort(key=lambda node: node is not main)
    names = ", ".join(node.name for node in nodes[:_MOST_NAMES])
    rest = f" and {len(nodes) - _MOST_NAMES} more" * (len(nodes) > _MOST_NAMES)
    module = provenance.module(main) if main and not main.name.startswith("/") else ""
    words = "backward:" * kernel.is_backward, names + rest, f"in {module}" * bool(module)
    return printable(" ".join(filter(None, words)))

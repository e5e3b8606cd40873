"""Measures a function that runs plans, and tabulates its kernels."""

from __future__ import annotations

import collections
import statistics
from collections.abc import Callable, Iterator
from typing import NamedTuple

from glassnet._support.text import printable
from glassnet.graph.network.nodes import Node
from glassnet.runtime.watching import timing
from glassnet.runtime.watching.workload import Work, Workload

_MOST_NAMES = 6


class KernelTime(NamedTuple):
    """One kernel's medians over several runs."""

    work: Work
    launches: int
    seconds: float


def kernel_times(run: Callable[[], object], runs: int) -> list[KernelTime]:
    """Time `runs` calls, after one more that compiles the kernels and packs the weights."""
    run()
    samples: dict[tuple[Workload, int], list[timing.Total]] = collections.defaultdict(list)
    for _ in range(runs):
        with timing.recording() as recorded:
            run()
        for each in recorded:
            for position, total in each.totals.items():
                samples[each.workload, position].append(total)
    return [
        KernelTime(
            totals[0].work,
            statistics.median_high(total.launches for total in totals),
            statistics.median(total.nanoseconds for total in totals) / 1e9,
        )
        for totals in samples.values()
    ]


def node_times(run: Callable[[], object], runs: int = 10) -> dict[Node, float]:
    """Seconds for each node. Fused nodes share a kernel's time as they share its FLOPs."""
    found: dict[Node, float] = {}
    for work, _, seconds in kernel_times(run, runs):
        for node, share in work.shares.items():
            found[node] = found.get(node, 0) + share * seconds
    return found


def table(kernels: list[KernelTime]) -> Iterator[str]:
    """A line for each kernel in the order of the plan, then one for each algorithm, then a sum."""
    total = sum(kernel.seconds for kernel in kernels)
    by_algorithm: dict[str, list[KernelTime]] = collections.defaultdict(list)
    for kernel in kernels:
        by_algorithm[kernel.work.algorithm].append(kernel)
    width = max(map(len, ["algorithm", *by_algorithm]))

    def line(label: str, *cells: str, nodes: str = "") -> str:
        return f"{label:{width}}{''.join(f'{cell:>10}' for cell in cells)}  {nodes}".rstrip()

    def row(label: str, parts: list[KernelTime], nodes: str = "") -> str:
        seconds = sum(part.seconds for part in parts)
        flops = sum(part.work.flops * part.launches for part in parts)
        moved = sum(part.work.bytes * part.launches for part in parts)
        return line(
            label,
            str(sum(part.launches for part in parts)),
            f"{seconds * 1e3:.4f}",
            f"{seconds / total:.1%}" if total else "-",
            *(f"{n / seconds / 1e9:.1f}" if n and seconds else "-" for n in (flops, moved)),
            nodes=nodes,
        )

    yield line("algorithm", "launches", "ms", "share", "GFLOP/s", "GB/s", nodes="nodes")
    for kernel in kernels:
        yield row(kernel.work.algorithm, [kernel], _names(kernel.work))
    yield ""
    for name, parts in sorted(by_algorithm.items(), key=lambda x: -sum(k.seconds for k in x[1])):
        yield row(name, parts)
    yield row("total", kernels)


def _names(work: Work) -> str:
    names = [printable(node.name) for node in work.shares]
    rest = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + rest

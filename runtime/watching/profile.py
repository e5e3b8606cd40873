"""How long each kernel of a function takes, as a median over several calls."""

from __future__ import annotations

import collections
import statistics
from collections.abc import Callable, Iterable
from typing import NamedTuple

from glassnet.codegen.driver import Compiled
from glassnet.codegen.steps import HostStep, Launch
from glassnet.graph.network.nodes import Node
from glassnet.runtime.watching import timing
from glassnet.runtime.watching.workload import Work


class KernelTime(NamedTuple):
    """All the launches of one step in one call."""

    step: Launch | HostStep
    work: Work
    is_backward: bool
    launches: int
    flops: int
    bytes: int
    seconds: float


class Profile(NamedTuple):
    plans: list[Compiled]
    """In the order in which they first ran."""
    kernels: list[KernelTime]

    @staticmethod
    def of(call: Callable[[], object], runs: int) -> Profile:
        """Time `runs` calls, after one more that compiles the kernels and packs the weights."""
        _network_runs(call)
        calls = [_network_runs(call) for _ in range(runs)]
        samples = collections.defaultdict[tuple[Compiled, int], list[KernelTime]](list)
        for recorded in calls:
            for place, kernel in _kernels(recorded).items():
                samples[place].append(kernel)
        return Profile(
            list(dict.fromkeys(run.compiled for recorded in calls for run in recorded)),
            [
                own[0]._replace(seconds=statistics.median(each.seconds for each in own))
                for own in samples.values()
            ],
        )


def by_node(kernels: Iterable[KernelTime]) -> dict[Node, float]:
    """Seconds for each node. Fused nodes share a kernel's time as they share its FLOPs."""
    found = collections.defaultdict[Node, float](float)
    for kernel in kernels:
        for node, share in kernel.work.shares.items():
            found[node] += share * kernel.seconds
    return dict(found)


def _network_runs(call: Callable[[], object]) -> list[timing.Run]:
    """Eager calls are left out: those of a `Custom` operator are part of its own time."""
    with timing.recording() as recorded:
        call()
    return [run for run in recorded if not run.workload.is_eager]


def _kernels(recorded: Iterable[timing.Run]) -> dict[tuple[Compiled, int], KernelTime]:
    """A plan may run many times and at many sizes, as the body of a loop does."""
    found: dict[tuple[Compiled, int], KernelTime] = {}
    for run in recorded:
        for position, (work, launches, nanoseconds) in run.totals.items():
            step, is_backward = run.compiled.steps[position], run.workload.is_backward
            place = run.compiled, position
            before = found.get(place) or KernelTime(step, work, is_backward, 0, 0, 0, 0)
            found[place] = before._replace(
                launches=before.launches + launches,
                flops=before.flops + launches * work.flops,
                bytes=before.bytes + launches * work.bytes,
                seconds=before.seconds + nanoseconds / 1e9,
            )
    return found

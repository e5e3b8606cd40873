"""How glassnet uses more cores, shares them, and leaves them alone."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from functools import partial

import seeded
from engines import STEPS
from layers import Model
from markdown import figure, table
from processes import Process
from runs import Run

SECONDS = 1.0

_forward: Callable[[], object]


def load(model: Model) -> None:
    global _forward
    _forward = partial(STEPS["glassnet"](model), seeded.uniform("data", model.workload.shape))
    _forward()


def passes_a_second() -> float:
    """A mean, since a median would hide the passes that wait for a core."""
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < SECONDS:
        _forward()
        count += 1
    return count / elapsed


def idle_cpu_seconds() -> float:
    """The time of all threads in the second that follows a forward pass."""
    _forward()
    start = time.process_time()
    time.sleep(1)
    return time.process_time() - start


def _together(processes: list[Process]) -> float:
    for process in processes:
        process.send(passes_a_second)
    return sum(process.receive() for process in processes)


def describe(run: Run) -> str:
    with contextlib.ExitStack() as stack:

        def started(threads: int) -> Process:
            process = stack.enter_context(run.process("glassnet", OMP_NUM_THREADS=str(threads)))
            process.call(load, run.model("resnet50"))
            return process

        counts = sorted({1, min(2, run.threads), run.threads})
        groups = [[started(threads)] for threads in counts]
        groups.append([*groups[-1], started(run.threads)])
        rounds = [list(map(_together, groups)) for _ in range(run.rounds)]
        idle = groups[-1][0].call(idle_cpu_seconds)
    *alone, shared = map(max, zip(*rounds))
    rows = [
        [f"one process, {n} core{'s' * (n > 1)}", figure(rate), f"{rate / alone[0]:.2f}"]
        for n, rate in zip(counts, alone)
    ]
    rows.append(["two processes, each on all cores", figure(shared), f"{shared / alone[0]:.2f}"])
    return "\n\n".join(
        [
            "### Cores",
            table(["ResNet-50 at batch 1", "Images a second", "Over one core"], rows),
            f"Two processes together do {shared / alone[-1]:.0%} of what one does alone. In the "
            f"second after its last pass, a process uses {figure(idle * 1e3)} ms of CPU time.",
        ]
    )

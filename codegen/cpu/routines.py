"""Runs routines with teams of one thread."""

from __future__ import annotations

from glassnet.codegen.cpu.vectors import Width, sweep
from glassnet.codegen.loops import Builder, Reg
from glassnet.codegen.plan import Kernel
from glassnet.codegen.steps import Arguments, KernelBuilder, Launch
from glassnet.codegen.target import Target
from glassnet.codegen.templates.emitter import Emitter
from glassnet.codegen.templates.teams import Body, Routine, Team, Teams
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import FLOAT32


class _Thread(Team):
    size = 1

    def __init__(self, b: KernelBuilder, item: Reg) -> None:
        self.b, self.item, self.desk, self.member = b, item, b.worker, b.constant(0)

    def wait(self) -> None:
        """There is nobody to wait for."""

    def share(self, start: Reg, stop: Reg, lanes: int, body: Body) -> None:
        sweep(self.b, start, stop, Width(lanes, lanes > 1), body)


class RoutineKernel(Kernel):
    routine: Routine

    def build(self, target: Target) -> Builder:
        b = KernelBuilder()
        with b.loop(b.begin, b.end) as item:
            self.routine.run(_Thread(b, item))
        return b


def teams(emitter: Emitter) -> Teams:
    def launch(routine: Routine, arguments: Arguments, items: Dim, cycles: Dim) -> Launch:
        return Launch(RoutineKernel(routine), arguments, items, cycles)

    return Teams(1, emitter.target.lanes(FLOAT32), emitter.threads, launch)

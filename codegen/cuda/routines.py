"""Runs routines with a block for each team."""

from __future__ import annotations

from collections.abc import Iterable

from glassnet.codegen.cuda.blocks import BlockBuilder, GridKernel
from glassnet.codegen.loops import Reg
from glassnet.codegen.steps import Arguments, Launch
from glassnet.codegen.target import THREADS, Target
from glassnet.codegen.templates.emitter import Emitter
from glassnet.codegen.templates.teams import Body, Routine, Team, Teams
from glassnet.graph.dims import Dim


class _Block(Team):
    size = THREADS

    def __init__(self, b: BlockBuilder) -> None:
        self.b, self.item, self.desk, self.member = b, b.block, b.block, b.thread
        self._barrier = b.barrier

    def wait(self) -> None:
        self._barrier()

    def share(self, start: Reg, stop: Reg, lanes: int, body: Body) -> None:
        with self.b.loop(start + self.member, stop, THREADS) as position:
            body(position, None)


class RoutineKernel(GridKernel):
    routine: Routine

    @property
    def words(self) -> Iterable[object]:
        return [type(self.routine).__name__]

    def build(self, target: Target) -> BlockBuilder:
        b = BlockBuilder()
        self.routine.run(_Block(b))
        return b


def teams(emitter: Emitter) -> Teams:
    def launch(routine: Routine, arguments: Arguments, items: Dim, cycles: Dim) -> Launch:
        return Launch(RoutineKernel(routine), arguments, items, cycles=0)

    return Teams(THREADS, 1, None, launch)

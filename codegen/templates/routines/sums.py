"""Cumulative sums, along rows or down columns."""

from __future__ import annotations

from glassnet.codegen.loops import Reg
from glassnet.codegen.memory import Strided
from glassnet.codegen.steps import Argument, Launch
from glassnet.codegen.templates.teams import Job, Place, Routine, Scratch, Team
from glassnet.graph import dims
from glassnet.graph.primitives.reductions import accumulator_type
from glassnet.graph.primitives.sequential import CumulativeSum


class SumAlongRows(Routine):
    """An item is a row. Each member sums its part, starting from the totals of those before."""

    data: Place
    result: Place
    totals: Scratch
    length: Argument

    def run(self, team: Team) -> None:
        b, wide = team.b, self.totals.dtype
        length, totals = b.size(self.length), self.totals.start(team)
        data, result = (each.start(team) + team.item * length for each in (self.data, self.result))
        total = b.variable(nothing := b.constant(-0.0, wide))
        if team.size > 1:
            with b.loop(*team.part(length)) as at:
                total.set(total.get() + b.convert(b.load(data + at), wide))
            b.store(totals + team.member, total.get())
            team.wait()
            total.set(nothing)
            with b.loop(0, team.member) as earlier:
                total.set(total.get() + b.load(totals + earlier))
        with b.loop(*team.part(length)) as at:
            total.set(so_far := total.get() + b.convert(b.load(data + at), wide))
            b.store(result + at, b.convert(so_far, result.dtype))


class SumDownColumns(Routine):
    """An item is a strip of one matrix, with a column for each lane of each member."""

    data: Place
    result: Place
    length: Argument
    columns: Argument
    lanes: int

    def run(self, team: Team) -> None:
        b, wide = team.b, accumulator_type("add", self.data.dtype)
        length, columns, width = b.size(self.length), b.size(self.columns), team.size * self.lanes
        strips = (columns + width - 1) // width
        matrix, first = team.item // strips * length * columns, team.item % strips * width
        data, result = (each.start(team) + matrix for each in (self.data, self.result))

        def descend(column: Reg, mask: Reg | None) -> None:
            total = b.variable(b.constant(-0.0, wide, self.lanes))
            with b.loop(column, length * columns, columns) as at:
                term = b.convert(b.load(data + at, self.lanes, mask), wide)
                total.set(so_far := total.get() + term)
                b.store(result + at, b.convert(so_far, result.dtype), mask)

        team.share(first, b.smaller(first + width, columns), self.lanes, descend)


def cumulative_sum(job: Job, primitive: CumulativeSum, data: Strided, result: Strided) -> Launch:
    axis, teams = primitive.axis, job.teams
    outer, columns = dims.product(data.shape[:axis]), dims.product(data.shape[axis + 1 :])
    places, length = (job.place(data), job.place(result)), data.shape[axis]
    if columns == 1:
        totals = job.scratch(accumulator_type("add", places[0].dtype), teams.size, outer)
        return job.launch(SumAlongRows(*places, totals, job.add(length)), outer, 4 * outer * length)
    routine = SumDownColumns(*places, job.add(length), job.add(columns), teams.lanes)
    strips = outer * dims.ceil_div(columns, teams.size * teams.lanes)
    return job.launch(routine, strips, 8 * strips * length)

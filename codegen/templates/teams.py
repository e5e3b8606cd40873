"""What lets one routine serve every back end: a team of threads does each item of its work.

On a CPU a team is one thread with vectors. On a GPU it is a block, whose threads have scalars.
"""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

from glassnet._support.records import Record
from glassnet.codegen.loops import Reg
from glassnet.codegen.memory import Buffer, Lifetime, Strided
from glassnet.codegen.steps import Argument, ArgumentReader, Arguments, Launch
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import DType

Body = Callable[[Reg, Reg | None], None]
"""Is given the first position of a vector, and a mask if not all its lanes exist."""


class Team(ABC):
    """The threads that do one `item` together. Teams at work at once have different `desks`."""

    b: ArgumentReader
    item: Reg
    desk: Reg
    member: Reg
    size: int

    @abstractmethod
    def wait(self) -> None:
        """Until all members are here, and can read what the others have stored."""

    @abstractmethod
    def share(self, start: Reg, stop: Reg, lanes: int, body: Body) -> None:
        """Have the members divide the positions of a range among them, in no order."""

    def part(self, length: Reg) -> tuple[Reg, Reg]:
        """The bounds of this member's stretch of a range. The stretches follow each other."""
        return length * self.member // self.size, length * (self.member + 1) // self.size

    @contextlib.contextmanager
    def once(self) -> Iterator[None]:
        """For what only one member should do."""
        with self.b.when(self.member.equals(0)):
            yield


class Place(NamedTuple):
    """A row-major array."""

    buffer: Argument
    offset: Argument
    dtype: DType

    def start(self, team: Team) -> Reg:
        return team.b.array(self.buffer, self.dtype) + team.b.size(self.offset)


class Scratch(NamedTuple):
    """An array of `room` elements on each desk."""

    buffer: Argument
    room: Argument
    dtype: DType

    def start(self, team: Team) -> Reg:
        return team.b.array(self.buffer, self.dtype) + team.desk * team.b.size(self.room)


class Routine(Record):
    def run(self, team: Team) -> None:
        """Do the team's item."""
        raise NotImplementedError


class Teams(NamedTuple):
    """The teams of one back end."""

    size: int
    lanes: int
    """Of a member's vectors of float32."""
    desks: int | None
    """How many teams work at once. None if all may."""
    launch: Callable[[Routine, Arguments, Dim, Dim], Launch]
    """From a routine with its arguments, its items and its cycles."""


class Job:
    """Collects the arguments of a routine."""

    def __init__(self, teams: Teams) -> None:
        self.teams, self._arguments = teams, Arguments()
        self.add = self._arguments.add

    def place(self, array: Strided) -> Place:
        assert array.buffer is not None
        return Place(self.add(array.buffer), self.add(array.offset), array.buffer.dtype)

    def scratch(self, dtype: DType, room: Dim, items: Dim) -> Scratch:
        buffer = Buffer(dtype, room * (self.teams.desks or items), Lifetime.SCRATCH)
        return Scratch(self.add(buffer), self.add(room), dtype)

    def launch(self, routine: Routine, items: Dim, cycles: Dim) -> Launch:
        return self.teams.launch(routine, self._arguments, items, cycles)

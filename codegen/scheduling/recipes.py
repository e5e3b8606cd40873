"""Takes what is prepared from parameters apart, into pieces that plans and threads can share."""

from __future__ import annotations

import collections
import dataclasses
import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from glassnet.codegen.memory import Buffer, Lifetime
from glassnet.codegen.plan import Kernel
from glassnet.codegen.steps import Choose, Launch, Once, Repeat, Step, buffers_of, flattened


class Piece(NamedTuple):
    """Steps that have no buffer in common with the others of their `Once`, but for `sources`."""

    steps: list[Step]
    sources: list[Buffer]
    results: list[Buffer]

    @property
    def key(self) -> str | None:
        """The same for all pieces that do the same to their sources."""
        numbers = {buffer: number for number, buffer in enumerate(self.sources + self.results)}

        def spelt(argument: object) -> object:
            if isinstance(argument, Buffer):
                number = numbers.setdefault(argument, len(numbers))
                return number, argument.dtype.str, argument.size, argument.data
            return argument.key if isinstance(argument, Kernel) else argument

        launches = [step for step in self.steps if isinstance(step, Launch)]
        described = [[*map(spelt, (x.kernel, x.items, *x.arguments))] for x in launches]
        text = repr((len(self.sources), len(self.results), described))
        return hashlib.sha256(text.encode()).hexdigest() if launches == self.steps else None


class Preparation:
    """A schedule's steps, in which the body of each `Once` is a run of its `pieces`.

    Attributes:
        in_use: the buffers that the other steps use.
        temporary: the prepared buffers that are only needed to prepare others.
        readers: how many `Once` steps have a buffer among their sources.
    """

    def __init__(self, steps: Sequence[Step]) -> None:
        self.pieces: dict[Once, list[Piece]] = {}
        self.in_use: set[Buffer] = set()
        self._made: set[Buffer] = set()
        self.steps = list(map(self._regrouped, steps))
        every = [piece for pieces in self.pieces.values() for piece in pieces]
        needed = self.in_use.union(*(piece.sources for piece in every))
        self.temporary = self._made - needed
        self.readers = collections.Counter(
            each for once in self.pieces.values() for each in {x for y in once for x in y.sources}
        )
        for piece in every:
            piece.results[:] = filter(needed.__contains__, piece.results)

    def _regrouped(self, step: Step) -> Step:
        if isinstance(step, Once):
            pieces = list(self._pieces(list(_without_onces(step.body))))
            self.pieces[once := Once([x for piece in pieces for x in piece.steps])] = pieces
            return once
        self.in_use.update(buffers_of(step))
        if isinstance(step, Choose):
            arms = (list(map(self._regrouped, arm)) for arm in (step.then, step.otherwise))
            return Choose(step.condition, *arms)
        if isinstance(step, Repeat):
            return dataclasses.replace(step, body=list(map(self._regrouped, step.body)))
        return step

    def _pieces(self, steps: Sequence[Step]) -> Iterator[Piece]:
        def is_source(buffer: Buffer) -> bool:
            return buffer.lifetime is Lifetime.GIVEN or buffer in self._made

        used = [[x for inner in flattened([step]) for x in buffers_of(inner)] for step in steps]
        own = [[x for x in each if not (is_source(x) or x.data)] for each in used]
        made: list[Buffer] = []
        is_plain = all(isinstance(step, Launch) for step in steps)
        for positions in _connected(own) if is_plain else [range(len(steps))]:
            buffers = dict.fromkeys(x for position in positions for x in used[position])
            results = [x for x in buffers if x.lifetime is Lifetime.PREPARED and not is_source(x)]
            made += results
            yield Piece([steps[i] for i in positions], list(filter(is_source, buffers)), results)
        self._made.update(made)


def _without_onces(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        if isinstance(step, Once):
            yield from _without_onces(step.body)
        elif isinstance(step, Choose):
            arms = (list(_without_onces(arm)) for arm in (step.then, step.otherwise))
            yield Choose(step.condition, *arms)
        else:
            yield step


def _connected(uses: Sequence[Sequence[Buffer]]) -> list[list[int]]:
    """The positions, in groups that no buffer links."""
    leader, first_use = list(range(len(uses))), dict[Buffer, int]()

    def find(position: int) -> int:
        while leader[position] != position:
            leader[position] = position = leader[leader[position]]
        return position

    for position, buffers in enumerate(uses):
        for buffer in buffers:
            leader[find(position)] = find(first_use.setdefault(buffer, position))
    groups: dict[int, list[int]] = {}
    for position in range(len(uses)):
        groups.setdefault(find(position), []).append(position)
    return list(groups.values())

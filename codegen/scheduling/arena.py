"""Places buffers. Scratch ones that are never alive together share memory, at every input size."""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Iterator, Sequence

from glassnet.codegen.memory import Buffer, Lifetime
from glassnet.codegen.steps import Choose, Once, Repeat, Step, buffers_of, flattened
from glassnet.codegen.target import ALIGNMENT
from glassnet.graph import dims
from glassnet.graph.dims import Dim


def assign_cells(
    steps: Sequence[Step], hint: Callable[[Dim], int], temporary: Container[Buffer] = ()
) -> list[list[Buffer]]:
    """Group the scratch and `temporary` buffers into cells, which hold one buffer at a time.

    The sizes of the moment only guide who shares with whom; any grouping is right at any size.
    """
    uses = [
        [
            each
            for each in dict.fromkeys(buffers)
            if each.lifetime is Lifetime.SCRATCH or each in temporary
        ]
        for buffers in _uses(steps)
    ]
    hint = functools.cache(hint)
    last_use = {buffer: index for index, buffers in enumerate(uses) for buffer in buffers}
    cells: list[list[Buffer]] = []
    capacities: list[int] = []
    cell_of: dict[Buffer, int] = {}
    free: list[int] = []  # the most recently freed, and so the most likely cached, come last
    for index, buffers in enumerate(uses):
        for buffer in (each for each in buffers if each not in cell_of):
            size = hint(buffer.size) * buffer.dtype.itemsize
            recent = free[:-17:-1]
            if not recent:
                cell = len(cells)
                cells.append([])
                capacities.append(0)
            elif capacities[recent[0]] == size:
                cell = free.pop()
            else:  # growing a cell costs memory, and filling a large one with little wastes it
                cell = min(recent, key=lambda each: _misfit(size, capacities[each]))
                del free[-1 - recent.index(cell)]
            cells[cell].append(buffer)
            cell_of[buffer], capacities[cell] = cell, max(capacities[cell], size)
        free += [cell_of[buffer] for buffer in buffers if last_use[buffer] == index]
    return cells


def _uses(steps: Sequence[Step]) -> Iterator[list[Buffer]]:
    """The buffers in use at each moment. All that a loop uses is in use throughout."""
    for step in steps:
        if isinstance(step, Repeat):
            yield [buffer for inner in flattened([step]) for buffer in buffers_of(inner)]
            continue
        yield buffers_of(step)
        if isinstance(step, (Choose, Once)):
            yield from _uses(step.body if isinstance(step, Once) else step.then + step.otherwise)


def _misfit(size: int, capacity: int) -> tuple[bool, int]:
    return capacity < size, abs(capacity.bit_length() - size.bit_length())


def cell_bytes(cell: Sequence[Buffer]) -> Dim:
    """The room that a cell needs, in whole cache lines."""
    kinds = dict.fromkeys([(buffer.size, buffer.dtype.itemsize) for buffer in cell])
    sizes = list(dict.fromkeys(size * itemsize for size, itemsize in kinds))
    while len(sizes) > 1:  # in pairs, to keep the expression shallow
        sizes = [*map(dims.maximum, sizes[::2], sizes[1::2]), *sizes[len(sizes) & ~1 :]]
    return dims.ceil_div(sizes[0], ALIGNMENT) * ALIGNMENT

"""Computes only those pixels that pointwise convolutions with a stride go on to read.

This pass has to look at a value's users. Those that only serve taps do not count, so that a monitor
changes nothing for the others. What it watches is also computed whole, which may round otherwise.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TypeAlias

from glassnet.graph import ir
from glassnet.graph import primitives as p
from glassnet.graph.ir import Graph, Value
from glassnet.graph.primitives import Window
from glassnet.graph.primitives.contraction import Convolution
from glassnet.graph.primitives.elementwise import Elementwise

Grid: TypeAlias = tuple[Window, ...]
"""Some of an image's pixels, as windows of size one, or the windows around them."""


def move_strides_up(graph: Graph) -> Graph:
    """Move a stride through elementwise work, and into the convolutions before that."""
    if not any(_is_pointwise(value) and _skips(_read_by(value, None)) for value in graph.values):
        return graph
    results = [value for index, value in enumerate(graph.outputs) if index not in graph.taps]
    grids, readers = _sparsely_read(results)
    if not grids:
        return graph
    whole = {value: value for value in graph.inputs}
    sparse: dict[Value, Value] = {}

    def on_grid(value: Value, grid: Grid) -> Value:
        return sparse[value] if value in sparse else _sliced(whole[value], grid)

    def convolved(value: Value, grid: Grid) -> Value:
        assert isinstance(value.primitive, Convolution)
        (data, weight), convolve = value.operands, value.primitive.convolve
        if data in sparse:
            dense = [Window(each.steps, 1) for each in grid]
            return convolve(sparse[data], whole[weight], dense)
        return convolve(whole[data], whole[weight], grid)

    for value in graph.values:
        with ir.attributed_to(value.origin):
            if value in grids and isinstance(value.primitive, Elementwise):
                operands = (on_grid(each, grids[value]) for each in value.operands)
                sparse[value] = value.primitive(*operands)
            elif value in grids:
                sparse[value] = convolved(value, _read_by(value, grids[value]))
            if value in readers:
                whole[value] = convolved(value, _read_by(value, None))
            elif value not in whole:
                whole[value] = value.with_operands(tuple(map(whole.__getitem__, value.operands)))
    return graph.rebuilt(whole)


def _sparsely_read(results: Sequence[Value]) -> tuple[dict[Value, Grid], set[Value]]:
    """The values that can be computed on the one grid that all their users read.

    Also those of their users that are needed whole: the convolutions that lose their strides.
    """
    values = ir.ancestors(results)
    wanted: dict[Value, Grid | None] = dict.fromkeys(results)
    grids: dict[Value, Grid] = {}
    for value in reversed(values):
        own, reads = wanted[value], []
        if _is_pointwise(value):
            reads = [_read_by(value, own)]
        elif own and isinstance(value.primitive, Elementwise):
            reads = [own] * len(value.operands)
        if own and (reads or _gains_by_stride(value, own)):
            grids[value] = own
        for operand, read in itertools.zip_longest(value.operands, filter(_skips, reads)):
            wanted[operand] = read if wanted.get(operand, read) == read else None
    readers = {each for each in values if not grids.keys().isdisjoint(each.operands)}
    return grids, readers - grids.keys()


def _is_pointwise(value: Value) -> bool:
    return isinstance(value.primitive, Convolution) and all(
        window.kernel == 1 and window.stays_inside(length)
        for window, length in zip(value.primitive.windows, value.operands[0].shape[2:])
    )


def _gains_by_stride(value: Value, grid: Grid) -> bool:
    """With a stride along every axis, a direct sum takes no more products than Winograd's."""
    return isinstance(value.primitive, Convolution) and all(window.stride > 1 for window in grid)


def _read_by(value: Value, grid: Grid | None) -> Grid:
    """The pixels that a convolution reads to compute those of `grid`, or else all."""
    assert isinstance(value.primitive, Convolution)
    own = value.primitive.windows
    wanted = grid or [Window(window.steps, 1) for window in own]
    return tuple(b._replace(steps=a.steps, stride=a.stride * b.stride) for a, b in zip(wanted, own))


def _skips(grid: Grid) -> bool:
    return any(window.stride > 1 for window in grid)


def _sliced(value: Value, grid: Grid) -> Value:
    for axis, window in enumerate(grid, start=2):
        value = p.strided_slice(value, axis, 0, window.steps, window.stride)
    return value

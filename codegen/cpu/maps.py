"""The template for elementwise groups, and for those that start with a sliding window."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from glassnet.codegen.cpu.vectors import Width, choose_width, sweep, walk
from glassnet.codegen.loops import Builder, Reg
from glassnet.codegen.memory import Axis, axes_of, count
from glassnet.codegen.plan import Kernel
from glassnet.codegen.steps import Argument, KernelBuilder, Launch
from glassnet.codegen.target import Target
from glassnet.codegen.templates.formula import Draft, Formula
from glassnet.codegen.templates.positions import Position
from glassnet.codegen.templates.windows import LARGEST_UNROLLED, fold_window
from glassnet.graph import dims
from glassnet.graph.analyses.layout import Order, row_major
from glassnet.graph.dims import Dim

CHUNK = 4096
"""A long innermost loop is cut into pieces of this length, which threads can share."""
SHORT_CHUNK = 64
"""Short enough that the cache lines which a strided piece touches are still there for the next, and
that threads can share the one pixel of a global pooling."""


class Chunked(NamedTuple):
    """Outer loops around a vectorised one. An item of work is one chunk of one row."""

    outer: tuple[Argument, ...]
    length: Argument
    chunk: Argument
    width: Width

    @staticmethod
    def over(draft: Draft, axes: list[Axis], width: Width, chunk: int) -> tuple[Chunked, Dim]:
        """The loops over `axes`, and their number of items."""
        add, (*outer, (length, _)) = draft.arguments.add, axes
        loops = Chunked(tuple(add(extent) for extent, _ in outer), add(length), add(chunk), width)
        return loops, count(outer) * dims.ceil_div(length, chunk)

    def run(self, b: KernelBuilder, formula: Formula, body: Callable[[Position], None]) -> None:
        outer, length, chunk = (
            list(map(b.size, self.outer)),
            b.size(self.length),
            b.size(self.chunk),
        )
        # Chunks vary more slowly than the last outer loop, which tiles a transposition.
        split = max(len(outer) - 1, 0)
        extents = [*outer[:split], (length + chunk - 1) // chunk, *outer[split:]]
        with walk(b, extents, b.begin, b.end) as (_, coordinates):
            start = coordinates.pop(split) * chunk

            def vector(first: Reg, mask: Reg | None) -> None:
                body(
                    Position(b, formula, [*coordinates, first], len(outer), self.width.lanes, mask)
                )

            sweep(b, start, b.smaller(start + chunk, length), self.width, vector)


class MapKernel(Kernel):
    formula: Formula
    loops: Chunked

    def build(self, target: Target) -> Builder:
        b = KernelBuilder()
        self.loops.run(b, self.formula, self._body)
        return b

    def _body(self, at: Position) -> None:
        for index, term in enumerate(self.formula.terms):
            if term.op == "anchor":
                at.known[index] = fold_window(at, term)
            elif term.op == "scatter":
                at.scatter(term)
        at.store_all()


def map_launch(target: Target, draft: Draft, order: Order) -> Launch:
    axes = axes_of(draft.shape, order, draft.arrays)
    window = next((term.detail for term in draft.terms if term.op == "anchor"), None)
    # All lanes must share one window, so only the channels can be vectorised.
    if not axes or (window and draft.shape[1] == 1):
        axes.append(draft.once)
    width = choose_width(draft.terms, axes[-1], target, registers=4 if window else 2)
    strided = any(stride not in (0, 1) for stride in axes[-1][1])
    taps = math.prod(slide.kernel for slide in window.slides) if window else 0
    is_short = taps > LARGEST_UNROLLED or (strided and axes[1:])
    loops, items = Chunked.over(draft, axes, width, chunk := SHORT_CHUNK if is_short else CHUNK)
    cycles = count(axes) * (draft.cycles + taps) // min(width.lanes, 16)
    kernel, positions = MapKernel(draft.finish(axes), loops), dims.minimum(axes[-1][0], chunk)
    return Launch(kernel, draft.arguments, items, cycles, positions=positions)


def scatter_launch(target: Target, draft: Draft) -> Launch:
    """Run a draft that ends in a scatter. One thread does it, so the order is always the same."""
    axes = axes_of(draft.shape, row_major(draft.shape), draft.arrays) or [draft.once]
    # Lanes must not meet: they share their indices, and walk along the result.
    old = draft.terms[draft.terms[-1].operands[0]]
    assert old.array is not None
    strides, indexing = axes[-1][1], draft.terms[: max(old.operands) + 1]
    shared = all(term.array is None or strides[term.array] == 0 for term in indexing)
    apart = shared and strides[old.array] != 0
    width = choose_width(draft.terms, axes[-1], target, registers=2) if apart else Width(1, False)
    loops, items = Chunked.over(draft, axes, width, CHUNK)
    return Launch(MapKernel(draft.finish(axes), loops), draft.arguments, items, cycles=0)

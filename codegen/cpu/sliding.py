"""The template for pooling and depthwise convolution with a small window that moves along a row.

For one vector of channels the weights stay in registers, and each column of the input is loaded
once and folded into all the results whose windows cover it.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence

from glassnet.codegen import functions
from glassnet.codegen.cpu.maps import Chunked
from glassnet.codegen.cpu.vectors import choose_width
from glassnet.codegen.loops import Builder, Reg
from glassnet.codegen.memory import axes_of, count
from glassnet.codegen.steps import Argument, KernelBuilder, Launch
from glassnet.codegen.target import Target
from glassnet.codegen.templates.formula import Draft, Formula, Term
from glassnet.codegen.templates.positions import Position
from glassnet.codegen.templates.windows import Sliding
from glassnet.graph import dims
from glassnet.graph.dtypes import BOOL
from glassnet.graph.passes.layout import Order, channels_last
from glassnet.graph.primitives.reductions import identity
from glassnet.graph.records import Record

LARGEST_WINDOW = 49
RUN = 64
"""The most results in an item. What they read is still cached for the next vector of channels."""
CHANNELS = 64
"""The most channels in an item."""


class SlidingKernel(Record):
    """The first loop counts the runs of a row. Rows follow each other, as their windows overlap."""

    formula: Formula
    anchor: int
    loops: Chunked
    row: Argument

    def build(self, target: Target) -> Builder:
        b = KernelBuilder()
        self.loops.run(b, self.formula, self._run)
        return b

    def _run(self, outer: Position) -> None:
        b, (run, *before, channel) = outer.b, outer.coordinates

        def position(x: Reg) -> Position:
            return Position(
                b, self.formula, [*before, x, channel], outer.axis, outer.lanes, outer.mask
            )

        first = position(run * RUN)
        same_along_row = {
            index: first[index]
            for index, term in enumerate(self.formula.terms)
            if term.op == "load" and self.formula.accesses[term.array or 0].strides[-2] == 0
        }
        window = _Window(first, self.formula.terms[self.anchor])
        with b.loop(run * RUN, b.smaller((run + 1) * RUN, b.size(self.row))) as x:
            at = position(x)
            at.known = {**same_along_row, self.anchor: window.advance(at)}
            at.store_all()


class _Window:
    """Holds the partial results of the windows that overlap the present one."""

    def __init__(self, at: Position, term: Term) -> None:
        b, window = at.b, term.detail
        self._window: Sliding = window
        *others, self._along = window.slides
        self._nothing = b.constant(identity(window.fold, term.dtype), term.dtype, at.lanes)
        self._padding = b.stack(term.dtype, at.lanes)
        b.store(self._padding, self._nothing)

        # A line is the part of the window that lies along the row.
        self._lines: list[tuple[Reg, Reg]] = []
        self._weights: list[list[Reg]] = []
        for taps in itertools.product(*(range(slide.kernel) for slide in others)):
            data, inside = at.locate(window.data, term.dtype)[0], b.constant(True, BOOL)
            for tap, slide in zip(taps, others):
                place = at[slide.start] + tap * slide.dilation
                data += place * b.size(slide.data_stride)
                inside &= b.apply("below", place, b.size(slide.length))
            self._lines.append((data, b.select(inside, b.size(self._along.length), 0)))
            if window.weight is not None:
                self._weights.append(self._load_weights(at, term, taps))

        self._shared = max(self._along.kernel - self._along.stride, 0)
        totals = [self._nothing] * math.ceil(self._shared / self._along.stride)
        self._partial = list(map(b.variable, self._folded(at, range(self._shared), totals)))

    def advance(self, at: Position) -> Reg:
        """The result at `at`, which must be one further along the row at each call."""
        totals = [*(each.get() for each in self._partial), self._nothing]
        result, *following = self._folded(at, range(self._shared, self._along.kernel), totals)
        for variable, total in zip(self._partial, following):
            variable.set(total)
        return result

    def _load_weights(self, at: Position, term: Term, taps: Sequence[int]) -> list[Reg]:
        weight, step = at.locate(term.detail.weight, term.dtype)
        strides = [at.b.size(slide.weight_stride) for slide in self._window.slides]
        weight += sum(tap * stride for tap, stride in zip(taps, strides))
        return [at.load(weight + x * strides[-1], step) for x in range(self._along.kernel)]

    def _folded(self, at: Position, columns: range, totals: list[Reg]) -> list[Reg]:
        """`totals`, of the windows from `at` on, with these columns of the first folded in."""
        b, totals = at.b, totals.copy()

        def fold(left: Reg, right: Reg) -> Reg:
            return functions.evaluate(b, self._window.fold, [right, left])

        for column in columns:
            values = self._column(at, column)
            for which, tap in enumerate(range(column, -1, -self._along.stride)):
                if not self._weights:
                    totals[which] = fold(totals[which], functools.reduce(fold, values))
                for value, line in zip(values, self._weights):
                    totals[which] = functions.evaluate(b, "fma", [value, line[tap], totals[which]])
        return totals

    def _column(self, at: Position, column: int) -> list[Reg]:
        b, place = at.b, at[self._along.start] + column
        offset = place * b.size(self._along.data_stride)
        pointers = (
            b.select(b.apply("below", place, length), data + offset, self._padding)
            for data, length in self._lines
        )
        return [b.load(pointer, at.lanes, at.mask) for pointer in pointers]


def sliding_launch(target: Target, draft: Draft, order: Order) -> Launch | None:
    """The launch for a draft whose anchor is a window, if this template suits it."""
    anchor = next(index for index, term in enumerate(draft.terms) if term.op == "anchor")
    window: Sliding = draft.terms[anchor].detail
    taps = math.prod(slide.kernel for slide in window.slides)
    if order != channels_last(draft.shape) or order[-2:] != (len(draft.shape) - 1, 1):
        return None
    if not 0 < taps <= LARGEST_WINDOW or window.slides[-1].dilation != 1:
        return None
    *outer, (row, strides), channels = axes = axes_of(draft.shape, order, draft.arrays)
    width = choose_width(draft.terms, channels, target, registers=2)
    runs = dims.ceil_div(row, RUN), strides
    loops, items = Chunked.over(draft, [runs, *outer, channels], width, CHANNELS)
    kernel = SlidingKernel(draft.finish(axes), anchor, loops, draft.arguments.add(row))
    cycles = count(axes) * (draft.cycles + taps // 2) // min(width.lanes, 16)
    return Launch(kernel, draft.arguments, items, cycles)

"""The template for pooling and depthwise convolution with a small window that moves along a row.

For one vector of channels the weights stay in registers, and each column of the input is loaded
once and folded into all the results whose windows cover it.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from glassnet.codegen import functions
from glassnet.codegen.cpu.maps import Chunked
from glassnet.codegen.cpu.vectors import choose_width
from glassnet.codegen.loops import Builder, Reg
from glassnet.codegen.memory import axes_of, count
from glassnet.codegen.plan import Kernel
from glassnet.codegen.steps import Argument, KernelBuilder, Launch
from glassnet.codegen.target import Target
from glassnet.codegen.templates.formula import Draft, Formula, Term
from glassnet.codegen.templates.positions import Position
from glassnet.codegen.templates.windows import Sliding
from glassnet.graph import dims
from glassnet.graph.analyses.layout import Order, channels_last
from glassnet.graph.dtypes import BOOL
from glassnet.graph.primitives.reductions import identity

LARGEST_WINDOW = 49
RUN = 64
"""The most results in an item. What they read is still cached for the next vector of channels."""
CHANNELS = 64
"""The most channels in an item."""


class SlidingKernel(Kernel):
    """An item is a run of a row. A thread gets whole rows, as it does in the layers around it."""

    formula: Formula
    anchor: int
    loops: Chunked
    row: Argument

    def build(self, target: Target) -> Builder:
        b = KernelBuilder()
        self.loops.run(b, self.formula, self._run)
        return b

    def _run(self, outer: Position) -> None:
        b, (*before, run, channel) = outer.b, outer.coordinates

        def position(x: Reg) -> Position:
            return Position(
                b, self.formula, [*before, x, channel], outer.axis, outer.lanes, outer.mask
            )

        first = position(run * RUN)
        same_along_row = first.unchanged_along([-2])
        window = _Window(first, self.formula.terms[self.anchor])
        with b.loop(run * RUN, b.smaller((run + 1) * RUN, b.size(self.row))) as x:
            at = position(x)
            at.known = {**same_along_row, self.anchor: window.advance(at)}
            at.store_all()


class _Line(NamedTuple):
    """A part of the window that lies along the row. Outside the image it reads only padding."""

    data: Reg
    stride: Reg
    weights: list[Reg]


class _Window:
    """Holds the partial results of the windows that cover the next column, the earliest first."""

    def __init__(self, at: Position, term: Term) -> None:
        b = at.b
        self._window: Sliding = term.detail
        *others, self._along = self._window.slides
        self._nothing = b.constant(identity(self._window.fold, term.dtype), term.dtype, at.lanes)
        padding = b.stack(term.dtype, at.lanes)
        b.store(padding, self._nothing)
        stored = self._window.stored  # which is only narrower in sums, whose padding is zeros
        narrow_padding = b.pointer(b.address(padding), stored)

        self._lines: list[_Line] = []
        for taps in itertools.product(*(range(slide.kernel) for slide in others)):
            data, inside = at.locate(self._window.data, stored)[0], b.constant(True, BOOL)
            for tap, slide in zip(taps, others):
                place = at[slide.start] + tap * slide.dilation
                data += place * b.size(slide.data_stride)
                inside &= b.apply("below", place, b.size(slide.length))
            stride = b.select(inside, b.size(self._along.data_stride), 0)
            weights = self._weights(at, term, taps, inside, padding)
            self._lines.append(_Line(b.select(inside, data, narrow_padding), stride, weights))

        kernel, stride = self._along.kernel, self._along.stride
        self._totals = [b.variable(self._nothing) for _ in range(0, kernel, stride)]
        self._shared = max(kernel - stride, 0)
        self._fold_columns(at, range(self._shared))

    def advance(self, at: Position) -> Reg:
        """The result at `at`, which must be one further along the row at each call."""
        self._fold_columns(at, range(self._shared, self._along.kernel))
        result, *following = (total.get() for total in self._totals)
        for total, value in zip(self._totals, [*following, self._nothing]):
            total.set(value)
        return result

    def _weights(
        self, at: Position, term: Term, taps: Sequence[int], inside: Reg, padding: Reg
    ) -> list[Reg]:
        """Of one line. Outside the image they are zeros, so that not even an infinity counts."""
        if self._window.weight is None:
            return []
        b, (weight, step) = at.b, at.locate(self._window.weight, term.dtype)
        *strides, along = (b.size(slide.weight_stride) for slide in self._window.slides)
        weight += sum(tap * stride for tap, stride in zip(taps, strides))
        places = (b.select(inside, weight + x * along, padding) for x in range(self._along.kernel))
        return [at.load(place, step) for place in places]

    def _fold_columns(self, at: Position, columns: range) -> None:
        """Fold these columns of the window at `at` into all the results that they belong to."""
        b, along = at.b, self._along

        def fold(left: Reg, right: Reg) -> Reg:
            return functions.evaluate(b, self._window.fold, [right, left])

        for column in columns:
            place = at[along.start] + column
            with b.when(b.apply("below", place, b.size(along.length))):
                values = [b.load(data + place * n, at.lanes, at.mask) for data, n, _ in self._lines]
                values = [functions.cast(b, each, self._nothing.dtype) for each in values]
                for total, tap in zip(self._totals, range(column, -1, -along.stride)):
                    if self._window.weight is None:
                        total.set(fold(total.get(), functools.reduce(fold, values)))
                        continue
                    for value, line in zip(values, self._lines):
                        factors = value, line.weights[tap]
                        total.set(functions.evaluate(b, "fma", [*factors, total.get()]))


def sliding_launch(target: Target, draft: Draft, order: Order) -> Launch | None:
    """The launch for a draft whose anchor is a window, if this template suits it."""
    anchor = next(index for index, term in enumerate(draft.terms) if term.op == "anchor")
    window: Sliding = draft.terms[anchor].detail
    taps = math.prod(slide.kernel for slide in window.slides)
    if order != channels_last(draft.shape) or order[-2:] != (len(draft.shape) - 1, 1):
        return None
    if not 0 < taps <= LARGEST_WINDOW or window.slides[-1].dilation != 1:
        return None
    # The windows' starts are among the arrays, which keeps the row from merging with another loop.
    *outer, (row, strides), channels = axes = axes_of(draft.shape, order, draft.arrays)
    width = choose_width(draft.terms, channels, target, registers=2)
    runs = dims.ceil_div(row, RUN), strides
    loops, items = Chunked.over(draft, [*outer, runs, channels], width, CHANNELS)
    kernel = SlidingKernel(draft.finish(axes), anchor, loops, draft.arguments.add(row))
    cycles = count(axes) * (draft.cycles + taps // 2) // min(width.lanes, 16)
    return Launch(kernel, draft.arguments, items, cycles, positions=RUN * CHANNELS)

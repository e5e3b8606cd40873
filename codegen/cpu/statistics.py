"""The statistics of contiguous float32 elements, at about the speed at which they can be read.

Each block is swept once in float32. Where the sums show that to be too coarse, or an element not to
be finite, it is swept again with care. A second kernel merges the blocks.

What a fused kernel computes need not be stored for this. It is *tallied*: the kernel appends it to
a short array, which is summarised while it is in the cache.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from glassnet.codegen.cpu.products.tiles import Routine
from glassnet.codegen.cpu.vectors import Width, sweep
from glassnet.codegen.functions import fold_lanes
from glassnet.codegen.loops import Builder, Reg
from glassnet.codegen.memory import Buffer, Strided
from glassnet.codegen.plan import Kernel
from glassnet.codegen.steps import Argument, Arguments, KernelBuilder, Launch
from glassnet.codegen.target import Target
from glassnet.codegen.templates.emitter import Emitter
from glassnet.codegen.templates.formula import CURSORS
from glassnet.codegen.templates.positions import nest
from glassnet.graph import dims
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import FLOAT32, FLOAT64, INT32, INT64

BLOCK = 4096
FEWEST = 1024
"""Short items of a kernel are taken together, until they have about so many elements."""
SLACK = 64
"""The widest vector, of which a masked one is appended whole."""
SKEW = 16
"""Keeps the tallies of a kernel from sharing cache sets."""
_SMALLEST_SQUARES = 1e-25
"""Below this sum, squares that underflow may have mattered."""
_LARGEST_BIAS = 0.9
"""If the mean explains more of the squares than this, to subtract it would cancel."""


class Partial(NamedTuple):
    """Of a block, in float64. The first five are of its finite elements."""

    low: Reg
    high: Reg
    finite: Reg
    total: Reg
    spread: Reg
    """The sum of the squared distances from their mean."""
    zeros: Reg
    nans: Reg


_FIELDS = len(Partial._fields)


def add_statistics(emitter: Emitter, source: Strided, length: Dim, result: Strided) -> None:
    """Of `length` elements from the start of `source`, in the order of `statistics.summarize`."""
    assert source.buffer is not None
    blocks, arguments = dims.ceil_div(length, BLOCK), Arguments()
    partials, add = emitter.scratch(FLOAT64, blocks * _FIELDS), arguments.add
    kernel = StoredStatistics(
        add(source.buffer), add(source.offset), add(length), add(partials), add(BlockStatistics())
    )
    emitter.emit(Launch(kernel, arguments, blocks, length // 3))
    _merge(emitter, partials, 0, blocks, length, result)


def add_tallied(
    emitter: Emitter, inner: Launch, tallies: Sequence[tuple[Strided, Strided]]
) -> None:
    """Make a launch whose formula has `tallies`, and fill their rows."""
    together, count = dims.maximum(FEWEST // dims.maximum(inner.positions, 1), 1), len(tallies)
    items, room = dims.ceil_div(inner.items, together), together * inner.positions
    blocks, pitch = dims.ceil_div(room, BLOCK), dims.ceil_div(room, SLACK) * SLACK + SLACK + SKEW
    partials, arguments = emitter.scratch(FLOAT64, count * items * blocks * _FIELDS), Arguments()
    add, cursors = arguments.add, tallies[0][0].buffer
    assert cursors is not None
    kernel = Tallying(
        inner_items=add(inner.items),
        together=add(together),
        count=add(count),
        cursors=add(cursors),
        stages=add(emitter.scratch(FLOAT32, emitter.threads * count * pitch)),
        pitch=add(pitch),
        partials=add(partials),
        items=add(items),
        blocks=add(blocks),
        summarize=add(BlockStatistics()),
        inner=Routine.add(arguments, inner.kernel, inner.arguments),
    )
    cycles = inner.cycles + count * inner.items * inner.positions // 3
    emitter.emit(Launch(kernel, arguments, items, cycles, inner.computes))
    each = items * blocks
    for number, (_, row) in enumerate(tallies):
        _merge(emitter, partials, number * each, each, dims.product(row.shape), row)


def _merge(
    emitter: Emitter, partials: Buffer, first: Dim, blocks: Dim, length: Dim, row: Strided
) -> None:
    assert row.buffer is not None
    arguments = Arguments()
    places = partials, first * _FIELDS, blocks, length, row.buffer, row.offset
    emitter.emit(Launch(MergedStatistics(*map(arguments.add, places)), arguments, 1, blocks * 20))


class StoredStatistics(Kernel):
    array: Argument
    offset: Argument
    length: Argument
    partials: Argument
    summarize: Argument

    def build(self, target: Target) -> Builder:
        b = KernelBuilder()
        source = b.array(self.array, FLOAT32) + b.size(self.offset)
        with b.loop(b.begin, b.end) as block:
            row = b.array(self.partials, FLOAT64) + block * _FIELDS
            left = b.size(self.length) - block * BLOCK
            b.call(b.size(self.summarize), source + block * BLOCK, left, row)
        return b


class Tallying(Kernel):
    """An item is some items of another kernel, and then the statistics of what those appended."""

    inner_items: Argument
    together: Argument
    count: Argument
    cursors: Argument
    stages: Argument
    """Where each worker's elements of each tally wait, `pitch` apart."""
    pitch: Argument
    partials: Argument
    items: Argument
    blocks: Argument
    """How many partials an item has for each tally."""
    summarize: Argument
    inner: Routine

    def build(self, target: Target) -> Builder:
        b = KernelBuilder()
        together, count, blocks = map(b.size, (self.together, self.count, self.blocks))
        cursors = b.array(self.cursors, INT64) + b.worker * CURSORS

        def stage(tally: Reg) -> Reg:
            return b.array(self.stages, FLOAT32) + (b.worker * count + tally) * b.size(self.pitch)

        with b.loop(b.begin, b.end) as item:
            with b.loop(0, count) as tally:
                b.store(cursors + tally, b.address(stage(tally)))
            stop = b.smaller((item + 1) * together, b.size(self.inner_items))
            self.inner.call(b, item * together, stop)
            with nest(b, [count, blocks]) as (tally, block):
                start = stage(tally) + block * BLOCK
                left = b.larger(b.load(cursors + tally) - b.address(start), 0) // FLOAT32.itemsize
                number = (tally * b.size(self.items) + item) * blocks + block
                row = b.array(self.partials, FLOAT64) + number * _FIELDS
                b.call(b.size(self.summarize), start, left, row)
        return b


class BlockStatistics(Kernel):
    """`summarize(start, length, row)` stores the `Partial` of the first block of those elements."""

    def build(self, target: Target) -> Builder:
        b, lanes = Builder(parameters=3), target.lanes(FLOAT32)
        start, length, row = b.parameters
        block = _Block(b, b.pointer(start, FLOAT32), b.smaller(length, BLOCK))
        partial, is_good = block.quickly(2 * lanes)
        _store(b, b.pointer(row, FLOAT64), partial)
        with b.when(~is_good):
            _store(b, b.pointer(row, FLOAT64), block.carefully(lanes))
        return b


class _Block(NamedTuple):
    b: Builder
    start: Reg
    length: Reg

    def quickly(self, lanes: int) -> tuple[Partial, Reg]:
        """And whether it can be trusted."""
        b = self.b

        def step(x: Reg, is_inside: Reg | None, *so_far: Reg) -> list[Reg]:
            low, high, total, squares, zeros = so_far
            ranked = x if is_inside is None else b.select(is_inside, x, math.nan)
            sums = total + x, b.apply("fma", x, x, squares), _counted(zeros, ranked.equals(0))
            return [_lower(ranked, low), _higher(ranked, high), *sums]

        starts = [b.constant(x, FLOAT32, lanes) for x in (math.inf, -math.inf, 0, 0)]
        low, high, *sums = self._folded(step, *starts, b.constant(0, INT32, lanes))
        low, high = _extremes(b, low, high)
        total, squares, zeros = (_sum(b, each) for each in sums)
        count, none = b.convert(self.length, FLOAT64), b.constant(0, FLOAT64)
        bias = total * total / b.select(count > 0, count, 1)
        is_good = (squares > _SMALLEST_SQUARES) & (squares < math.inf)
        is_good = (is_good & (bias < squares * _LARGEST_BIAS)) | zeros.equals(count)
        return Partial(low, high, count, total, squares - bias, zeros, none), is_good

    def carefully(self, lanes: int) -> Partial:
        b = self.b

        def finite(x: Reg, is_inside: Reg | None) -> Reg:
            is_finite = (x - x).equals(0)
            return is_finite if is_inside is None else is_finite & is_inside

        def survey(x: Reg, is_inside: Reg | None, *so_far: Reg) -> list[Reg]:
            low, high, total, count, zeros, nans = so_far
            ranked = b.select(is_finite := finite(x, is_inside), x, math.nan)
            return [
                _lower(ranked, low), _higher(ranked, high),
                total + b.convert(b.select(is_finite, x, 0), FLOAT64), _counted(count, is_finite),
                _counted(zeros, ranked.equals(0)), _counted(nans, x.differs(x)),
            ]  # fmt: skip

        def deviate(x: Reg, is_inside: Reg | None, spread: Reg) -> list[Reg]:
            gap = b.select(finite(x, is_inside), b.convert(x, FLOAT64) - total / count, 0)
            return [b.apply("fma", gap, gap, spread)]

        ends = [b.constant(x, FLOAT32, lanes) for x in (math.inf, -math.inf)]
        wide, none = b.constant(0, FLOAT64, lanes), b.constant(0, INT32, lanes)
        low, high, *sums = self._folded(survey, *ends, wide, none, none, none)
        total, count, zeros, nans = (_sum(b, each) for each in sums)
        (spread,) = self._folded(deviate, wide)
        return Partial(*_extremes(b, low, high), count, total, _sum(b, spread), zeros, nans)

    def _folded(self, step: Callable[..., Sequence[Reg]], *initial: Reg) -> list[Reg]:
        """`step` takes a vector, its mask if it is padded with zeros, and the last results."""
        b, lanes = self.b, initial[0].lanes
        variables = list(map(b.variable, initial))

        def vector(position: Reg, mask: Reg | None) -> None:
            x = b.load(self.start + position, lanes, mask)
            for variable, value in zip(variables, step(x, mask, *(v.get() for v in variables))):
                variable.set(value)

        sweep(b, b.constant(0), self.length, Width(lanes, ragged=True), vector)
        return [each.get() for each in variables]


class MergedStatistics(Kernel):
    partials: Argument
    first: Argument
    blocks: Argument
    length: Argument
    array: Argument
    offset: Argument

    def build(self, target: Target) -> Builder:
        b = KernelBuilder()
        length, partials = b.size(self.length), b.array(self.partials, FLOAT64) + b.size(self.first)

        def folded(step: Callable[..., Sequence[Reg]], *initial: float) -> list[Reg]:
            variables = [b.variable(b.constant(each, FLOAT64)) for each in initial]
            with b.loop(0, b.size(self.blocks)) as number:
                part = Partial(*(b.load(partials + number * _FIELDS + at) for at in range(_FIELDS)))
                for variable, value in zip(variables, step(part, *(v.get() for v in variables))):
                    variable.set(value)
            return [each.get() for each in variables]

        def merge(part: Partial, low: Reg, high: Reg, *sums: Reg) -> list[Reg]:
            added = (one + other for one, other in zip(part[2:], sums))
            return [_lower(part.low, low), _higher(part.high, high), *added]

        def between(part: Partial, spread: Reg) -> list[Reg]:
            gap = part.total / part.finite - mean
            return [spread + b.select(part.finite > 0, part.finite * gap * gap, 0)]

        whole = Partial(*folded(merge, math.inf, -math.inf, 0, 0, 0, 0, 0))
        mean = whole.total / whole.finite
        deviation = b.apply("sqrt", (whole.spread + folded(between, 0)[0]) / whole.finite)
        ends = (b.select(whole.finite > 0, each, math.nan) for each in (whole.low, whole.high))
        infinities = b.convert(length, FLOAT64) - whole.finite - whole.nans
        row = b.array(self.array, FLOAT64) + b.size(self.offset)
        _store(b, row, [*ends, mean, deviation, whole.zeros, whole.nans, infinities])
        return b


def _lower(x: Reg, low: Reg) -> Reg:
    """It passes over a NaN in `x`, as one instruction does."""
    return x.builder.select(x < low, x, low)


def _higher(x: Reg, high: Reg) -> Reg:
    return x.builder.select(x > high, x, high)


def _counted(count: Reg, holds: Reg) -> Reg:
    return count + count.builder.convert(holds, INT32)


def _extremes(b: Builder, low: Reg, high: Reg) -> tuple[Reg, Reg]:
    low, high = fold_lanes(b, "minimum", low), fold_lanes(b, "maximum", high)
    return b.convert(low, FLOAT64), b.convert(high, FLOAT64)


def _sum(b: Builder, lanes: Reg) -> Reg:
    return fold_lanes(b, "add", b.convert(lanes, FLOAT64))


def _store(b: Builder, row: Reg, numbers: Sequence[Reg]) -> None:
    for at, number in enumerate(numbers):
        b.store(row + at, number)

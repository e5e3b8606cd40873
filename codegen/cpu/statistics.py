"""The statistics of contiguous float32 elements, at about the speed at which they can be read.

Each block is swept once in float32. Where the sums show that to be too coarse, or an element not to
be finite, it is swept again with care. A second kernel merges the blocks.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from glassnet.codegen.cpu.vectors import Width, sweep
from glassnet.codegen.functions import fold_lanes
from glassnet.codegen.loops import Builder, Reg
from glassnet.codegen.memory import Strided
from glassnet.codegen.plan import Kernel
from glassnet.codegen.steps import Argument, Arguments, KernelBuilder, Launch
from glassnet.codegen.target import Target
from glassnet.codegen.templates.emitter import Emitter
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import FLOAT32, FLOAT64, INT32

BLOCK = 4096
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
    blocks = (length + BLOCK - 1) // BLOCK
    partials = emitter.scratch(FLOAT64, blocks * _FIELDS)
    for kernel, array, items, cycles in (
        (BlockStatistics, source, blocks, length // 3),
        (MergedStatistics, result, 1, blocks * 20),
    ):
        assert array.buffer is not None
        arguments = Arguments()
        places = map(arguments.add, (array.buffer, array.offset, length, partials))
        emitter.emit(Launch(kernel(*places), arguments, items, cycles))


class _OverBlocks(Kernel):
    array: Argument
    offset: Argument
    length: Argument
    partials: Argument


class BlockStatistics(_OverBlocks):
    def build(self, target: Target) -> Builder:
        b, lanes = KernelBuilder(), target.lanes(FLOAT32)
        source = b.array(self.array, FLOAT32) + b.size(self.offset)
        with b.loop(b.begin, b.end) as number:
            length = b.smaller(b.size(self.length) - number * BLOCK, BLOCK)
            block = _Block(b, source + number * BLOCK, length)
            row = b.array(self.partials, FLOAT64) + number * _FIELDS
            partial, is_good = block.quickly(2 * lanes)
            _store(b, row, partial)
            with b.when(~is_good):
                _store(b, row, block.carefully(lanes))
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
        bias = total * total / count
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


class MergedStatistics(_OverBlocks):
    def build(self, target: Target) -> Builder:
        b = KernelBuilder()
        length, partials = b.size(self.length), b.array(self.partials, FLOAT64)

        def folded(step: Callable[..., Sequence[Reg]], *initial: float) -> list[Reg]:
            variables = [b.variable(b.constant(each, FLOAT64)) for each in initial]
            with b.loop(0, (length + BLOCK - 1) // BLOCK) as number:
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

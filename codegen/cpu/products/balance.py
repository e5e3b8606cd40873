"""Tells whether Winograd's algorithm is as good as a direct sum, for the operands at hand.

A direct sum's error follows the products that enter it. Winograd's follows every pixel of a patch
times every tap of a filter. The two are alike as long as the operands are *balanced*:

- every window of a patch holds about as much as the others, in several channels that count;
- every filter uses all nine taps, and the channels that carry the data;
- the weights are not small integers, whose direct sums would be exact.

The weights are surveyed when they are packed, which leaves two numbers for each channel: the least
and the most that a filter gives it, as a multiple of that filter's average. The data is weighed by
those, patch by patch.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from glassnet.codegen.cpu.products.patches import InputImage, Patch
from glassnet.codegen.cpu.vectors import sweep
from glassnet.codegen.functions import fold_lanes
from glassnet.codegen.loops import Builder, Reg
from glassnet.codegen.memory import Strided
from glassnet.codegen.plan import Kernel
from glassnet.codegen.steps import Argument, Arguments, KernelBuilder, Launch
from glassnet.codegen.target import Target
from glassnet.codegen.templates.emitter import Emitter
from glassnet.codegen.templates.positions import unravel
from glassnet.graph import dims
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import FLOAT32, INT32
from glassnet.graph.ir import Value
from glassnet.graph.primitives.contraction import Convolution

PIXEL_RATIO = 12
"""By how much the fullest part of a patch may exceed the emptiest."""
CHANNEL_RATIO = 512
"""The same, between the filters that make the most and the least of the patch's channels."""
LONE_RATIO = 8
"""By how much a part of a patch may exceed what is left of it without its fullest channel."""
TAP_RATIO = 16
"""By how much a filter's heaviest tap may exceed its lightest, over all channels."""
EXACT_STEPS = 2**22
"""A filter is taken for scaled integers if its magnitudes add up to no more steps of its lowest
bit. Whole numbers may add up to more, since data with zeros leaves some of them out."""
FAINTEST = 2.0**-100
"""A filter with less in all, such as one that has decayed in training, counts as zero."""
_HUGE = 2.0**127


def windows_are_filled(value: Value) -> Dim:
    """Positive if padding leaves each window 2x2 pixels. With fewer, too little enters its sum."""
    assert isinstance(value.primitive, Convolution)
    margins: list[Dim] = []
    for window, length in zip(value.primitive.windows, value.operands[0].shape[2:]):
        spacing, after = window.dilation, window.reach - window.before - length
        margins += spacing - window.before, spacing - after, length - 2 * spacing
    return functools.reduce(dims.minimum, margins) + 1


class _Range:
    """The smallest and the largest of some magnitudes."""

    def __init__(self, b: Builder) -> None:
        self.low, self.high = (b.variable(b.constant(x, FLOAT32)) for x in (math.inf, 0))

    def include(self, low: Reg, high: Reg) -> None:
        self.low.set(_lesser(self.low.get(), low))
        self.high.set(_greater(self.high.get(), high))

    def is_narrow(self) -> Reg:
        return self.high.get() * (1 / PIXEL_RATIO) <= self.low.get()


def is_balanced(b: KernelBuilder, patch: Patch, survey: Argument) -> Reg:
    """Weighs the patch in squares of 2x2 pixels, as each window contains a whole one of those."""
    columns = [patch.pair(1, x) for x in range(0, patch.size, 2)]
    by_least, by_most = _Range(b), _Range(b)
    with b.loop(0, patch.size, 2) as top:
        squares = [[patch.pixel(y, x) for y in patch.pair(0, top) for x in xs] for xs in columns]
        for least_lanes, most_lanes in _weighed(b, patch.image, squares, survey):
            least, most = fold_lanes(b, "add", least_lanes), fold_lanes(b, "add", most_lanes)
            # A lone product may happen to meet a weight near zero, so the others must count too.
            others = least - fold_lanes(b, "maximum", least_lanes)
            by_least.include(_lesser(least, others * LONE_RATIO), least)
            by_most.include(most, most)
    suits_all_filters = by_most.high.get() * (1 / CHANNEL_RATIO) <= by_least.low.get()
    return by_least.is_narrow() & by_most.is_narrow() & suits_all_filters


def _weighed(
    b: KernelBuilder, image: InputImage, squares: Sequence[Sequence[Reg]], survey: Argument
) -> list[list[Reg]]:
    """For each square its magnitudes times either row of the survey, summed lane by lane."""
    channels, lanes = b.size(image.channels), image.width.lanes
    rows = b.array(survey, FLOAT32), b.array(survey, FLOAT32) + channels
    totals = [[b.variable(b.constant(0, FLOAT32, lanes)) for _ in rows] for _ in squares]

    def weigh(channel: Reg, mask: Reg | None) -> None:
        shares = [b.load(row + channel, lanes, mask) for row in rows]
        for square, own in zip(squares, totals):
            magnitude = _sum(b.apply("abs", b.load(at + channel, lanes, mask)) for at in square)
            for total, share in zip(own, shares):
                total.set(b.apply("fma", magnitude, share, total.get()))

    sweep(b, b.constant(0), channels, image.width, weigh)
    return [[total.get() for total in own] for own in totals]


class _Filters(NamedTuple):
    """Rows of numbers with a column for each filter, to the end of the last panel."""

    buffer: Argument
    channels: Argument
    columns: Argument
    lanes: int

    def magnitudes(self, b: KernelBuilder, channel: Reg) -> Reg:
        """What each filter's nine weights for `channel` add up to."""
        return b.array(self.buffer, FLOAT32) + channel * b.size(self.columns)

    def corners(self, b: KernelBuilder, channel: Reg) -> Reg:
        """The same, if all were like the lightest 2x2 of them, which a square may meet."""
        return self.magnitudes(b, b.size(self.channels) + channel)

    def averages(self, b: KernelBuilder) -> Reg:
        """The mean of `magnitudes` over the channels, negated if the filter is not balanced."""
        return self.corners(b, b.size(self.channels))


class FilterSurveyKernel(Kernel):
    """Fills `filters` from packed weights. An item is one vector of filters."""

    packed: Argument
    panel_width: Argument
    filters: _Filters

    def build(self, target: Target) -> Builder:
        b, filters, lanes = KernelBuilder(), self.filters, self.filters.lanes
        channels, width = b.size(filters.channels), b.size(self.panel_width)
        with b.loop(b.begin * lanes, b.end * lanes, lanes) as first:
            panel, column = unravel(first, [b.size(filters.columns), width])
            weights = b.array(self.packed, FLOAT32) + (panel * 9 * channels * width + column)
            taps = [b.variable(b.constant(0, FLOAT32, lanes)) for _ in range(9)]
            step = b.variable(b.constant(math.inf, FLOAT32, lanes))
            with b.loop(0, channels) as channel:
                places = (weights + channel * width + tap * channels * width for tap in range(9))
                magnitudes = [b.apply("abs", b.load(place, lanes)) for place in places]
                for tap, magnitude in zip(taps, magnitudes):
                    tap.set(tap.get() + magnitude)
                step.set(functools.reduce(_lesser, [*map(_lowest_bit, magnitudes), step.get()]))
                b.store(filters.magnitudes(b, channel) + first, _sum(magnitudes))
                b.store(filters.corners(b, channel) + first, _lightest_corner(magnitudes) * (9 / 4))
            totals = [tap.get() for tap in taps]
            lightest, heaviest = (functools.reduce(pick, totals) for pick in (_lesser, _greater))
            total = _sum(totals)
            is_real = (step.get() < 1) & (total > step.get() * EXACT_STEPS)
            suits = (heaviest <= lightest * TAP_RATIO) & is_real
            finite = _lesser(total, b.constant(_HUGE, FLOAT32, lanes))
            average = b.select(total > FAINTEST, finite / b.convert(channels, FLOAT32), 0)
            b.store(filters.averages(b) + first, b.select(suits, average, -average))
        return b


class ChannelSurveyKernel(Kernel):
    """Finds the least and the most that any filter gives a channel. An item is one channel."""

    filters: _Filters
    survey: Argument

    def build(self, target: Target) -> Builder:
        b, filters, lanes = KernelBuilder(), self.filters, self.filters.lanes
        with b.loop(b.begin, b.end) as channel:
            least, most = (b.variable(b.constant(x, FLOAT32, lanes)) for x in (math.inf, 0))
            with b.loop(0, b.size(filters.columns), lanes) as first:
                average = b.load(filters.averages(b) + first, lanes)
                low, high = (
                    b.load(row(b, channel) + first, lanes) / average
                    for row in (filters.corners, filters.magnitudes)
                )
                is_zero = average.equals(0)
                least.set(_lesser(least.get(), b.select(is_zero, math.inf, low)))
                most.set(_greater(most.get(), b.select(is_zero, 0, b.apply("abs", high))))
            highest = fold_lanes(b, "maximum", most.get())
            # An unbalanced filter leaves nothing, which only a patch of zeros can live up to.
            lowest = _greater(fold_lanes(b, "minimum", least.get()), b.lift(0, FLOAT32))
            place = b.array(self.survey, FLOAT32) + channel
            b.store(place, _lesser(lowest, highest))
            b.store(place + b.size(filters.channels), highest)
        return b


def surveyed(emitter: Emitter, weight: Value, packed: Strided, lanes: int) -> Strided:
    """The least and the most for each channel of `weight`, from its panels."""
    _, panels, _, _, channels, width, _ = packed.shape
    survey, columns = emitter.derived(weight, (2, channels), FLOAT32), panels * width
    table = emitter.scratch(FLOAT32, (2 * channels + 1) * columns)
    assert packed.buffer is not None and survey.buffer is not None

    def filters(arguments: Arguments) -> _Filters:
        return _Filters(
            arguments.add(table), arguments.add(channels), arguments.add(columns), lanes
        )

    first, second, vectors = Arguments(), Arguments(), columns // lanes
    by_filter = FilterSurveyKernel(first.add(packed.buffer), first.add(width), filters(first))
    by_channel = ChannelSurveyKernel(filters(second), second.add(survey.buffer))
    emitter.emit(Launch(by_filter, first, vectors, 30 * vectors * channels))
    emitter.emit(Launch(by_channel, second, channels, 6 * vectors * channels))
    return survey


def _lightest_corner(taps: Sequence[Reg]) -> Reg:
    pairs = {at: taps[at] + taps[at + 1] for at in (0, 1, 3, 4, 6, 7)}
    return functools.reduce(_lesser, (pairs[at] + pairs[at + 3] for at in (0, 1, 3, 4)))


def _lowest_bit(magnitude: Reg) -> Reg:
    """What its lowest set bit is worth, or at least half of that in a power of two. For 0, inf."""
    b, bits = magnitude.builder, magnitude.builder.reinterpret(magnitude, INT32)
    return b.select(magnitude > 0, magnitude - b.reinterpret(bits & (bits - 1), FLOAT32), math.inf)


def _sum(terms: Iterable[Reg]) -> Reg:
    return functools.reduce(operator.add, terms)


# One instruction each. They may drop a NaN, but that shows in the convolution's results.
def _lesser(left: Reg, right: Reg) -> Reg:
    return left.builder.select(left < right, left, right)


def _greater(left: Reg, right: Reg) -> Reg:
    return left.builder.select(left > right, left, right)

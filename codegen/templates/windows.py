"""Windows over an image: as a fold at each position, or as the rows of a matrix."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from glassnet.codegen import functions
from glassnet.codegen.loops import Reg
from glassnet.codegen.memory import Axis, Strided, collapse
from glassnet.codegen.steps import Argument
from glassnet.codegen.templates.emitter import Emitter
from glassnet.codegen.templates.formula import Term, ValueDraft
from glassnet.codegen.templates.positions import Position
from glassnet.graph import dims
from glassnet.graph.analyses.layout import channels_last
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import BOOL, INT64, DType
from glassnet.graph.ir import Value
from glassnet.graph.primitives.contraction import Convolution
from glassnet.graph.primitives.reductions import Fold, identity
from glassnet.graph.primitives.views import replaced
from glassnet.graph.primitives.windows import ReduceWindows, Window

LARGEST_UNROLLED = 25


class Slide(NamedTuple):
    """One axis of a sliding window."""

    start: int
    """The term that gives the window's first position."""
    length: Argument
    kernel: int
    stride: int
    dilation: int
    data_stride: Argument
    weight_stride: Argument


class Sliding(NamedTuple):
    """The anchor of a pooling or, with a weight, of a depthwise convolution."""

    fold: Fold
    stored: DType
    """That of the data."""
    data: int
    weight: int | None
    slides: tuple[Slide, ...]


def fold_window(at: Position, term: Term) -> Reg:
    """The value of an anchor that `define_window` has made."""
    b, window = at.b, term.detail
    total = b.variable(b.constant(identity(window.fold, term.dtype), term.dtype, at.lanes))
    starts = [at[slide.start] for slide in window.slides]

    def visit(taps: list[Reg]) -> None:
        data, step = at.locate(window.data, window.stored)
        data += sum(start * b.size(s.data_stride) for start, s in zip(starts, window.slides))
        data += sum(k * s.dilation * b.size(s.data_stride) for k, s in zip(taps, window.slides))
        if window.weight is None:
            total.set(functions.evaluate(b, window.fold, [at.load(data, step), total.get()]))
            return
        weight, weight_step = at.locate(window.weight, term.dtype)
        weight += sum(k * b.size(s.weight_stride) for k, s in zip(taps, window.slides))
        factors = [functions.cast(b, at.load(data, step), term.dtype), at.load(weight, weight_step)]
        total.set(functions.evaluate(b, "fma", [*factors, total.get()]))

    def clipped() -> None:
        with contextlib.ExitStack() as loops:
            visit([loops.enter_context(b.loop(*each)) for each in ranges])

    ranges, inside = [], b.constant(True, BOOL)
    for start, slide in zip(starts, window.slides):
        first, stop = (
            (b.larger(edge - start, 0) + slide.dilation - 1) // slide.dilation
            for edge in (b.constant(0), b.size(slide.length))
        )
        ranges.append((first, b.smaller(stop, slide.kernel)))
        inside &= first.equals(0) & (stop >= slide.kernel)
    kernel = [slide.kernel for slide in window.slides]
    if math.prod(kernel) > LARGEST_UNROLLED:
        clipped()
        return total.get()
    with b.when(inside):
        for taps in itertools.product(*map(range, kernel)):
            visit(list(map(b.constant, taps)))
    with b.otherwise():
        clipped()
    return total.get()


def define_window(emitter: Emitter, draft: ValueDraft, value: Value) -> None:
    """Add a pooling, or a depthwise convolution, as the anchor of `draft`."""
    primitive, add = value.primitive, draft.arguments.add
    assert isinstance(primitive, (ReduceWindows, Convolution))
    data, still = emitter.stored(value.operands[0]), (0,) * value.ndim
    if data.strides[1] != 1 and data.shape[1] != 1:  # the channels are what is vectorised
        data = emitter.rearranged(value.operands[0], channels_last(data.shape))
    weight, weight_array = None, None
    if isinstance(primitive, Convolution):
        weight = emitter.rearranged(value.operands[1], (*range(1, value.ndim), 0))
        weight_array = draft.array(Strided(weight.buffer, 0, value.shape, replaced(still, 1, 1)))
    axes = []
    for axis, window in enumerate(primitive.windows, start=2):
        starts = Strided(None, -window.before, value.shape, replaced(still, axis, window.stride))
        axes.append(
            Slide(
                draft.load(starts, INT64),
                add(data.shape[axis]),
                window.kernel,
                window.stride,
                window.dilation,
                add(data.strides[axis]),
                add(weight.strides[axis] if weight else 0),
            )
        )
    image = draft.array(data._replace(shape=value.shape, strides=data.strides[:2] + still[2:]))
    fold = primitive.fold if isinstance(primitive, ReduceWindows) else "add"
    sliding = Sliding(fold, data.dtype, image, weight_array, tuple(axes))
    draft.define(value, Term("anchor", value.dtype, detail=sliding))


class Unfolded:
    """An image's windows as a matrix that is never built: a row for each, and a column for a tap.

    Its axes have a stride for the address, and one for each of `bounds`: a coordinate, with its
    first value and its limit, outside which an element counts as zero.
    """

    def __init__(self, data: Strided, windows: Sequence[Window]) -> None:
        self._data, self._windows = data, dict(enumerate(windows, start=2))
        axes = self._windows.items()
        self._checked = [axis for axis, w in axes if not w.stays_inside(data.shape[axis])]
        self.bounds = [(-self._windows[axis].before, data.shape[axis]) for axis in self._checked]
        padding = dims.total(w.before * data.strides[axis] for axis, w in axes)
        self.corner = data._replace(offset=data.offset - padding)
        steps = [self._along(axis, w.steps, w.stride) for axis, w in axes]
        self.pixels = collapse([self._along(0, data.shape[0], 1), *steps])

    def taps(self, order: Sequence[int], channels: Dim) -> list[Axis]:
        """The kernel's axes and so many channels, in this order of the image's axes."""
        sizes = {axis: (w.kernel, w.dilation) for axis, w in self._windows.items()}
        return collapse([self._along(axis, *sizes.get(axis, (channels, 1))) for axis in order])

    def _along(self, axis: int, extent: Dim, step: int) -> Axis:
        coordinates = (step * (axis == each) for each in self._checked)
        return extent, (self._data.strides[axis] * step, *coordinates)

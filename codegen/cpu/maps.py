"""The template for elementwise groups, and for those that start with a sliding window."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from glassnet.codegen import functions
from glassnet.codegen.cpu.machine import Machine
from glassnet.codegen.cpu.vectors import Position, Width, choose_width, sweep, walk
from glassnet.codegen.formula import Draft, Formula, Term
from glassnet.codegen.loops import Builder, Reg
from glassnet.codegen.memory import Axis, Strided, axes_of, count
from glassnet.codegen.steps import Argument, KernelBuilder, Launch
from glassnet.codegen.target import Target
from glassnet.graph import dims
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import BOOL, INT64
from glassnet.graph.ir import Value
from glassnet.graph.passes.layout import Order, row_major
from glassnet.graph.primitives.contraction import Convolution
from glassnet.graph.primitives.reductions import Fold, identity
from glassnet.graph.primitives.views import replaced
from glassnet.graph.primitives.windows import ReduceWindows

CHUNK = 4096
"""A long innermost loop is cut into pieces of this length, which threads can share."""
STRIDED_CHUNK = 64
"""Short enough that the cache lines which a strided piece touches are still there for the next."""
LARGEST_UNROLLED = 25


class Slide(NamedTuple):
    """One axis of a sliding window."""

    start: int
    """The term that gives the window's first position."""
    length: Argument
    kernel: int
    dilation: int
    data_stride: Argument
    weight_stride: Argument


class Sliding(NamedTuple):
    """The anchor of a pooling or, with a weight, of a depthwise convolution."""

    fold: Fold
    data: int
    weight: int | None
    slides: tuple[Slide, ...]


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


@dataclass(frozen=True)
class MapKernel:
    formula: Formula
    loops: Chunked

    def build(self, target: Target) -> Builder:
        b = KernelBuilder()
        self.loops.run(b, self.formula, self._body)
        return b

    def _body(self, at: Position) -> None:
        for index, term in enumerate(self.formula.terms):
            if term.op == "anchor":
                at.known[index] = _slide(at, term)
            elif term.op == "scatter":
                at.scatter(term)
        at.store_all()


def _slide(at: Position, term: Term) -> Reg:
    b, window = at.b, term.detail
    total = b.variable(b.constant(identity(window.fold, term.dtype), term.dtype, at.lanes))
    starts = [at[slide.start] for slide in window.slides]

    def visit(taps: list[Reg]) -> None:
        data, step = at.locate(window.data, term.dtype)
        data += sum(start * b.size(s.data_stride) for start, s in zip(starts, window.slides))
        data += sum(k * s.dilation * b.size(s.data_stride) for k, s in zip(taps, window.slides))
        if window.weight is None:
            total.set(functions.evaluate(b, window.fold, [at.load(data, step), total.get()]))
            return
        weight, weight_step = at.locate(window.weight, term.dtype)
        weight += sum(k * b.size(s.weight_stride) for k, s in zip(taps, window.slides))
        factors = [at.load(data, step), at.load(weight, weight_step)]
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


def define_window(machine: Machine, draft: Draft, value: Value) -> None:
    """Add a pooling, or a depthwise convolution, as the anchor of `draft`."""
    primitive, add = value.primitive, draft.arguments.add
    assert isinstance(primitive, (ReduceWindows, Convolution))
    data, still = machine.stored(value.operands[0]), (0,) * value.ndim
    weight, weight_array = None, None
    if isinstance(primitive, Convolution):
        weight = machine.rearranged(value.operands[1], (*range(1, value.ndim), 0))
        weight_array = draft.array(Strided(weight.buffer, 0, value.shape, replaced(still, 1, 1)))
    slides = []
    for axis, window in enumerate(primitive.windows, start=2):
        starts = Strided(None, -window.before, value.shape, replaced(still, axis, window.stride))
        slides.append(
            Slide(
                draft.load(starts, INT64),
                add(data.shape[axis]),
                window.kernel,
                window.dilation,
                add(data.strides[axis]),
                add(weight.strides[axis] if weight else 0),
            )
        )
    image = draft.array(data._replace(shape=value.shape, strides=data.strides[:2] + still[2:]))
    fold = primitive.fold if isinstance(primitive, ReduceWindows) else "add"
    sliding = Sliding(fold, image, weight_array, tuple(slides))
    draft.define(value, Term("anchor", value.dtype, detail=sliding))


def map_launch(target: Target, draft: Draft, order: Order) -> Launch:
    axes = axes_of(draft.shape, order, draft.arrays)
    window = next((term.detail for term in draft.terms if term.op == "anchor"), None)
    # All lanes must share one window, so only the channels can be vectorised.
    if not axes or (window and draft.shape[1] == 1):
        axes.append(draft.once)
    width = choose_width(draft.terms, axes[-1], target, registers=4 if window else 2)
    strided = any(stride not in (0, 1) for stride in axes[-1][1])
    loops, items = Chunked.over(
        draft, axes, width, STRIDED_CHUNK if strided and axes[1:] else CHUNK
    )
    taps = math.prod(slide.kernel for slide in window.slides) if window else 0
    cycles = count(axes) * (draft.cycles + taps) // min(width.lanes, 16)
    return Launch(MapKernel(draft.finish(axes), loops), draft.arguments, items, cycles)


def scatter_launch(target: Target, draft: Draft, value: Value, result: Strided) -> Launch:
    """Add a scatter's values into `result`. One thread does it, so the order is always the same."""
    indices = tuple(map(draft.read, value.operands[1:]))
    index_arrays = len(draft.arrays)
    old = draft.add(draft.indexed("gather", value.dtype, result, indices))
    draft.add(Term("scatter", value.dtype, (old, draft.read(value.operands[0]))))
    axes = axes_of(draft.shape, row_major(draft.shape), draft.arrays) or [draft.once]
    # Lanes must not meet: they share their indices, and walk along the result.
    *index_strides, own = axes[-1][1][: index_arrays + 1]
    apart = own != 0 and all(stride == 0 for stride in index_strides)
    width = choose_width(draft.terms, axes[-1], target, registers=2) if apart else Width(1, False)
    loops, items = Chunked.over(draft, axes, width, CHUNK)
    return Launch(MapKernel(draft.finish(axes), loops), draft.arguments, items, cycles=0)

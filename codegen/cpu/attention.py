"""The template for attention. An item is a few queries of one head, one to each lane.

So a product's rows are keys or features, which are read where they lie, nothing is packed but the
item's queries, and reductions need no work across lanes. Only the item's own scores are stored.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from glassnet.codegen import functions
from glassnet.codegen.cpu.products.tiles import TALLEST
from glassnet.codegen.cpu.reductions import Rows, varying, with_kept, worth_keeping
from glassnet.codegen.cpu.vectors import walk
from glassnet.codegen.loops import Builder, Reg
from glassnet.codegen.memory import Strided, axes_of, count
from glassnet.codegen.steps import Argument, KernelBuilder, Launch
from glassnet.codegen.target import Target
from glassnet.codegen.templates.choosing import add_first
from glassnet.codegen.templates.emitter import Copy, Emitter
from glassnet.codegen.templates.formula import Draft, Term
from glassnet.codegen.templates.positions import Position
from glassnet.codegen.templates.sweeps import sweep_numbers
from glassnet.graph import dims
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import FLOAT32, INT32
from glassnet.graph.ir import Value
from glassnet.graph.primitives.composites import Attention
from glassnet.graph.primitives.views import Broadcast, behind_views, repeated_scalar

KEYS_AT_ONCE = 64
"""The weights and values of so many stay in the level 1 cache while all features go by."""


class _Matrix(NamedTuple):
    """One of an item's operands."""

    first: Reg
    down: Reg
    across: Reg


class _Matrices(NamedTuple):
    buffer: Argument
    offset: Argument
    strides: tuple[Argument, ...]

    def at(self, b: KernelBuilder, leading: Sequence[Reg]) -> _Matrix:
        *steps, down, across = map(b.size, self.strides)
        offset = sum(map(Reg.__mul__, leading, steps), b.size(self.offset))
        return _Matrix(b.array(self.buffer, FLOAT32) + offset, down, across)


class AttentionKernel(Rows):
    """The formula's loops are the leading ones, the queries and the keys."""

    weight: int
    """The term that the values are multiplied by. The first is the score."""
    kept: tuple[tuple[int, Argument], ...]
    leading: tuple[Argument, ...]
    sizes: tuple[Argument, ...]
    """Of queries, depth, keys and features."""
    operands: tuple[_Matrices, ...]
    """Queries, keys, values and results."""
    scratch: tuple[Argument, ...]
    """For each thread's queries, scores and results, with a row of `lanes` for each position."""
    lanes: int
    height: int

    @property
    def variant(self) -> str:
        return str(self.lanes)

    def build(self, target: Target) -> Builder:
        b, lanes = KernelBuilder(), self.lanes
        count, depth, length, features = map(b.size, self.sizes)
        packed, scores, sums = (
            b.array(buffer, FLOAT32) + b.worker * (size + self.height) * lanes
            for buffer, size in zip(self.scratch, (depth, length, features))
        )
        extents = [*map(b.size, self.leading), (count + lanes - 1) // lanes]
        with walk(b, extents, b.begin, b.end) as (_, (*leading, panel)):
            queries, keys, values, results = (each.at(b, leading) for each in self.operands)
            first, used = panel * lanes, b.smaller(count - panel * lanes, lanes)
            with b.when(used < lanes), b.loop(0, depth) as k:
                b.store(packed + k * lanes, b.constant(0, FLOAT32, lanes))
            with b.loop(0, used) as lane, b.loop(0, depth) as k:
                source = queries.first + (first + lane) * queries.down + k * queries.across
                b.store(packed + lane + k * lanes, b.load(source))
            self._multiply(
                b, _Matrix(keys.first, keys.across, keys.down), length, depth, packed, scores, None
            )
            self._weigh(b, [*leading, first], used, scores)
            with b.loop(0, b.larger(length, 1), KEYS_AT_ONCE) as key:
                some = _Matrix(values.first + key * values.down, values.across, values.down)
                taken = b.smaller(length - key, KEYS_AT_ONCE)
                self._multiply(b, some, features, taken, scores + key * lanes, sums, key > 0)
            with b.loop(0, used) as lane, b.loop(0, features) as k:
                place = results.first + (first + lane) * results.down + k * results.across
                b.store(place, b.load(sums + lane + k * lanes))
        return b

    def _multiply(
        self,
        b: Builder,
        left: _Matrix,
        rows: Reg,
        depth: Reg,
        right: Reg,
        sums: Reg,
        resumes: Reg | None,
    ) -> None:
        """The last tile repeats the last row, into the room that `sums` has to spare."""
        lanes = self.lanes
        with b.loop(0, rows, self.height) as top:
            starts = [
                left.first + b.smaller(top + n, rows - 1) * left.down for n in range(self.height)
            ]
            places = [sums + (top * lanes + n * lanes) for n in range(self.height)]
            totals = [b.variable(b.constant(0, FLOAT32, lanes)) for _ in places]
            if resumes is not None:
                with b.when(resumes):
                    for total, place in zip(totals, places):
                        total.set(b.load(place, lanes))
            step = b.variable(0)
            with b.loop(0, depth * lanes, lanes) as k:
                line, offset = b.load(right + k, lanes), step.get()
                for total, start in zip(totals, starts):
                    factors = b.load(start + offset), line
                    total.set(functions.evaluate(b, "fma", [*factors, total.get()]))
                step.set(offset + left.across)
            for total, place in zip(totals, places):
                b.store(place, total.get())

    def _weigh(self, b: KernelBuilder, corner: Sequence[Reg], used: Reg, scores: Reg) -> None:
        """Turn the scores into weights, in their place."""
        lanes, length, axis = self.lanes, b.size(self.sizes[2]), len(corner) - 1
        mask = b.lane_numbers(lanes, INT32) < b.convert(used, INT32)
        row = Position(b, self.formula, corner, axis, lanes, mask)

        def each_position(number: int, body: Callable[[Position], None]) -> None:
            with b.loop(0, length) as key:
                at = Position(b, self.formula, [*corner, key], axis, lanes, mask)
                at.known[0] = b.load(scores + key * lanes, lanes)
                with_kept(at, self.kept, (b.worker * length + key) * lanes, None, number, body)

        def finish(at: Position) -> None:
            at.known.update(row.known)
            b.store(scores + at.coordinates[-1] * lanes, b.splat(at[self.weight], lanes))

        self.sweeps(row, lanes, each_position, lambda fold, total: total)
        each_position(max(sweep_numbers(self.formula.terms)), finish)


def add_attention(emitter: Emitter, value: Value, result: Strided) -> None:
    """Few queries, as in decoding, get one vector, and others as many as the registers allow.

    If there are even fewer than heads that share their keys and values, those heads fill the lanes.
    """
    attention, native = value.primitive, min(emitter.target.lanes(FLOAT32), 16)
    assert isinstance(attention, Attention)
    draft = emitter.draft(attention.scores.shape)
    draft.define(attention.scores, Term("anchor", FLOAT32))
    for inner, outer in zip(attention.body.inputs[3:], value.operands[3:]):
        if repeated_scalar(outer) is None:
            draft.alias(inner, draft.load(_by_keys(emitter, outer), outer.dtype))
        else:
            draft.alias(inner, draft.read(outer))
    for step in attention.steps:
        if not isinstance(step.primitive, Broadcast):
            draft.compute(step)
    weight, arrays = (
        draft.read(attention.steps[-1]),
        [*map(emitter.stored, value.operands[:3]), result],
    )

    def add(lanes: int, axis: int) -> None:
        launch = _launch(emitter, draft.fork(), weight, arrays, lanes, lanes // native, axis)
        launch.computes = [value]
        emitter.emit(launch)

    *heads, own = range(value.ndim - 1)
    queries, (_, keys, values, _) = result.shape[own], arrays
    shared = [
        a for a in heads if result.shape[a] != 1 and keys.strides[a] == values.strides[a] == 0
    ]
    forms = [(queries - native, max(2 * native, 16), own)]
    forms += [(result.shape[axis] - queries, native, axis) for axis in shared[-1:]]
    forms.append((1, native, own))
    add_first(emitter, [(pays, functools.partial(add, *form)) for pays, *form in forms])


def _by_keys(emitter: Emitter, mask: Value) -> Strided:
    """Where a mask is, with neighbouring queries side by side. All layers share such a copy."""
    found = emitter.locate(mask)
    if found.buffer is None or found.strides[-2] in (0, 1):
        return found
    own = found._replace(
        shape=tuple(1 if s == 0 else n for n, s in zip(found.shape, found.strides))
    )
    swapped = [*range(mask.ndim - 2), mask.ndim - 1, mask.ndim - 2]
    source = own.transposed(swapped)

    def fill() -> Strided:
        copy = emitter.derived(behind_views(mask), source.shape)
        with emitter.filling(copy):
            emitter.copy(source, copy)
        return copy

    return emitter.shared(Copy(behind_views(mask), "by keys", source), fill).transposed(swapped)


def _launch(
    emitter: Emitter,
    draft: Draft,
    weight: int,
    arrays: Sequence[Strided],
    lanes: int,
    vectors: int,
    axis: int,
) -> Launch:
    """The lanes run along `axis`, which changes places with that of the queries."""
    add, rank, own = draft.arguments.add, len(draft.shape) - 2, len(draft.arrays)
    order = [{axis: rank, rank: axis}.get(each, each) for each in range(rank + 2)]
    shape = [draft.shape[each] for each in order]
    read = [x._replace(shape=draft.shape).transposed(order) for x in draft.arrays]
    # Keys and values have no axis of queries, and stand still along the one that takes its place.
    arrays = [arrays[0].transposed(order), *arrays[1:3], arrays[3].transposed(order)]
    (queries, depth), (length, features) = arrays[0].shape[-2:], arrays[2].shape[-2:]
    leading = axes_of(tuple(shape), range(rank), [*read, *arrays])
    last = [(shape[a], tuple(x.strides[a] for x in read)) for a in (rank, rank + 1)]
    height = min((emitter.target.registers - vectors - 1) // vectors, TALLEST)

    def room(size: Dim, term: int = 0) -> Argument:
        return add(emitter.scratch(draft.terms[term].dtype, emitter.threads * size * lanes))

    def matrices(number: int, array: Strided) -> _Matrices:
        assert array.buffer is not None
        strides = *(each[own + number] for _, each in leading), *array.strides[-2:]
        return _Matrices(add(array.buffer), add(array.offset), tuple(map(add, strides)))

    varies = varying(draft, last[1:])
    kernel = AttentionKernel(
        draft.finish([*leading, *last]), (), frozenset(), weight,
        tuple((term, room(length, term)) for term in worth_keeping(draft.terms, varies)),
        tuple(add(extent) for extent, _ in leading),
        tuple(map(add, (queries, depth, length, features))),
        tuple(map(matrices, range(4), arrays)),
        tuple(room(size + height) for size in (depth, length, features)),
        lanes, height,
    )  # fmt: skip
    items = count(leading) * dims.ceil_div(queries, lanes)
    cycles = items * vectors * length * ((depth + features) // 2 + draft.cycles)
    return Launch(kernel, draft.arguments, items, cycles)

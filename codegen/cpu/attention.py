"""The template for attention. An item is a few queries of one head, one to each lane.

So a product's rows are keys or features, and reductions need no work across lanes. Only the item's
own scores are stored. Each product takes the block of keys that a sweep has in the level 1 cache.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from glassnet.codegen.cpu.products import micro_kernels
from glassnet.codegen.cpu.products.micro_kernels import MicroKernel
from glassnet.codegen.cpu.products.strips import Matrix, Strip
from glassnet.codegen.cpu.reductions import Rows, varying, with_kept, worth_keeping
from glassnet.codegen.loops import Builder, Reg
from glassnet.codegen.memory import Strided, axes_of, count
from glassnet.codegen.plan import Kernel
from glassnet.codegen.steps import Argument, KernelBuilder, Launch, Size
from glassnet.codegen.target import Target
from glassnet.codegen.templates.attention import draft_weights
from glassnet.codegen.templates.choosing import add_first
from glassnet.codegen.templates.emitter import Copy, Emitter, Tally
from glassnet.codegen.templates.formula import Draft, Term
from glassnet.codegen.templates.positions import Position, unravel
from glassnet.codegen.templates.sweeps import sweep_numbers
from glassnet.graph import dims
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import FLOAT32, INT32
from glassnet.graph.ir import Value
from glassnet.graph.primitives.composites import Attention
from glassnet.graph.primitives.reductions import identity
from glassnet.graph.primitives.views import behind_views

TILES_IN_A_BLOCK = 8


class _Matrices(NamedTuple):
    buffer: Argument
    offset: Argument
    strides: tuple[Size, ...]

    def at(self, b: KernelBuilder, leading: Sequence[Reg]) -> Matrix:
        *steps, down, across = map(b.size, self.strides)
        offset = sum(map(Reg.__mul__, leading, steps), b.size(self.offset))
        return Matrix(b.array(self.buffer, FLOAT32) + offset, down, across)


class _Room(NamedTuple):
    """Scratch, of which each thread has `size` words."""

    buffer: Argument
    size: Argument

    def own(self, b: KernelBuilder) -> Reg:
        return b.array(self.buffer, FLOAT32) + b.worker * b.size(self.size)


class AttentionKernel(Rows):
    """The formula's loops are the leading ones, the queries and the keys."""

    weight: int
    """The term that the values are multiplied by. The first is the score."""
    kept: tuple[tuple[int, Argument], ...]
    leading: tuple[Argument, ...]
    sizes: tuple[Argument, ...]
    """Of queries, depth, keys and features."""
    operands: tuple[_Matrices, ...]
    """Queries, keys, values and results, each with a row for a position."""
    panels: tuple[_Room, ...]
    """For an item's queries, scores and results."""
    copies: tuple[_Room, ...]
    """For a head's keys and values, unless they are read where they lie."""
    strip: Strip

    @property
    def variant(self) -> str:
        return str(self.strip.lanes)

    def trial(self, target: Target) -> Kernel | None:
        return self.strip.micro.trial(target)

    def nothing(self, b: Builder, fold: Term, lanes: int) -> Reg:
        """Wider sums would gain nothing, as the second product adds as many terms in float32."""
        return b.constant(identity(fold.detail, fold.dtype), fold.dtype, lanes)

    def build(self, target: Target) -> Builder:
        b, strip, lanes = KernelBuilder(), self.strip, self.strip.lanes
        count, depth, length, features = map(b.size, self.sizes)
        asked, _, sums = (each.own(b) for each in self.panels)
        items = (count + lanes - 1) // lanes
        with b.loop(b.begin // items, (b.end + items - 1) // items) as head:
            leading = unravel(head, list(map(b.size, self.leading)))
            queries, keys, values, results = (each.at(b, leading) for each in self.operands)
            if self.copies:
                keys = strip.packed_across(b, target, keys, length, depth, self.copies[0].own(b))
                values = strip.packed_down(
                    b, target, values, length, features, self.copies[1].own(b)
                )
            start = head * items
            with b.loop(b.larger(b.begin - start, 0), b.smaller(b.end - start, items)) as item:
                first, used = item * lanes, b.smaller(count - item * lanes, lanes)
                strip.fill(b, target, queries.below(first), used, depth, asked)
                self._attend(b, target, [*leading, first], used, keys, values)
                strip.empty(b, sums, used, features, results.below(first))
        return b

    def _attend(
        self,
        b: KernelBuilder,
        target: Target,
        corner: Sequence[Reg],
        used: Reg,
        keys: Matrix,
        values: Matrix,
    ) -> None:
        """Turn a panel of queries into one of results."""
        strip, lanes, axis = self.strip, self.strip.lanes, len(corner) - 1
        _, depth, length, features = map(b.size, self.sizes)
        queries, scores, sums = (each.own(b) for each in self.panels)
        mask = b.lane_numbers(lanes, INT32) < b.convert(used, INT32)
        row = Position(b, self.formula, corner, axis, lanes, mask)
        block = strip.height * TILES_IN_A_BLOCK
        weights, own = b.stack(FLOAT32, block * lanes), b.worker * b.size(self.panels[1].size)

        def visit(first: Reg, taken: Reg, number: int, body: Callable[[Position], None]) -> None:
            with b.loop(first, first + taken) as key:
                at = Position(b, self.formula, [*corner, key], axis, lanes, mask)
                at.known[0] = b.load(scores + key * lanes, lanes)
                with_kept(at, self.kept, own + key * lanes, None, number, body)

        def each_position(number: int, body: Callable[[Position], None]) -> None:
            with b.loop(0, length, block) as first:
                taken = b.smaller(length - first, block)
                if number == 0:
                    into = scores + first * lanes
                    strip.multiply(b, target, keys.below(first), taken, depth, queries, into)
                visit(first, taken, number, body)

        self.sweeps(row, lanes, each_position, lambda fold, total: total)
        with b.loop(0, b.larger(length, 1), block) as first:

            def weigh(at: Position) -> None:
                at.known.update(row.known)
                place = weights + (at.coordinates[-1] - first) * lanes
                b.store(place, b.splat(at[self.weight], lanes))

            taken = b.smaller(length - first, block)
            visit(first, taken, max(sweep_numbers(self.formula.terms)), weigh)
            strip.narrow(b, target, weights, taken)
            some = values.below(first // strip.micro.depth).transposed
            strip.multiply(b, target, some, features, taken, weights, sums, resumes=first > 0)


def add_attention(
    emitter: Emitter,
    value: Value,
    result: Strided,
    tally: Tally,
    emit: Callable[[Launch, Draft], None],
) -> None:
    """Few queries, as in decoding, get one vector, and others as many as the registers allow.

    If there are even fewer than heads that share their keys and values, those heads fill the lanes.
    """
    attention, native = value.primitive, min(emitter.target.lanes(FLOAT32), 16)
    assert isinstance(attention, Attention)
    draft, weight = draft_weights(emitter, value, functools.partial(_by_keys, emitter))
    tally(draft)
    arrays = [*map(emitter.stored, value.operands[:3]), result]
    micro = micro_kernels.for_dtypes(emitter.target, attention.factors, attention.factors, FLOAT32)

    def add(lanes: int, axis: int) -> None:
        emit(_launch(emitter, draft.fork(), weight, arrays, micro, lanes, axis), draft)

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


def _successors(terms: Sequence[Term], weight: int) -> list[int]:
    """Terms that take the scores' place, because later sweeps need nothing else that was there."""
    ready, scored = sweep_numbers(terms), {0}
    for index, term in enumerate(terms):
        if term.op != "reduce" and not scored.isdisjoint(term.operands):
            scored.add(index)
    reads = [(weight, max(ready))]
    for term, number in zip(terms, ready):  # a fold reads in the sweep before it is ready
        reads += [(each, number - (term.op == "reduce")) for each in term.operands]
    found = []
    for number in range(max(ready)):
        needed = {x for x, later in reads if x in scored and ready[x] <= number < later}
        if len(needed) == 1:
            found += [x for x in needed - {0} if (ready[x], terms[x].dtype) == (number, FLOAT32)]
    return found


def _launch(
    emitter: Emitter,
    draft: Draft,
    weight: int,
    arrays: Sequence[Strided],
    micro: MicroKernel,
    lanes: int,
    axis: int,
) -> Launch:
    """The lanes run along `axis`, which changes places with that of the queries."""
    add, rank, own = draft.arguments.add, len(draft.shape) - 2, len(draft.arrays)
    order = [{axis: rank, rank: axis}.get(each, each) for each in range(rank + 2)]
    shape = [draft.shape[each] for each in order]
    read = [x._replace(shape=draft.shape).transposed(order) for x in draft.arrays]
    # Keys and values have no axis of queries, and stand still along the one that takes its place.
    keys = arrays[1].transposed([*range(rank), rank + 1, rank])
    arrays = [arrays[0].transposed(order), keys, arrays[2], arrays[3].transposed(order)]
    (queries, depth), (length, features) = arrays[0].shape[-2:], arrays[2].shape[-2:]
    leading = axes_of(tuple(shape), range(rank), [*read, *arrays])
    last = [(shape[a], tuple(x.strides[a] for x in read)) for a in (rank, rank + 1)]
    strip = Strip.fitting(micro, lanes, emitter.target)

    def room(size: Dim) -> _Room:
        size = dims.ceil_div(size, lanes) * lanes
        return _Room(add(emitter.scratch(FLOAT32, emitter.threads * size)), add(size))

    def matrices(number: int, array: Strided) -> _Matrices:
        assert array.buffer is not None
        *steps, across = [each[own + number] for _, each in leading] + list(array.strides[-2:])
        strides: list[Size] = [*map(add, steps), draft.arguments.stride(across)]
        return _Matrices(add(array.buffer), add(array.offset), tuple(strides))

    # Many queries pay for dense copies: heads that lie between others use few sets of a cache.
    is_copied = strip.vectors > 1 or micro.depth > 1
    copied = length * strip.steps(depth), strip.steps(length) * features
    rows = [(size + strip.height) * lanes for size in (depth, length, features)]
    panels = tuple(map(room, rows))
    kept = dict.fromkeys(_successors(draft.terms, weight), panels[1].buffer)
    for term in worth_keeping(draft.terms, varying(draft, last[1:])):
        if term not in kept:
            kept[term] = add(emitter.scratch(draft.terms[term].dtype, emitter.threads * rows[1]))
    kernel = AttentionKernel(
        draft.finish([*leading, *last]), (), frozenset(), weight, tuple(kept.items()),
        tuple(add(extent) for extent, _ in leading),
        tuple(map(add, (queries, depth, length, features))),
        tuple(map(matrices, range(4), arrays)),
        panels,
        tuple(map(room, copied)) if is_copied else (),
        strip,
    )  # fmt: skip
    items = count(leading) * dims.ceil_div(queries, lanes)
    cycles = items * strip.vectors * length * ((depth + features) // 2 + draft.cycles)
    return Launch(kernel, draft.arguments, items, cycles, positions=lanes * length)

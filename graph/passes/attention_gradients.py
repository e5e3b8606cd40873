"""Computes the gradient of attention for a block of queries at a time, from scores made anew.

All that backward does with scores works on each query's row by itself, and ends in products that
either keep the queries or sum over them. So it can be a loop, and forward need store no scores.
"""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from glassnet.graph import dims, ir, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Dim
from glassnet.graph.ir import Graph, Value
from glassnet.graph.passes.attention import is_batched, keeps_rows, leading_to, rows_before, swapped
from glassnet.graph.passes.rewriting import contains
from glassnet.graph.primitives.contraction import MatMul
from glassnet.graph.primitives.views import Broadcast, Reshape, Transpose, repeated_scalar

BLOCK = 128
"""The most queries in a block."""
MOST_STORED = 512 * 512
"""Up to so many scores of a head are stored after all, which saves an eighth of the time.

A guard decides that, and no step, because the two forms hand different values to backward.
"""


class _End(NamedTuple):
    """A product that has `rows`, or their transpose, on one `side`."""

    product: Value
    side: int
    rows: Value

    @property
    def is_transposed(self) -> bool:
        return self.product.operands[self.side] is not self.rows

    @property
    def sums_queries(self) -> bool:
        return bool(self.side) != self.is_transposed


class _Loop(NamedTuple):
    ends: Sequence[_End]
    steps: Sequence[Value]
    """What leads to them with a row for each query, operands first."""

    @property
    def operands(self) -> list[Value]:
        others = [end.product.operands[1 - end.side] for end in self.ends]
        read = [*others, *(x for step in self.steps for x in step.operands)]
        return [each for each in read if each not in self.steps]


def block_attention_gradients(graph: Graph) -> Graph:
    if graph.forward_outputs is None or not contains(graph, (MatMul,)):
        return graph
    loops = list(_loops(graph, graph.outputs[: graph.forward_outputs]))
    loop_of = {end.product: loop for loop in loops for end in loop.ends}
    copies: dict[Value, Value] = {value: value for value in graph.inputs}

    def copy(values: Sequence[Value]) -> None:
        for value in (each for each in values if each not in copies):
            if loop := loop_of.get(value):
                copy(ir.ancestors(loop.operands, known=copies))
                with ir.attributed_to(value.origin):
                    copies.update(_in_blocks(loop, copies))
            else:
                copies[value] = value.with_operands(tuple(map(copies.__getitem__, value.operands)))

    copy(graph.values if loops else ())
    return graph.rebuilt(copies) if loops else graph


def _loops(graph: Graph, early: Sequence[Value]) -> Iterator[_Loop]:
    """No loop needs the result of one that starts later, or its own."""
    needed = [value for at, value in enumerate(graph.outputs) if at not in graph.taps]
    forward = ir.ancestors(x for at, x in enumerate(early) if at not in graph.taps)
    users: dict[Value, list[Value | None]] = collections.defaultdict(list)
    for value in ir.ancestors(needed):
        for operand in dict.fromkeys(value.operands):
            users[operand].append(value)
    for value in needed:
        users[value].append(None)

    in_forward, loops = set(forward), []
    for product in filter(is_batched, forward):
        region = rows_before(product)
        ends = _ends(region[0], product, users, in_forward) if region else []
        if ends and not sizes.at_least(MOST_STORED, dims.product(ends[0].rows.shape[1:])):
            loops.append(_Loop(ends, _steps(ends)))
    products = collections.Counter(end.product for loop in loops for end in loop.ends)
    for loop in loops:
        own = [end.product for end in loop.ends]
        later = ir.ancestors(loop.operands, ir.OlderThan(min(each.serial for each in own)))
        if (
            loop.steps
            and not any(map(products.get, later))
            and all(products[each] == 1 for each in own)
        ):
            yield loop


def _ends(
    scores: Value,
    product: Value,
    users: Mapping[Value, Sequence[Value | None]],
    forward: Collection[Value],
) -> list[_End]:
    """Where the scores lead, beside forward's `product`. Nowhere, if any way ends otherwise."""
    seen, waiting, ends = {scores, product}, [scores], []
    while waiting:
        rows = waiting.pop()
        for user in users[rows]:
            if user is not None and keeps_rows(user, scores):
                waiting += [user] * (user not in seen)
                seen.add(user)
            elif user is not product:
                is_transposed = user is not None and user.primitive == Transpose(swapped(3))
                for end in users[user] if user is not None and is_transposed else [user]:
                    if end is None or end in forward or not is_batched(end):
                        return []
                    side = end.operands.index(user if is_transposed else rows)
                    ends.append(_End(end, side, rows))
    return ends if all(end.rows.shape == scores.shape for end in ends) else []


def _steps(ends: Sequence[_End]) -> list[Value]:
    scores = ends[0].rows
    found = leading_to([end.rows for end in ends], scores)
    is_product = {x for x in found if is_batched(x) and x.shape == scores.shape}
    return [x for x in found if x in is_product or keeps_rows(x, scores)]


def _in_blocks(loop: _Loop, copies: Mapping[Value, Value]) -> Iterator[tuple[Value, Value]]:
    """What stands for each end. The last block may repeat the last query, to no effect."""
    queries = loop.ends[0].rows.shape[1]
    blocks = dims.ceil_div(queries, BLOCK)
    size = dims.ceil_div(queries, dims.maximum(blocks, 1))
    summed = [end for end in loop.ends if end.sums_queries]
    kept = [end for end in loop.ends if not end.sums_queries]

    def step(totals: list[Value], items: list[Value]) -> tuple[list[Value], list[Value]]:
        block = _Block(items[0], size, copies)
        for value in loop.steps:
            block.add(value)
        parts = [block.product(end, queries) for end in summed]
        return list(map(Value.__add__, totals, parts)), [
            block.product(end, queries) for end in kept
        ]

    zeros = [p.full(end.product.shape, 0, end.product.dtype) for end in summed]
    totals, stacks = p.scan(step, zeros, [p.iota(blocks * size).reshape(blocks, size)])
    yield from zip((end.product for end in summed), totals)
    for end, stack in zip(kept, stacks):
        axis, shape = 1 + end.side, list(end.product.shape)
        shape[axis] = blocks * size
        yield end.product, p.narrow(p.move_axis(stack, 0, axis).reshape(*shape), axis, 0, queries)


class _Block:
    """Values for the queries with these `numbers`."""

    def __init__(self, numbers: Value, size: Dim, copies: Mapping[Value, Value]) -> None:
        self._numbers, self._size, self._copies = numbers, size, copies
        self._made: dict[Value, Value] = {}

    def add(self, step: Value) -> None:
        first, *others = step.operands
        with ir.attributed_to(step.origin):
            if isinstance(step.primitive, MatMul):
                made = self._part(first) @ self._copies[others[0]]
            elif isinstance(step.primitive, (Reshape, Broadcast)):
                made = type(step.primitive)(self._shape(step))(self._part(first))
            else:
                made = step.primitive(*map(self._part, step.operands))
        self._made[step] = made

    def product(self, end: _End, queries: Dim) -> Value:
        with ir.attributed_to(end.product.origin):
            rows, other = self._part(end.rows), self._copies[end.product.operands[1 - end.side]]
            if end.sums_queries:
                axis = 1 + end.side
                is_real = p.along(self._numbers < p.scalar(queries, self._numbers.dtype), axis, 3)
                other = p.where(is_real, p.take(other, self._numbers, axis), 0)
            rows = rows.transpose(*swapped(3)) if end.is_transposed else rows
            return other @ rows if end.side else rows @ other

    def _part(self, value: Value) -> Value:
        if value not in self._made:
            if (scalar := repeated_scalar(self._copies[value])) is None:
                self._made[value] = p.take(self._copies[value], self._numbers, -2)
            else:
                self._made[value] = p.broadcast_to(scalar, self._shape(value))
        return self._made[value]

    def _shape(self, value: Value) -> tuple[Dim, ...]:
        return *value.shape[:-2], self._size, value.shape[-1]

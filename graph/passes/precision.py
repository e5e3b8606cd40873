"""Passes about reals of 16 bits: where they are rounded, and which products read them as such."""

from __future__ import annotations

from collections.abc import Sequence

from glassnet.graph.dtypes import FLOAT16, FLOAT32, DType, is_half, named
from glassnet.graph.ir import Graph, Type, Value, by_age
from glassnet.graph.passes.rewriting import rewrite
from glassnet.graph.primitives.composites import Attention
from glassnet.graph.primitives.contraction import THIN, Convolution, MatMul, with_depth_in
from glassnet.graph.primitives.elementwise import Cast, Map
from glassnet.graph.primitives.indexing import Gather
from glassnet.graph.primitives.sources import Constant, Input
from glassnet.graph.primitives.views import (
    Broadcast,
    Concatenate,
    Reshape,
    View,
    Widened,
    repeated_scalar,
)

UNROUNDED = "__unrounded__"
"""The attribute of a node whose float16 results may be passed on as the float32 that they were."""


def skip_roundings(graph: Graph) -> Graph:
    """Readers get such results in float32. So do taps, or they would not show what is read."""
    wide: dict[Value, Value] = {}

    def widened(value: Value) -> Value:
        return wide.get(value, value).astype(FLOAT32) if value.dtype == FLOAT16 else value

    def rule(value: Value) -> Value | None:
        if isinstance(value.primitive, Cast) and (source := value.operands[0]) in wide:
            return wide[source].astype(value.dtype)
        if value.dtype != FLOAT16:
            return None
        if isinstance(value.primitive, Cast) and value.origin and UNROUNDED in value.origin.attrs:
            wide[value] = value.operands[0].astype(FLOAT32)
        elif _moves(value) and not wide.keys().isdisjoint(value.operands):
            wide[value] = value.primitive(*map(widened, value.operands))
        return None

    if not any(value.dtype == FLOAT16 for value in graph.values):
        return graph
    graph = rewrite(graph, rule)
    shown = (wide.get(x, x) if at in graph.taps else x for at, x in enumerate(graph.outputs))
    return graph._replace(outputs=tuple(shown))


def narrow_products(graph: Graph) -> Graph:
    """Both factors are read in 16 bits. No result changes, as their product sums in float32."""
    halves = {value.dtype for value in graph.values if is_half(value.dtype)}

    def rule(value: Value) -> Value | None:
        if isinstance(value.primitive, Attention):
            return _attending_to_halves(value.primitive, value.operands)
        for dtype in halves if _is_dense_product(value) else ():
            left, right = (_as_halves(each, dtype) for each in value.operands)
            if left is not None and right is not None:
                return value.primitive(left, right)
        return None

    return rewrite(graph, rule)


def _attending_to_halves(attention: Attention, operands: Sequence[Value]) -> Value | None:
    """If it rounds its factors anyway, or if they are all halves, its weights too."""
    factors, others, weights = operands[:3], operands[3:], attention.steps[-1]
    if factors[0].dtype != FLOAT32:
        return None
    if attention.factors != FLOAT32:
        return attention(*(_rounded(each, attention.factors) for each in factors), *others)
    if not (isinstance(weights.primitive, Cast) and is_half(dtype := weights.operands[0].dtype)):
        return None
    halves = [x for each in factors if (x := _as_halves(each, dtype)) is not None]
    return attention._replace(factors=dtype)(*halves, *others) if len(halves) == 3 else None


def _rounded(value: Value, dtype: DType) -> Value:
    """Before any views, so that it fuses with what computes `value`, and repeats nothing."""
    if isinstance(value.primitive, View):
        return value.primitive(_rounded(value.operands[0], dtype))
    return value.astype(dtype)


def widen_on_loading(graph: Graph) -> Graph:
    """A given bias of halves then needs no launch of its own."""

    def loaded(value: Value) -> Value:
        match value.primitive:
            case Broadcast() | Reshape() if (
                source := loaded(*value.operands)
            ) not in value.operands:
                return value.primitive(source)
            case Cast() if value.dtype == FLOAT32 and is_half((source := value.operands[0]).dtype):
                return Widened()(source) if isinstance(source.primitive, Input) else value
        return value

    def rule(value: Value) -> Value | None:
        if not isinstance(value.primitive, Map):
            return None
        operands = tuple(loaded(x) if _is_spread(x) else x for x in value.operands)
        return None if operands == value.operands else value.primitive(*operands)

    return rewrite(graph, rule) if any(is_half(x.dtype) for x in graph.inputs) else graph


def _is_spread(value: Value) -> bool:
    return isinstance(value.primitive, Broadcast) and repeated_scalar(value) is None


def narrow_weights(graph: Graph, rounds: bool, pairs: int) -> Graph:
    """For tiles that widen a right factor as they read it.

    Args:
        rounds: whether float32 factors become bfloat16. If not, no result changes.
        pairs: the depth of the target's instruction for two bfloat16 factors, or 0 for none.
    """
    halves = {value.dtype for value in graph.values if is_half(value.dtype)}

    def rule(value: Value) -> Value | None:
        product = value.primitive
        if not (isinstance(product, (MatMul, Convolution)) and _is_dense_product(value)):
            return None
        left, right = value.operands
        found = (x for dtype in halves if (x := _as_halves(right, dtype)) is not None)
        if (weight := next(found, None)) is None:
            if not rounds or (isinstance(product, MatMul) and right.ndim == 3):
                return None
            weight = right.astype(named("bfloat16"))
        product = product._replace(accumulator=FLOAT32)
        channels = right.shape[1 if isinstance(product, Convolution) else -2]
        if (
            pairs
            and weight.dtype != FLOAT16
            and not (isinstance(channels, int) and channels < THIN)
        ):
            data = left.astype(weight.dtype) if rounds else _as_halves(left, weight.dtype)
            if data is not None:
                return product(*with_depth_in(pairs, product, data, weight))
        return product(left, weight)

    return rewrite(graph, rule) if rounds or halves else graph


def _is_dense_product(value: Value) -> bool:
    is_plain = all(each.dtype == FLOAT32 for each in (value, *value.operands))
    return is_plain and value.primitive.is_product and not value.primitive.slides(value)


def _moves(value: Value) -> bool:
    """Whether each of its elements is one of an operand's."""
    is_choice = value.primitive == Map("select")
    return is_choice or isinstance(value.primitive, (View, Concatenate, Gather))


def _as_halves(value: Value, dtype: DType) -> Value | None:
    """`value` in `dtype`, if it only rearranges zeros and arrays that were widened from that."""
    narrow: dict[Value, Value] = {}
    waiting, moves = [value], set[Value]()
    while waiting:
        each = waiting.pop()
        if each in moves or each in narrow:
            continue
        match each.primitive:
            case Cast() if each.operands[0].dtype == dtype:
                narrow[each] = each.operands[0]
            case Constant(data) if each.dtype == FLOAT32 and not any(data):
                narrow[each] = each.astype(dtype)
            case View() | Concatenate() | Gather():
                moves.add(each)
                waiting += (x for x in each.operands if x.dtype == each.dtype)
            case _:
                return None
    for each in sorted(moves, key=by_age):
        operands = tuple(narrow.get(x, x) for x in each.operands)
        narrow[each] = Value(each.primitive, operands, Type(each.shape, dtype))
    return narrow[value]

"""Finds attention by its shape: two batched products, with work on whole rows between them.

What that work is does not matter, so any scale, mask, cap or guard against NaN is a part of it.
"""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence

from glassnet.graph import dims, ir
from glassnet.graph import primitives as p
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import FLOAT32, DType
from glassnet.graph.ir import Graph, Value
from glassnet.graph.passes.rewriting import contains, with_bodies
from glassnet.graph.primitives.composites import Attention, Inside
from glassnet.graph.primitives.contraction import MatMul
from glassnet.graph.primitives.elementwise import Elementwise, Map
from glassnet.graph.primitives.reductions import Reduce
from glassnet.graph.primitives.views import (
    Broadcast,
    Reshape,
    Transpose,
    behind_views,
    literal,
    repeated_scalar,
)

MOST_STEPS = 64


def fuse_attention(graph: Graph, factors: DType = FLOAT32, tallies: bool = False) -> Graph:
    """Only where nothing else needs the scores. Both products round their operands to `factors`.

    A tap of the scores computes them once more, unless the kernel `tallies` their statistics.
    """
    if not contains(graph, (MatMul,)):
        return graph
    needed = [value for at, value in enumerate(graph.outputs) if at not in graph.taps]
    readers = collections.Counter(needed)
    for value in (reached := ir.ancestors(needed)):
        readers.update(value.operands)
    regions = {x: found for x in reached if is_batched(x) and (found := _region(x, readers))}
    scores = {region[0] for region in regions.values()}
    copies: dict[Value, Value] = {value: value for value in graph.inputs}
    shown: dict[Value, Value] = {}
    for value in (each for each in graph.values if each not in copies):
        operands = tuple(map(copies.__getitem__, value.operands))
        primitive = with_bodies(value.primitive, lambda body: fuse_attention(body, factors))
        if value in regions:
            with ir.attributed_to(value.origin):
                copies[value], inner = _fused(value, regions[value], copies, factors)
            shown.update(inner if tallies else ())
        elif value in scores:
            with ir.attributed_to(value.origin):
                copies[value] = primitive(*(_rounded(each, factors) for each in operands))
        elif regions or primitive != value.primitive or operands != value.operands:
            copies[value] = value.with_operands(operands, primitive)
        else:
            copies[value] = value
    return graph if all(copies[x] is x for x in graph.outputs) else graph.rebuilt(copies | shown)


def is_batched(value: Value) -> bool:
    is_product = isinstance(value.primitive, MatMul) and value.operands[1].ndim == 3
    return is_product and value.operands[1].dtype == FLOAT32


def keeps_rows(value: Value, scores: Value) -> bool:
    """Whether it has the rows of `scores`, and makes each from only that row of its operands."""
    rows, columns = scores.shape[-2:]
    if value.shape[-2:] not in ((rows, columns), (rows, 1)) or not value.operands:
        return False
    source = value.operands[0].shape
    match value.primitive:
        case Reduce(axes=axes):
            return axes == (value.ndim - 1,)
        case Reshape():
            return source[-2:] == value.shape[-2:]
        case Broadcast():
            return source[:-1] == value.shape[:-1]
    return isinstance(value.primitive, Elementwise)


def leading_to(results: Sequence[Value], scores: Value) -> list[Value]:
    """`results` and their sources, as far back as those keep rows. Nothing, if they are many."""
    seen, waiting = set(results), list(results)
    while waiting and len(seen) < 4 * MOST_STEPS:
        if keeps_rows(value := waiting.pop(), scores):
            waiting += (fresh := [each for each in value.operands if each not in seen])
            seen.update(fresh)
    return [] if waiting else sorted(seen, key=ir.by_age)


def rows_before(product: Value) -> list[Value] | None:
    """From an earlier product to the left operand of this one, if that looks like attention."""
    weights = product.operands[0]
    ordered = leading_to([weights], weights)
    scores = next((x for x in ordered if is_batched(x) and x.shape == weights.shape), None)
    if scores is None or weights.shape[-1] == 1:
        return None
    inside = {scores: None}
    for value in ordered:
        if keeps_rows(value, weights) and not inside.keys().isdisjoint(value.operands):
            inside[value] = None
    reduces = any(isinstance(each.primitive, Reduce) for each in inside)
    return list(inside) if weights in inside and reduces and len(inside) <= MOST_STEPS else None


def _region(product: Value, readers: Mapping[Value, int]) -> list[Value] | None:
    """The `rows_before` a product, if only that reads them."""
    region = rows_before(product) or []
    uses = collections.Counter(
        [product.operands[0], *(x for step in region[1:] for x in step.operands)]
    )
    return region if region and all(uses[each] == readers[each] for each in region) else None


def _fused(
    product: Value, region: Sequence[Value], copies: Mapping[Value, Value], factors: DType
) -> tuple[Value, dict[Value, Value]]:
    """What stands for the product, and for those values of the region that the kernel can tally."""
    first, *steps = region
    inside = set(region)
    read = dict.fromkeys(each for step in steps for each in step.operands if each not in inside)
    queries, keys, *others = (copies[x] for x in (*first.operands, product.operands[1], *read))
    keys, scale = _unscaled(keys)  # or a cache of keys would be copied for it
    given = [_unmerged(x) for x in (queries if scale == 1 else queries * scale, keys, *others)]
    leading = max((each.shape[:-2] for each in (*given, *region)), key=len)
    operands = [p.reshape(each, (*leading, *each.shape[-2:])) for each in given]

    inputs = [p.placeholder("operand", each.type) for each in operands]
    made = dict(zip(read, inputs[3:]))
    with ir.attributed_to(first.origin):
        scores = made[first] = _times(inputs[0], inputs[1], leading, factors)
    for step in steps:
        arguments, shape = [made[each] for each in step.operands], (*leading, *step.shape[-2:])
        with ir.attributed_to(step.origin):
            if isinstance(step.primitive, (Reshape, Broadcast)):
                made[step] = p.broadcast_to(arguments[0], shape)
            elif isinstance(step.primitive, Reduce):
                made[step] = step.primitive._replace(axes=(len(shape) - 1,))(*arguments)
            else:
                made[step] = _cheaper(step, arguments)
    weights = made[product.operands[0]]
    own = ir.ancestors([weights], known={scores, *inputs})
    body = Graph(tuple(inputs), (_times(weights, inputs[2], leading, factors),))
    attention, shown = Attention(body, scores, own, factors)(*operands), {}
    numbers = {each: number for number, each in enumerate([scores, *own])}
    for old in region:
        if made[old] in numbers and made[old].type == scores.type:
            with ir.attributed_to(old.origin):
                shown[old] = p.reshape(Inside(numbers[made[old]])(attention), old.shape)
    return p.reshape(attention, product.shape), shown


def _cheaper(step: Value, arguments: Sequence[Value]) -> Value:
    """The step, to within less than the rounding of the products around it."""
    if step.primitive == Map("exp") and _is_less_its_maximum(arguments[0]):
        return p.apply("decay", *arguments)  # which gives no subnormals, the slowest of factors
    if step.primitive == Map("divide") and step.dtype == FLOAT32:
        divisor = literal(step.operands[1]) or 0
        return arguments[0] * (1 / divisor) if 1 < divisor < 2**60 else arguments[0] / arguments[1]
    return step.primitive(*arguments)


def _is_less_its_maximum(value: Value) -> bool:
    if value.primitive != Map("subtract"):
        return False
    logits, top = value.operands[0], behind_views(value.operands[1])
    return top.primitive == Reduce("maximum", (value.ndim - 1,)) and top.operands == (logits,)


def _times(left: Value, right: Value, leading: Shape, factors: DType) -> Value:
    left, right = (_rounded(each, factors) for each in (left, right))
    batch = p.reshape(left, (dims.product(leading), *left.shape[-2:]))
    result = batch @ p.reshape(right, (batch.shape[0], *right.shape[-2:]))
    return p.reshape(result, (*leading, *result.shape[1:]))


def _rounded(value: Value, dtype: DType) -> Value:
    return value.astype(dtype).astype(value.dtype)


def _unscaled(value: Value) -> tuple[Value, float]:
    """`value` as a tensor times an ordinary number, which cannot make another tensor overflow."""
    if isinstance(value.primitive, (Transpose, Reshape)):
        source, scale = _unscaled(value.operands[0])
        return (value if scale == 1 else value.primitive(source)), scale
    if (
        value.primitive == Map("multiply")
        and 2**-10 < (scale := literal(value.operands[1]) or 0) < 1
    ):
        return value.operands[0], scale
    return value, 1


def _unmerged(value: Value) -> Value:
    """The same matrices, with the leading axes that they had before a reshape merged them.

    That reshape would copy the heads of a projection, and repeat those that queries share.
    """
    if repeated_scalar(value) is not None or not value.operands:
        return value
    source = value.operands[0]
    match value.primitive:
        case Reshape() if source.shape[-2:] == value.shape[-2:]:
            return _unmerged(source)
        case Transpose(axes) if axes == swapped(value.ndim):
            return p.transpose(inner := _unmerged(source), swapped(inner.ndim))
        case Elementwise() if all(repeated_scalar(x) is not None for x in value.operands[1:]):
            return _before_repeating(value, _unmerged(source))
    return value


def _before_repeating(value: Value, source: Value) -> Value:
    """`value` is a function of `source` and of scalars. Heads that are shared are computed once.

    Before the views it can also become a part of the product that makes `source`.
    """
    if isinstance(source.primitive, (Transpose, Broadcast, Reshape)):
        return source.primitive(_before_repeating(value, source.operands[0]))
    scalars = (repeated_scalar(each) for each in value.operands[1:])
    with ir.attributed_to(value.origin):
        return value.primitive(
            source, *(p.broadcast_to(x, source.shape) for x in scalars if x is not None)
        )


def swapped(ndim: int) -> tuple[int, ...]:
    return *range(ndim - 2), ndim - 1, ndim - 2

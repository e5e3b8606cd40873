"""Local simplifications and constant folding.

No rule looks at how often a value is used, so tapping a value cannot change any arithmetic.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dtypes import BOOL, FLOAT64, is_real, widened
from glassnet.graph.ir import Graph, Primitive, Value
from glassnet.graph.passes.rewriting import Rule, rewrite
from glassnet.graph.primitives.blocks import Decoded
from glassnet.graph.primitives.compound import Compound, CustomGradient, Result
from glassnet.graph.primitives.elementwise import Cast, Elementwise, Map
from glassnet.graph.primitives.sources import Constant
from glassnet.graph.primitives.views import (
    Broadcast,
    Concatenate,
    Reshape,
    Transpose,
    View,
    literal,
    repeated_scalar,
)

LARGEST_FOLDED = 4096
_POWERS: dict[float | None, Callable[[Value], Value]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    -1: lambda x: 1 / x,
}


def simplify(graph: Graph) -> Graph:
    return rewrite(graph, _first_that_applies)


def _first_that_applies(value: Value) -> Value | None:
    kind: type = type(value.primitive)
    for rule in _rules_for(kind):
        if (found := rule(value)) is not None:
            return found
    return None


@functools.cache
def _rules_for(kind: type) -> list[Rule]:
    return [rule for subject, rule in _RULES if issubclass(kind, subject)]


def _merge_views(value: Value) -> Value | None:
    (source,) = value.operands
    match value.primitive, source.primitive:
        case Reshape() | Broadcast(), _ if source.shape == value.shape:
            return source
        case Reshape(), Reshape():
            return p.reshape(source.operands[0], value.shape)
        case Transpose(axes), Transpose(earlier):
            return p.transpose(source.operands[0], [earlier[axis] for axis in axes])
    scalar = repeated_scalar(source)
    if scalar is not None and repeated_scalar(value) is None:
        return p.broadcast_to(scalar, value.shape)
    return None


def _fold_constants(value: Value) -> Value | None:
    constants = []
    for operand in value.operands:
        if not isinstance(operand.primitive, Constant):
            return None
        constants.append(operand.primitive)
    if not constants or repeated_scalar(value) not in (None, value):
        return None
    if isinstance(value.primitive, (Broadcast, Compound)) or not isinstance(
        size := value.size, int
    ):
        return None
    if size > LARGEST_FOLDED:
        return None
    with np.errstate(all="ignore"):
        result = value.primitive.evaluate(sizes.concrete, *(each.array for each in constants))
    return p.constant(result, value.dtype)


def _compute_before_repeating(value: Value) -> Value | None:
    """`f(broadcast(x))` is `broadcast(f(x))`."""
    if not value.ndim or not isinstance(value.operands[0].primitive, (Broadcast, Reshape)):
        return None
    scalars = [scalar for each in value.operands if (scalar := repeated_scalar(each)) is not None]
    if len(scalars) == len(value.operands):
        return p.broadcast_to(value.primitive(*scalars), value.shape)
    if not all(isinstance(each.primitive, Broadcast) for each in value.operands):
        return None
    sources = [each.operands[0] for each in value.operands]
    shape = tuple(
        1 if all(source.shape[axis] == 1 for source in sources) else dim
        for axis, dim in enumerate(value.shape)
    )
    if shape == value.shape:
        return None
    smaller = value.primitive(*(p.broadcast_to(source, shape) for source in sources))
    return p.broadcast_to(smaller, value.shape)


def _algebra(value: Value) -> Value | None:
    """Identities that hold for NaN, infinities and signed zeros too."""
    assert isinstance(value.primitive, Map)
    match value.primitive.function, value.operands:
        case "select", (condition, if_true, if_false) if literal(condition) is not None:
            return if_true if literal(condition) else if_false
        case "multiply" | "divide", (left, right) if literal(right) == 1:
            return left
        case "multiply", (left, right) if literal(left) == 1:
            return right
        case "power", (base, exponent) if literal(exponent) in _POWERS:
            return _POWERS[literal(exponent)](base)
    return None


def _clip_by_extremes(value: Value) -> Value | None:
    """Choosing a bound by comparisons takes five instructions. With ordered bounds two do."""
    if value.primitive != Map("select") or value.operands[1].primitive != Map("select"):
        return None
    outside, bound, data = value.operands
    above, high, low = bound.operands
    lowest, highest = literal(low), literal(high)
    if lowest is None or highest is None or not lowest <= highest or outside.primitive != Map("or"):
        return None
    tests = [(each.primitive, each.operands) for each in outside.operands]
    is_clip = tests == [(Map("less"), (data, low)), (Map("less"), (high, data))]
    return p.clip(data, low, high) if is_clip and outside.operands[1] is above else None


def _merge_casts(value: Value) -> Value | None:
    (source,) = value.operands
    if isinstance(source.primitive, Cast):
        (original,) = source.operands
        is_wider = is_real(original.dtype) and source.dtype in (FLOAT64, widened(original.dtype))
        if is_wider or original.dtype == BOOL:
            return original.astype(value.dtype)
    return None


def _drop_custom_gradient(value: Value) -> Value | None:
    assert isinstance(value.primitive, Result)
    (handle,) = value.operands
    is_custom = isinstance(handle.primitive, CustomGradient)
    return handle.operands[value.primitive.index] if is_custom else None


def _drop_empty_parts(value: Value) -> Value | None:
    assert isinstance(value.primitive, Concatenate)
    axis = value.primitive.axis
    kept = [part for part in value.operands if part.shape[axis] != 0]
    return p.concatenate(kept, axis) if 0 < len(kept) < len(value.operands) else None


_RULES: tuple[tuple[type[Primitive], Rule], ...] = (
    (View, _merge_views),
    (Primitive, _fold_constants),
    (Elementwise, _compute_before_repeating),
    (Map, _algebra),
    (Map, _clip_by_extremes),
    (Cast, _merge_casts),
    (Result, _drop_custom_gradient),
    (Decoded, lambda value: value.operands[0]),
    (Concatenate, _drop_empty_parts),
)

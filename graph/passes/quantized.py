"""Finds the products whose factors are 8-bit integers, and sums those before they are scaled.

Importers write such a factor out as `(stored - zero) * scale`. What is left of that after this
pass is elementwise, so it fuses into epilogues, and only narrow arrays are stored between layers.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from glassnet.graph import dims
from glassnet.graph import primitives as p
from glassnet.graph.analyses.affine import BYTES, Affine, as_affine
from glassnet.graph.dtypes import FLOAT32, INT8, INT16, INT32, DType, extremes
from glassnet.graph.ir import Graph, Value
from glassnet.graph.passes.conversions import before_joining
from glassnet.graph.passes.rewriting import rewrite
from glassnet.graph.primitives.contraction import Convolution, MatMul, with_depth_in
from glassnet.graph.primitives.elementwise import Cast
from glassnet.graph.primitives.views import literal
from glassnet.graph.primitives.windows import ReduceWindows

DEEPEST = (2**31 - 1) // 255**2
"""No more products of differences of bytes than this can overflow 32 bits."""
_EXACT_IN_FLOAT32 = 2**24 // 255**2


class Factors(NamedTuple):
    """How a target wants the left factors of a product: in this dtype, and so many at a time."""

    left: DType | None
    """None if either kind of byte will do."""
    depth: int


def multiply_integers(graph: Graph, factors: Factors) -> Graph:
    def rule(value: Value) -> Value | None:
        match value.primitive:
            case Cast() if value.dtype in (*BYTES, INT16):
                return before_joining(value)
            case _ if value.dtype not in (INT32, FLOAT32):
                return None
            case MatMul(accumulator=None):
                return _matmul(value, factors)
            case Convolution(accumulator=None) as convolution:
                return _convolution(value, convolution, factors)
            case ReduceWindows("maximum" | "add") as pooling:
                return _pooled(pooling, value.operands[0])
        return None

    return rewrite(graph, rule) if any(x.dtype in BYTES for x in graph.values) else graph


def _matmul(value: Value, factors: Factors) -> Value | None:
    left, right = map(as_affine, value.operands)
    if right is None or not right.is_uniform_along(-2):
        return None
    if value.dtype == FLOAT32 and right.stored.ndim == 3:
        return None  # attention does better by not storing its scores

    def spread(per_column: Value) -> Value:
        return p.squeeze(per_column, 0) if value.ndim == 1 else per_column

    if left is None or not left.is_uniform_along(-1):
        if value.dtype != FLOAT32 or right.zero is not None:
            return None
        return _scaled(MatMul(FLOAT32)(value.operands[0], right.stored), None, right, spread)
    if not _fits(value, left.stored.shape[-1]):
        return None
    sums = _centred_sums(
        MatMul(INT32), _recentred(left, factors.left), right, factors.depth, [-2], spread
    )
    return _scaled(sums.astype(value.dtype), left, right, spread)


def _convolution(value: Value, convolution: Convolution, factors: Factors) -> Value | None:
    data, weight = map(as_affine, value.operands)
    inner = range(1, value.ndim)
    if not (data and weight and data.is_uniform_along(0, *inner)):
        return None
    depth = dims.product(weight.stored.shape[1:])
    if not (weight.is_uniform_along(*inner) and _fits(value, depth)):
        return None

    def spread(per_filter: Value) -> Value:
        return p.move_axis(per_filter, 0, 1)

    if convolution.groups > 1 and weight.stored.shape[1] == 1:
        if math.prod(window.kernel for window in convolution.windows) > _EXACT_IN_FLOAT32:
            return None
        pixels = data.stored if data.zero is None else data.centred.astype(INT16)
        product = convolution._replace(accumulator=value.dtype)
        return _scaled(product(pixels, weight.centred.astype(value.dtype)), data, weight, spread)
    convolution, data = _with_stored_padding(convolution, _recentred(data, factors.left))
    product = convolution._replace(accumulator=INT32)
    sums = _centred_sums(product, data, weight, factors.depth, inner, spread)
    return _scaled(sums.astype(value.dtype), data, weight, spread)


def _fits(value: Value, depth: dims.Dim) -> bool:
    """Integer sums wrap alike in either form, but real ones must not."""
    return value.dtype == INT32 or (isinstance(depth, int) and depth <= DEEPEST)


def _recentred(factor: Affine, dtype: DType | None) -> Affine:
    """The same numbers, stored in `dtype`. A wider one needs no zero point."""
    if dtype is None:
        return factor
    if dtype not in BYTES:
        return Affine(factor.centred.astype(dtype), None, factor.scale)
    if not (shift := extremes(dtype)[0] - extremes(factor.stored.dtype)[0]):
        return factor
    zero = p.full((1,) * factor.stored.ndim, 0, INT32) if factor.zero is None else factor.zero
    return Affine((factor.stored + 128).astype(dtype), zero + shift, factor.scale)  # which wraps


def _with_stored_padding(convolution: Convolution, data: Affine) -> tuple[Convolution, Affine]:
    """Padding stands for the zero point, where a convolution would read zeros."""
    if data.zero is None:
        return convolution, data
    image, windows = data.stored, list(convolution.windows)
    for axis, window in enumerate(convolution.windows, start=2):
        if not window.stays_inside(length := image.shape[axis]):
            before = max(window.before, 0)
            after = dims.maximum(window.reach - window.before - length, 0)
            image = p.pad(image, axis, before, after, data.zero.reshape().astype(image.dtype))
            image = p.narrow(image, axis, before - window.before, window.reach)
            windows[axis - 2] = window._replace(before=0)
    return convolution._replace(windows=tuple(windows)), data._replace(stored=image)


def _centred_sums(
    product: MatMul | Convolution,
    left: Affine,
    right: Affine,
    depth: int,
    depth_axes: Sequence[int],
    spread: Callable[[Value], Value],
) -> Value:
    """Σ (x - a)(w - b) = Σ xw - a Σ (w - b) - b Σ x, of which the second term is hoisted."""
    right = _recentred(right, INT8)
    # These come first, so that the weights have been read for the last time once they are packed.
    totals = spread(right.centred.sum(depth_axes, keepdims=True))
    sums = product(*with_depth_in(depth, product, left.stored, right.stored))
    if left.zero is not None:
        sums -= left.zero * totals
    if right.zero is not None:
        sums -= spread(right.zero) * _sums_of_rows(product, left.stored, right.stored, depth)
    return sums


def _sums_of_rows(product: MatMul | Convolution, left: Value, right: Value, depth: int) -> Value:
    """What each result would be if all of `right` were ones."""
    if isinstance(product, MatMul):
        return left.astype(INT32).sum(-1, keepdims=True)
    ones = p.full((product.groups, *right.shape[1:]), 1, INT8)
    sums = product(*with_depth_in(depth, product, left, ones))
    if product.groups == 1:
        return sums
    return p.take(sums, p.iota(right.shape[0]) / (right.shape[0] // product.groups), 1)


def _scaled(
    sums: Value, left: Affine | None, right: Affine, spread: Callable[[Value], Value]
) -> Value:
    scale = None if right.scale is None else spread(right.scale)
    if left and left.scale is not None:
        scale = left.scale if scale is None else left.scale * scale
    return sums if scale is None else sums * scale


def _pooled(pooling: ReduceWindows, data: Value) -> Value | None:
    found = as_affine(data)
    if not (found and found.is_uniform_along(*range(2, data.ndim))):
        return None
    if found.scale is not None and not 0 < (literal(found.scale) or 0) < math.inf:
        return None  # a finite positive one keeps the order, and the signs of zeros
    if pooling.fold == "add" and 255 * math.prod(w.kernel for w in pooling.windows) < 2**15:
        steps = pooling(found.centred.astype(INT16))
    elif pooling.fold == "maximum" and all(
        map(p.Window.never_misses, pooling.windows, data.shape[2:])
    ):
        steps = found._replace(stored=pooling(found.stored)).centred
    else:
        return None
    return (
        steps.astype(data.dtype) if found.scale is None else steps.astype(data.dtype) * found.scale
    )

"""Matrix products, convolutions and windowed reductions."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from glassnet._onnx.exporting.draft import call, called
from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import FLOAT32, is_real
from glassnet.graph.ir import Type, Value
from glassnet.graph.primitives.contraction import Convolution, MatMul, TransposedConvolution
from glassnet.graph.primitives.elementwise import Map
from glassnet.graph.primitives.reductions import Fold, identity
from glassnet.graph.primitives.views import Broadcast, Transpose
from glassnet.graph.primitives.windows import ReduceWindows, Window


def expand(value: Value) -> Value | None:
    operands = value.operands
    match value.primitive:
        case MatMul() if value.dtype.itemsize > 1:
            return _matmul(value.type, *operands)
        case Convolution(windows, groups) if is_real(value.dtype):
            data, form = _sliding(operands[0], windows, 0)
            return call("Conv", value.type, data, operands[1], group=groups, **form)
        case TransposedConvolution() as convolution if is_real(value.dtype):
            return _transposed(convolution, value.type, *operands)
        case ReduceWindows(fold, windows):
            return _pooled(fold, windows, value.type, *operands)
        case Map("add") if operands[0].origin is value.origin:
            return _with_bias(*operands)
    return None


def _matmul(type: Type, left: Value, right: Value) -> Value:
    """A layer's weight is transposed. `Gemm` takes it as it is stored, and so under its name."""
    if left.ndim == 2 and isinstance(right.primitive, Transpose) and is_real(type.dtype):
        return call("Gemm", type, left, *right.operands, transB=1)
    return call("MatMul", type, left, right)


def _with_bias(product: Value, bias: Value) -> Value | None:
    """The product's own node adds a value for each channel."""
    if (found := called(product)) is None:
        return None
    node, operands = found
    if isinstance(bias.primitive, Broadcast):
        (bias,) = bias.operands
    channels = (1, *product.shape[1:2], *[1] * (product.ndim - 2))
    if node.op_type in ("Conv", "ConvTranspose", "Gemm") and (len(operands), bias.shape) == (
        2,
        channels,
    ):
        vector = bias.reshape(bias.size)
        return call(node.op_type, product.type, *operands, vector, **dict(node.attributes))
    return None


def window_attributes(windows: Sequence[Window], after: Sequence[int]) -> dict[str, Any]:
    form = {
        "kernel_shape": tuple(window.kernel for window in windows),
        "strides": tuple(window.stride for window in windows),
        "pads": (*(window.before for window in windows), *after),
    }
    dilations = tuple(window.dilation for window in windows)
    return form | {"dilations": dilations} if max(dilations) > 1 else form


def far_padding(window: Window, length: Dim, is_pool: bool) -> int | None:
    """The padding after an axis with which ONNX takes the window's steps at every size.

    None if there is none. A pool's padding must be smaller than its kernel.
    """
    span = (window.kernel - 1) * window.dilation + 1
    for after in (window.before, *range(window.before + span + window.stride)):
        steps = (length + window.before + after - span) // window.stride + 1
        if window.before >= 0 and sizes.current().resolve(steps - window.steps) == 0:
            return None if is_pool and max(window.before, after) >= window.kernel else after
    return None


def _sliding(
    data: Value, windows: Sequence[Window], fill: float, is_pool: bool = False
) -> tuple[Value, dict[str, Any]]:
    """The input and the attributes of a node that takes these windows."""
    paddings = (far_padding(w, length, is_pool) for w, length in zip(windows, data.shape[2:]))
    if len(after := [each for each in paddings if each is not None]) == len(windows):
        return data, window_attributes(windows, after)
    inside = [window._replace(before=0) for window in windows]
    return _reached(data, windows, fill), window_attributes(inside, [0] * len(windows))


def _reached(data: Value, windows: Sequence[Window], fill: float) -> Value:
    """All the positions that the windows span, with `fill` at those outside `data`."""
    before = [window.before for window in windows]
    return _resized(data, before, tuple(window.reach for window in windows), fill)


def _resized(data: Value, before: Sequence[int], spatial: Shape, fill: float) -> Value:
    """Pad by `before`, and then to the size `spatial`. Negative padding crops."""
    after = (new - old - first for new, old, first in zip(spatial, data.shape[2:], before))
    padded = Type((*data.shape[:2], *spatial), data.dtype)
    return call("Pad", padded, data, (0, 0, *before, 0, 0, *after), p.scalar(fill, data.dtype))


def _transposed(
    convolution: TransposedConvolution, type: Type, data: Value, weight: Value
) -> Value:
    windows, resolve = convolution.windows, sizes.current().resolve
    convolve = functools.partial(call, "ConvTranspose", group=convolution.groups)
    surplus = [resolve(w.reach - w.before - size) for w, size in zip(windows, convolution.spatial)]
    cuts = [cut for w, cut in zip(windows, surplus) if isinstance(cut, int) and -cut < w.stride]
    if len(cuts) == len(windows):
        form = window_attributes(windows, [max(cut, 0) for cut in cuts])
        return convolve(
            type, data, weight, output_padding=tuple(max(-cut, 0) for cut in cuts), **form
        )
    whole = Type((*type.shape[:2], *(w.reach - w.before for w in windows)), type.dtype)
    none = [0] * len(windows)
    result = convolve(whole, data, weight, **window_attributes(windows, none))
    return _resized(result, none, convolution.spatial, 0)


def _pooled(fold: Fold, windows: Sequence[Window], type: Type, data: Value) -> Value:
    fill = identity(fold, data.dtype)
    if data.dtype == FLOAT32 and fold in ("maximum", "add") and len(windows) <= 3:
        data, form = _sliding(data, windows, fill, is_pool=True)
        if fold == "maximum":
            return call("MaxPool", type, data, **form)
        means = call("AveragePool", type, data, count_include_pad=1, **form)
        return means * math.prod(window.kernel for window in windows)
    data = _reached(data, windows, fill)
    for axis, window in enumerate(windows, 2):
        starts = range(0, window.kernel * window.dilation, window.dilation)
        taps = [p.strided_slice(data, axis, start, window.steps, window.stride) for start in starts]
        data = functools.reduce(functools.partial(p.apply, fold), taps)
    return data

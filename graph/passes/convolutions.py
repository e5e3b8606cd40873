"""Brings every convolution into a form for which there is a good template."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from glassnet.graph import dims, ir
from glassnet.graph import primitives as p
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import INT64
from glassnet.graph.ir import Graph, Value
from glassnet.graph.passes.rewriting import contains, rewrite
from glassnet.graph.primitives import Window
from glassnet.graph.primitives.contraction import (
    THIN,
    Convolution,
    TransposedConvolution,
    WeightGradient,
    Windowed,
)
from glassnet.graph.primitives.windows import ReduceWindows

FEW_PIXELS = 64
"""An image with no more is small beside a kernel that has more taps for each result."""


def prepare_convolutions(graph: Graph) -> Graph:
    def rule(value: Value) -> Value | None:
        match value.primitive, value.operands:
            case TransposedConvolution() as transposed, (data, weight):
                return _untransposed(transposed, data, weight)
            case Convolution(groups=1) as dense, (data, weight):
                return _pad_thin_rows(dense, data, weight)
            case Convolution() as grouped, (data, weight) if weight.shape[1] == 1:
                return _one_filter_per_channel(grouped, data, weight)
            case ReduceWindows("add") as pooling, (data,):
                return _pool_before_mixing(pooling, data)
            case WeightGradient() as gradient, (data, result) if _suits_sums(gradient, value):
                return _depthwise_weight_gradient(gradient, data, result)
        return None

    return rewrite(graph, rule) if contains(graph, (Windowed,)) else graph


def _pool_before_mixing(pooling: ReduceWindows, mixed: Value) -> Value | None:
    """A sum over windows commutes with a pointwise convolution, which then has fewer pixels."""
    convolution = mixed.primitive
    if not isinstance(convolution, Convolution) or all(w.stride == 1 for w in pooling.windows):
        return None
    data, weight = mixed.operands
    if data.dtype != mixed.dtype:
        return None
    if convolution.windows != tuple(Window(length, 1) for length in data.shape[2:]):
        return None
    pooled = pooling(data)
    with ir.attributed_to(mixed.origin):
        return convolution.convolve(pooled, weight, [Window(n, 1) for n in pooled.shape[2:]])


def _pad_thin_rows(convolution: Convolution, data: Value, weight: Value) -> Value | None:
    """Store the padding of an image's rows, so that a dot product can run along a kernel row."""
    *others, last = convolution.windows
    channels, length = weight.shape[1], data.shape[-1]
    if not isinstance(channels, int) or channels >= THIN or last.kernel == 1:
        return None
    if last.stays_inside(length) or last.before < 0:
        return None
    padded = p.pad(data, -1, last.before, dims.maximum(last.reach - last.before - length, 0))
    windows = [*others, last._replace(before=0)]
    return convolution.convolve(p.narrow(padded, -1, 0, last.reach), weight, windows)


def _one_filter_per_channel(convolution: Convolution, data: Value, weight: Value) -> Value | None:
    """Repeat each channel once for each of its filters, which leaves a depthwise convolution."""
    filters, groups = weight.shape[0], convolution.groups
    if filters in (0, groups) or not isinstance(filters, int):
        return None
    pixels = p.expand_dims(p.move_axis(data, 1, -1), -1)
    repeated = p.broadcast_to(pixels, (*pixels.shape[:-1], filters // groups))
    data = p.move_axis(repeated.reshape(*pixels.shape[:-2], filters), -1, 1)
    return convolution._replace(groups=filters)(data, weight)


def _suits_sums(gradient: WeightGradient, value: Value) -> bool:
    depthwise = 1 < gradient.groups == value.shape[0] and value.shape[1] == 1
    return depthwise and math.prod(window.kernel for window in gradient.windows) <= 49


def _depthwise_weight_gradient(gradient: WeightGradient, data: Value, result: Value) -> Value:
    """One sum for each tap. They fuse, and vectorise over the channels as a product would not."""
    windows = dict(enumerate(gradient.windows, start=2))
    for axis, window in windows.items():
        after = dims.maximum(window.reach - window.before - data.shape[axis], 0)
        data = p.pad(data, axis, window.before, after)
    sums = []
    for tap in itertools.product(*(range(window.kernel) for window in gradient.windows)):
        seen = data
        for k, (axis, window) in zip(tap, windows.items()):
            seen = p.strided_slice(seen, axis, k * window.dilation, window.steps, window.stride)
        sums.append((seen * result).sum([0, *windows]))
    return p.stack(sums, 1).reshape(gradient.groups, 1, *(w.kernel for w in gradient.windows))


def _untransposed(transposed: TransposedConvolution, data: Value, weight: Value) -> Value:
    """A large kernel over a small image would see little but padding, so the sizes choose."""
    if math.prod(math.ceil(w.kernel / w.stride) for w in transposed.windows) <= FEW_PIXELS:
        return _by_phases(transposed, data, weight)
    (result,) = p.branch(
        p.scalar(dims.product(data.shape[2:]), INT64) <= FEW_PIXELS,
        lambda given: [_by_pixels(transposed, *given)],
        lambda given: [_by_phases(transposed, *given)],
        [data, weight],
    )
    return result


def _by_pixels(transposed: TransposedConvolution, data: Value, weight: Value) -> Value:
    """Each of at most `FEW_PIXELS` scales a copy of the kernel, and the copies are added up."""
    (batch, channels, *lengths), groups, filters = data.shape, transposed.groups, weight.shape[1]
    pixels, taps, depth = dims.product(lengths), dims.product(weight.shape[2:]), channels // groups
    few = dims.minimum(pixels, FEW_PIXELS)  # which bounds the memory where this form is not taken
    rows = p.narrow(data.reshape(batch, groups, depth, pixels), 3, 0, few).transpose(1, 0, 3, 2)
    copies = rows.reshape(groups, batch * few, depth) @ weight.reshape(
        groups, depth, filters * taps
    )
    copies = copies.reshape(groups, batch, few, filters, taps).transpose(1, 0, 3, 2, 4)

    rank = len(lengths) + 1
    place = rest = p.along(p.iota(few), 0, rank)
    reaches = []
    for axis, (window, length) in enumerate(zip(transposed.windows, transposed.spatial), start=1):
        inner = dims.product(lengths[axis:])
        step = rest / inner
        offset = p.along(p.iota(length), axis, rank) + window.before - step * window.stride
        tap = offset / window.dilation
        reaches.append(
            (offset >= 0) & (tap < window.kernel) & p.equal(tap * window.dilation, offset)
        )
        place, rest = place * window.kernel + tap, rest - step * inner
    seen = p.take(copies.reshape(batch, groups * filters, few * taps), place, 2)
    return p.where(functools.reduce(operator.and_, reaches), seen, 0).sum(2)


class _Phases(NamedTuple):
    """Neighbouring phases of one axis that read the input at the same offsets."""

    taps: list[list[int]]
    """For each phase, the kernel positions that reach it, in the order of the input they read."""
    window: Window


def _phases(window: Window, length: Dim) -> list[_Phases]:
    """Tap `k` takes input `i` to output `i * stride + k * dilation - before`."""
    stride, steps = window.stride, dims.ceil_div(length, window.stride)
    moves = {k: divmod(k * window.dilation - window.before, stride) for k in range(window.kernel)}
    taps = [[k for k in reversed(moves) if moves[k][1] == phase] for phase in range(stride)]
    spacing = window.dilation // math.gcd(stride, window.dilation)
    return [
        _Phases(list(alike), Window(steps, len(shifts), 1, max(shifts, default=0), spacing))
        for shifts, alike in itertools.groupby(taps, lambda ks: [moves[k][0] for k in ks])
    ]


def _by_phases(transposed: TransposedConvolution, data: Value, weight: Value) -> Value:
    """A transposed convolution as plain ones, with no multiplication by inserted zeros.

    The outputs whose positions agree modulo the stride form a phase, and each phase is a plain
    convolution with a part of the kernel. Phases become extra filters, and are then interleaved.
    """
    groups, filters = transposed.groups, weight.shape[1]
    # Starting from a whole stride costs a step, but lets phases with few filters share vectors.
    few = groups == 1 and isinstance(filters, int) and filters < THIN
    skipped = [window.before % window.stride if few else 0 for window in transposed.windows]
    per_axis = [
        _phases(window._replace(before=window.before - skip), length + skip)
        for window, length, skip in zip(transposed.windows, transposed.spatial, skipped)
    ]
    if all(window.stride == 1 for window in transposed.windows):
        return _convolve_phases(transposed, data, weight, [phases for (phases,) in per_axis])
    result = _joined(functools.partial(_phase_block, transposed, data, weight), per_axis, [])
    lengths = map(operator.mul, result.shape[1:-2:2], result.shape[2:-2:2])
    result = result.reshape(data.shape[0], *lengths, filters * groups)
    for axis, (skip, length) in enumerate(zip(skipped, transposed.spatial), start=1):
        result = p.narrow(result, axis, skip, length)
    return p.move_axis(result, -1, 1)


def _joined(
    block: Callable[[list[_Phases]], Value],
    per_axis: Sequence[Sequence[_Phases]],
    chosen: list[_Phases],
) -> Value:
    """The blocks for all the phases of the axes that follow the `chosen` ones."""
    if len(chosen) == len(per_axis):
        return block(chosen)
    blocks = [_joined(block, per_axis, [*chosen, phases]) for phases in per_axis[len(chosen)]]
    return p.concatenate(blocks, 2 + 2 * len(chosen))


def _phase_block(
    transposed: Windowed, data: Value, weight: Value, block: Sequence[_Phases]
) -> Value:
    """Some phases of every axis, shaped `(batch, step, phase, step, phase, ..., group, filter)`."""
    rank, batch, groups, filters = len(block), data.shape[0], transposed.groups, weight.shape[1]
    counts, steps = [len(each.taps) for each in block], [each.window.steps for each in block]
    if any(phases.window.kernel == 0 for phases in block):
        interleaved = itertools.chain.from_iterable(zip(steps, counts))
        return p.full((batch, *interleaved, groups, filters), 0, data.dtype)
    result = _convolve_phases(transposed, data, weight, block)
    result = result.reshape(batch, groups, *counts, filters, *steps)
    pairs = itertools.chain.from_iterable((rank + 3 + axis, 2 + axis) for axis in range(rank))
    return result.transpose(0, *pairs, 1, rank + 2)


def _convolve_phases(
    transposed: Windowed, data: Value, weight: Value, block: Sequence[_Phases]
) -> Value:
    """The convolution whose filters are `(group, *phases, filter)`."""
    channels = weight.shape[0] // transposed.groups
    weight = weight.reshape(transposed.groups, channels, *weight.shape[1:])
    for axis, (taps, _) in zip(itertools.count(3, 2), block):
        if len(taps) > 1:
            weight = p.take(weight, p.constant(np.array(taps), INT64), axis)
        else:
            first, *others = taps[0]
            step = others[0] - first if others else 1
            weight = p.expand_dims(p.strided_slice(weight, axis, first, len(taps[0]), step), axis)
    weight = weight.transpose(0, *range(3, weight.ndim, 2), 2, 1, *range(4, weight.ndim, 2))
    kernel = [phases.window.kernel for phases in block]
    weight = weight.reshape(dims.product(weight.shape[: len(block) + 2]), channels, *kernel)
    return transposed.convolve(data, weight, [phases.window for phases in block])

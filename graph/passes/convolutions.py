"""Brings every convolution into a form for which there is a good template."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glassnet.graph import dims
from glassnet.graph import primitives as p
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import INT64
from glassnet.graph.ir import Graph, Value
from glassnet.graph.passes.rewriting import rewrite
from glassnet.graph.primitives import Window
from glassnet.graph.primitives.contraction import Convolution, TransposedConvolution

THIN = 8
"""With fewer channels than this, a dot product over the channels alone is too short to be fast."""


def prepare_convolutions(graph: Graph) -> Graph:
    def rule(value: Value) -> Value | None:
        match value.primitive, value.operands:
            case TransposedConvolution() as transposed, (data, weight):
                return _by_phases(transposed, data, weight)
            case Convolution(groups=1) as dense, (data, weight):
                return _pad_thin_rows(dense, data, weight)
            case Convolution() as grouped, (data, weight) if weight.shape[1] == 1:
                return _one_filter_per_channel(grouped, data, weight)
        return None

    return rewrite(graph, rule)


def is_depthwise(value: Value) -> bool:
    """Whether `value` is a convolution in which each channel sees only itself."""
    primitive = value.primitive
    return (
        isinstance(primitive, Convolution)
        and 1 < primitive.groups == value.shape[1]
        and value.operands[1].shape[1] == 1
    )


def _pad_thin_rows(convolution: Convolution, data: Value, weight: Value) -> Value | None:
    """Store the padding of an image's rows, so that a dot product can run along a kernel row."""
    *others, last = convolution.windows
    channels, length = weight.shape[1], data.shape[-1]
    if not isinstance(channels, int) or channels >= THIN or last.kernel == 1:
        return None
    if last.stays_inside(length) or last.before < 0:
        return None
    reached = (last.steps - 1) * last.stride + (last.kernel - 1) * last.dilation + 1
    padded = p.pad(data, -1, last.before, dims.maximum(reached - last.before - length, 0))
    return p.convolve(p.narrow(padded, -1, 0, reached), weight, [*others, last._replace(before=0)])


def _one_filter_per_channel(convolution: Convolution, data: Value, weight: Value) -> Value | None:
    """Repeat each channel once for each of its filters, which leaves a depthwise convolution."""
    filters, groups = weight.shape[0], convolution.groups
    if filters == groups or not isinstance(filters, int):
        return None
    pixels = p.expand_dims(p.move_axis(data, 1, -1), -1)
    repeated = p.broadcast_to(pixels, (*pixels.shape[:-1], filters // groups))
    data = p.move_axis(repeated.reshape(*pixels.shape[:-2], filters), -1, 1)
    return p.convolve(data, weight, convolution.windows, filters)


class _Phases(NamedTuple):
    """Neighbouring phases of one axis that read the input at the same offsets."""

    taps: list[list[int]]
    """For each phase, the kernel positions that reach it, in the order of the input they read."""
    window: Window


def _phases(window: Window, steps: Dim) -> list[_Phases]:
    """Input `i` and tap `k` reach `i * stride + k * dilation`: step `i + shift`, in some phase."""
    stride, dilation = window.stride, window.dilation
    taps = [
        [k for k in reversed(range(window.kernel)) if k * dilation % stride == phase]
        for phase in range(stride)
    ]
    spacing = dilation // math.gcd(stride, dilation)
    return [
        _Phases(list(alike), Window(steps, len(shifts), 1, max(shifts, default=0), spacing))
        for shifts, alike in itertools.groupby(
            taps, lambda ks: [k * dilation // stride for k in ks]
        )
    ]


def _by_phases(transposed: TransposedConvolution, data: Value, weight: Value) -> Value:
    """A transposed convolution as plain ones, with no multiplication by inserted zeros.

    The outputs whose positions agree modulo the stride form a phase, and each phase is a plain
    convolution with a part of the kernel. Phases become extra filters, and are then interleaved.
    """
    windows, rank = transposed.windows, len(transposed.windows)
    steps = [dims.ceil_div(n + w.before, w.stride) for n, w in zip(transposed.spatial, windows)]
    per_axis = list(map(_phases, windows, steps))

    def assemble(chosen: Sequence[_Phases]) -> Value:
        if len(chosen) == rank:
            return _phase_block(data, weight, transposed.groups, chosen)
        blocks = [assemble([*chosen, phases]) for phases in per_axis[len(chosen)]]
        return p.concatenate(blocks, 2 + 2 * len(chosen))

    lengths = (count * window.stride for count, window in zip(steps, windows))
    result = assemble([]).reshape(data.shape[0], *lengths, weight.shape[1] * transposed.groups)
    for axis, (length, window) in enumerate(zip(transposed.spatial, windows), start=1):
        result = p.narrow(result, axis, window.before, length)
    return p.move_axis(result, -1, 1)


def _phase_block(data: Value, weight: Value, groups: int, block: Sequence[_Phases]) -> Value:
    """Some phases of every axis, shaped `(batch, step, phase, step, phase, ..., group, filter)`."""
    rank, batch, filters = len(block), data.shape[0], weight.shape[1]
    counts = [len(phases.taps) for phases in block]
    windows = [phases.window for phases in block]
    steps, kernel = [w.steps for w in windows], [w.kernel for w in windows]
    if 0 in kernel:
        interleaved = itertools.chain.from_iterable(zip(steps, counts))
        return p.full((batch, *interleaved, groups, filters), 0, data.dtype)
    channels = weight.shape[0] // groups
    weight = weight.reshape(groups, channels, *weight.shape[1:])
    for axis, phases in enumerate(block):
        weight = p.take(weight, p.constant(np.array(phases.taps), INT64), 3 + 2 * axis)
    weight = weight.transpose(0, *range(3, weight.ndim, 2), 2, 1, *range(4, weight.ndim, 2))
    weight = weight.reshape(groups * math.prod(counts) * filters, channels, *kernel)
    result = p.convolve(data, weight, windows, groups)
    result = result.reshape(batch, groups, *counts, filters, *steps)
    pairs = itertools.chain.from_iterable((rank + 3 + axis, 2 + axis) for axis in range(rank))
    return result.transpose(0, *pairs, 1, rank + 2)

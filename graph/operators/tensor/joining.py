"""Operators that join arrays, cut them into parts, or pad them."""

from __future__ import annotations

import itertools
from typing import Literal

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.ir import Value
from glassnet.graph.limits import numbered, output_names
from glassnet.graph.operators.attributes import Ints
from glassnet.graph.operators.registry import Scalar
from glassnet.graph.operators.tensor.reshaping import rearranges
from glassnet.graph.operators.tensor.slicing import between
from glassnet.graph.primitives.views import replaced


@rearranges("Concat", "concat")
def concat(*data: Value, dim: int = 1) -> Value:
    """Join arrays along their axis `dim`."""
    return p.concatenate(data, dim)


@rearranges("_rnn_param_concat")
def rnn_param_concat(*data: Value, dim: int = 1) -> Value:
    """Join a recurrent layer's parameters. Those of unknown size are taken to be equally long."""
    # They are the first layer's input weights, one for each direction.
    lengths = (part.shape[p.normalize_axis(dim, part.ndim)] for part in data)
    for first, second in itertools.pairwise(n for n in lengths if not sizes.is_known(n)):
        sizes.require_equal(first, second, "input weights have the sizes {} and {}")
    return p.concatenate(data, dim)


@rearranges("stack")
def stack(*data: Value, axis: int = 0) -> Value:
    """Join arrays of one shape along a new axis."""
    for part in data[1:]:
        sizes.require_same_shape(data[0].shape, part.shape, "cannot stack shapes {} and {}")
    return p.stack(data, axis)


@rearranges("SliceChannel", "split", outputs=lambda num_outputs: numbered("output", num_outputs))
def split(
    data: Value, *, num_outputs: int, axis: int = 1, squeeze_axis: bool = False
) -> list[Value]:
    """Cut `axis` into equal parts. `squeeze_axis` drops it if each part has size 1."""
    if squeeze_axis:
        length = data.shape[p.normalize_axis(axis, data.ndim)]
        sizes.require_equal(length, num_outputs, "squeeze_axis needs {} outputs, not {}")
    parts = p.split(data, num_outputs, axis)
    return [p.squeeze(part, axis) for part in parts] if squeeze_axis else parts


@rearranges("_split_v2", outputs=lambda indices, sections: output_names(sections or len(indices)))
def split_v2(
    data: Value, *, indices: Ints, axis: int = 1, squeeze_axis: bool = False, sections: int = 0
) -> list[Value]:
    """Cut `axis` into parts that start at `indices`, or into `sections`, the longer ones first."""
    axis = p.normalize_axis(axis, data.ndim)
    if sections:
        least = data.shape[axis] // sections
        longer = data.shape[axis] - least * sections
        starts = [count * least + dims.minimum(count, longer) for count in range(sections + 1)]
        parts = [p.narrow(data, axis, a, b - a) for a, b in itertools.pairwise(starts)]
    else:
        parts = [between(data, axis, *pair) for pair in itertools.pairwise((*indices, None))]
    return [p.squeeze(part, axis) for part in parts] if squeeze_axis else parts


@rearranges("Pad", "pad")
def pad(
    data: Value,
    *,
    mode: Literal["constant", "edge", "reflect"],
    pad_width: Ints,
    constant_value: Scalar = 0.0,
) -> Value:
    """Extend each axis by two widths, with a constant, its ends, or its mirror images."""
    if len(pad_width) != 2 * data.ndim or any(width < 0 for width in pad_width):
        raise MXNetError(f"pad_width {pad_width} is not two widths for each of {data.ndim} axes")

    def border(data: Value, axis: int, width: int, at_end: bool) -> list[Value]:
        length, shape = data.shape[axis], replaced(data.shape, axis, width)
        if width == 0:
            return []
        if mode == "constant":
            return [p.full(shape, constant_value, data.dtype)]
        if mode == "edge":
            return [p.broadcast_to(p.narrow(data, axis, length - 1 if at_end else 0, 1), shape)]
        sizes.require_at_least(length, width + 1, f"a size of {{}} cannot reflect {width} elements")
        return [p.strided_slice(data, axis, length - 2 if at_end else width, width, -1)]

    for axis, (before, after) in enumerate(zip(pad_width[::2], pad_width[1::2])):
        parts = [*border(data, axis, before, False), data, *border(data, axis, after, True)]
        data = p.concatenate(parts, axis)
    return data

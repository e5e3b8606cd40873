"""Operators that give one array's elements another shape or order, or repeat them."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import INT64
from glassnet.graph.ir import Value
from glassnet.graph.operators.attributes import Ints
from glassnet.graph.operators.registry import Extent, Extents, Index, operator
from glassnet.graph.operators.tensor.reductions import at_least_1d
from glassnet.graph.primitives.views import replaced

rearranges = functools.partial(operator, moves_data=True)

_KEEP, _INFER, _KEEP_REST, _MERGE, _SPLIT = 0, -1, -2, -3, -4


def _filled(target: Sequence[Dim | None], source: Shape, codes: Sequence[int]) -> list[Dim]:
    """`target`, with its None replaced by what the sizes among `codes` leave of `source`."""
    if sum(dim is None for dim in target) > 1:
        raise MXNetError("only one size can be inferred")
    missing = dims.product(source) // dims.product(code for code in codes if code > 0)
    return [missing if dim is None else dim for dim in target]


def _decoded(codes: Ints, source: Shape) -> list[Dim]:
    """The shape that `Reshape`'s codes describe. They step through the axes of `source`."""
    axes, remaining = iter(source), iter(codes)

    def next_axis() -> Dim:
        if (dim := next(axes, None)) is None:
            raise MXNetError(f"shape refers to more than the {len(source)} axes of data")
        return dim

    target: list[Dim | None] = []
    # Axes that are carried over have no say in the inferred size, since they may be empty.
    replaced_axes, stated = [], []
    for code in remaining:
        if code == _KEEP:
            target.append(next_axis())
        elif code == _KEEP_REST:
            target += axes
        elif code == _MERGE:
            target.append(next_axis() * next_axis())
        elif code == _SPLIT:
            whole, factors = next_axis(), [next(remaining, 0), next(remaining, 0)]
            if any(factor < 1 and factor != _INFER for factor in factors):
                raise MXNetError("in shape, -4 must be followed by two sizes, or a size and -1")
            first, second = _filled(
                [None if f == _INFER else f for f in factors], (whole,), factors
            )
            sizes.require_equal(
                whole, first * second, f"a size of {{}} does not split as {factors}"
            )
            target += [first, second]
        elif code >= _INFER:
            target.append(None if code == _INFER else code)
            replaced_axes.append(next(axes, 1))
            stated.append(code)
        else:
            raise MXNetError(f"{code} has no meaning in shape")
    return _filled(target, (*replaced_axes, *axes), stated)


def reshaped(source: Shape, codes: Ints, reverse: bool) -> Shape:
    order = -1 if reverse else 1
    return tuple(_decoded(codes[::order], source[::order])[::order])


@rearranges("Reshape", "reshape", numbered_inputs=True)
def reshape(
    data: Value,
    *,
    shape: Ints = (),
    reverse: bool = False,
    target_shape: Ints = (),
    keep_highest: bool = False,
) -> Value:
    """Give `data` another shape.

    In `shape`, 0 keeps an axis, -1 is inferred, -2 keeps all remaining axes, -3 merges two, and -4
    splits one into the two sizes that follow. `reverse` reads both shapes from the right.
    In the older `target_shape` 0 is inferred, and `keep_highest` keeps the first axis.
    """
    if shape:
        return p.reshape(data, reshaped(data.shape, shape, reverse))
    if not target_shape:
        raise MXNetError("the attribute shape is required")
    codes = tuple(size or _INFER for size in target_shape)
    return p.reshape(data, _decoded((_KEEP, *codes[1:]) if keep_highest else codes, data.shape))


@reshape.suggests
def _(data: Shape, output: Shape) -> dict[str, Shape]:
    """A single unknown axis holds the elements that the others leave over."""
    known = list(filter(sizes.is_known, data))
    if len(known) != len(data) - 1 or not all(map(sizes.is_known, output)):
        return {}
    if not sizes.at_least(others := dims.product(known), 1):
        return {}
    return {"data": tuple(d if sizes.is_known(d) else dims.product(output) // others for d in data)}


@rearranges("reshape_like")
def reshape_like(
    lhs: Value,
    rhs: Index,
    *,
    lhs_begin: int | None = None,
    lhs_end: int | None = None,
    rhs_begin: int | None = None,
    rhs_end: int | None = None,
) -> Value:
    """Replace a range of the axes of `lhs` by a range of those of `rhs`; by default, all."""
    first, last = _axis_range(lhs, lhs_begin, lhs_end)
    taken = rhs.shape[slice(*_axis_range(rhs, rhs_begin, rhs_end))]
    return lhs.reshape(*lhs.shape[:first], *taken, *lhs.shape[last:])


def _axis_range(data: Value, begin: int | None, end: int | None) -> tuple[int, int]:
    first, last, _ = slice(begin, end).indices(data.ndim)
    if first > last or any(abs(bound or 0) > data.ndim for bound in (begin, end)):
        raise MXNetError(f"{begin} to {end} is not a range of {data.ndim} axes")
    return first, last


@rearranges("Flatten", "flatten", numbered_inputs=True)
def flatten(data: Value) -> Value:
    """Merge all axes but the first."""
    return data.reshape(dims.product(data.shape[:1]), dims.product(data.shape[1:]))


@rearranges("expand_dims", numbered_inputs=True)
def expand_dims(data: Value, *, axis: int) -> Value:
    """Insert an axis of size 1."""
    return p.expand_dims(data, axis)


@expand_dims.suggests
def _(output: Shape, axis: int) -> dict[str, Shape]:
    axis = p.normalize_axis(axis, len(output))
    return {"data": output[:axis] + output[axis + 1 :]}


@rearranges("squeeze")
def squeeze(data: Value, *, axis: Ints | None = None) -> Value:
    """Drop the given axes, or all axes of size 1."""
    if axis is None:
        axis = tuple(index for index, dim in enumerate(data.shape) if sizes.equal(dim, 1))
    return at_least_1d(p.squeeze(data, axis))


@rearranges("transpose", numbered_inputs=True)
def transpose(data: Value, *, axes: Ints = ()) -> Value:
    """Put the axes in the given order, or reverse it."""
    return p.transpose(data, axes or range(data.ndim)[::-1])


@transpose.suggests
def _(output: Shape, axes: Ints) -> dict[str, Shape]:
    order = [p.normalize_axis(axis, len(output)) for axis in axes] or range(len(output))[::-1]
    return {"data": tuple(dim for _, dim in sorted(zip(order, output), key=lambda pair: pair[0]))}


@rearranges("SwapAxis", "swapaxes")
def swap_axes(data: Value, *, dim1: int = 0, dim2: int = 0) -> Value:
    """Exchange two axes."""
    first, second = p.normalize_axis(dim1, data.ndim), p.normalize_axis(dim2, data.ndim)
    swapped = {first: second, second: first}
    return p.transpose(data, [swapped.get(axis, axis) for axis in range(data.ndim)])


@rearranges("reverse", "flip")
def reverse(data: Value, *, axis: Ints) -> Value:
    """Reverse the order of the elements along the given axes."""
    return functools.reduce(p.flip, p.normalize_axes(axis, data.ndim), data)


def _image_shape(data: Value, block_size: int) -> Shape:
    if data.ndim != 4:
        raise MXNetError(f"data must have 4 axes, not {data.ndim}")
    if block_size < 1:
        raise MXNetError(f"block_size must be positive, not {block_size}")
    return data.shape


def divided(size: Dim, divisor: int, what: str) -> Dim:
    """`size // divisor`, which must leave no remainder."""
    if divisor < 1:
        raise MXNetError(f"cannot divide {what} by {divisor}")
    quotient = size // divisor
    sizes.require_equal(size, quotient * divisor, f"{what} ({{}}) is not a multiple of {divisor}")
    return quotient


@rearranges("depth_to_space")
def depth_to_space(data: Value, *, block_size: int) -> Value:
    """Spread the channels of `(N, C, H, W)` over square blocks of pixels."""
    batch, channels, height, width = _image_shape(data, block_size)
    depth = divided(channels, block_size**2, "the number of channels")
    blocks = data.reshape(batch, block_size, block_size, depth, height, width)
    pixels = blocks.transpose(0, 3, 4, 1, 5, 2)
    return pixels.reshape(batch, depth, height * block_size, width * block_size)


@rearranges("space_to_depth")
def space_to_depth(data: Value, *, block_size: int) -> Value:
    """Gather square blocks of the pixels of `(N, C, H, W)` into channels."""
    batch, depth, height, width = _image_shape(data, block_size)
    rows, columns = divided(height, block_size, "height"), divided(width, block_size, "width")
    pixels = data.reshape(batch, depth, rows, block_size, columns, block_size)
    return pixels.transpose(0, 3, 5, 1, 2, 4).reshape(batch, block_size**2 * depth, rows, columns)


def _require_counts(name: str, counts: Sequence[Dim]) -> None:
    if not all(sizes.at_least(count, 0) for count in counts):
        raise MXNetError(f"{name} must not be negative")


def _repeated(data: Value, axis: int, count: Dim, position: int) -> Value:
    """`data` with `axis` longer by a factor: the copies are an axis at `position`, merged in."""
    if count == 1:
        return data
    single = p.expand_dims(data, position)
    copies = p.broadcast_to(single, replaced(single.shape, position, count))
    return p.reshape(copies, replaced(data.shape, axis, data.shape[axis] * count))


@rearranges("repeat")
def repeat(data: Value, *, repeats: Extent, axis: int | None = None) -> Value:
    """Repeat each element along `axis`, or in the flattened array."""
    _require_counts("repeats", [repeats])
    if axis is None:
        data, axis = data.reshape(data.size), 0
    axis = p.normalize_axis(axis, data.ndim)
    return _repeated(data, axis, repeats, axis + 1)


@rearranges("tile")
def tile(data: Value, *, reps: Extents) -> Value:
    """Repeat the whole array `reps[i]` times along each axis, counted from the right."""
    _require_counts("reps", reps)
    data = data.reshape(*[1] * (len(reps) - data.ndim), *data.shape)
    for axis, count in enumerate(reps, data.ndim - len(reps)):
        data = _repeated(data, axis, count, axis)
    return data


@rearranges("broadcast_to", numbered_inputs=True)
def broadcast_to(data: Value, *, shape: Ints = ()) -> Value:
    """Repeat the axes of size 1 to fill `shape`, in which 0 keeps an axis as it is."""
    if len(shape) != data.ndim:
        raise MXNetError(f"shape {shape} does not have the {data.ndim} axes of data")
    _require_counts("shape", shape)
    return p.broadcast_to(data, [want or have for want, have in zip(shape, data.shape)])


@rearranges("broadcast_axis", "broadcast_axes", numbered_inputs=True)
def broadcast_axis(data: Value, *, axis: Ints = (), size: Ints = ()) -> Value:
    """Repeat each given axis, whose size must be 1, to the matching `size`."""
    if len(axis) != len(size):
        raise MXNetError(f"axis {axis} and size {size} differ in length")
    _require_counts("size", size)
    single = wanted = data.shape
    for index, length in zip(axis, size):
        index = p.normalize_axis(index, data.ndim)
        sizes.require_equal(data.shape[index], 1, f"axis {index} has size {{}}, not {{}}")
        single, wanted = replaced(single, index, 1), replaced(wanted, index, length)
    return p.broadcast_to(p.reshape(data, single), wanted)


@rearranges("broadcast_like")
def broadcast_like(
    lhs: Value, rhs: Index, *, lhs_axes: Ints | None = None, rhs_axes: Ints | None = None
) -> Value:
    """Broadcast `lhs` to the shape of `rhs`, or its `lhs_axes` to the sizes of `rhs_axes`."""
    if lhs_axes is None and rhs_axes is None:
        if lhs.ndim != rhs.ndim:
            raise MXNetError(f"lhs has {lhs.ndim} axes, but rhs has {rhs.ndim}")
        return p.broadcast_to(lhs, rhs.shape)
    if not lhs_axes or not rhs_axes or len(lhs_axes) != len(rhs_axes):
        raise MXNetError(f"lhs_axes {lhs_axes} and rhs_axes {rhs_axes} must pair up")
    shape = list(lhs.shape)
    for own, other in zip(lhs_axes, rhs_axes):
        shape[p.normalize_axis(own, lhs.ndim)] = rhs.shape[p.normalize_axis(other, rhs.ndim)]
    return p.broadcast_to(lhs, shape)


@rearranges("shape_array", numbered_inputs=True, output_types=lambda: [INT64])
def shape_array(data: Value) -> Value:
    """The shape of `data`, as an int64 array."""
    lengths = [p.full((1,), dim, INT64) for dim in data.shape]
    return p.concatenate(lengths, 0) if lengths else p.iota(0)


@rearranges("size_array", numbered_inputs=True, output_types=lambda: [INT64])
def size_array(data: Value) -> Value:
    """The number of elements of `data`, as an int64 array."""
    return p.full((1,), data.size, INT64)

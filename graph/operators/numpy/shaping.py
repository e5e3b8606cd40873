"""NumPy's ways to give elements another shape or order, and to join, split and pad arrays."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Literal

from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import INT64, widened
from glassnet.graph.ir import Value
from glassnet.graph.limits import output_names
from glassnet.graph.operators.attributes import Ints
from glassnet.graph.operators.numpy.promotion import arithmetic
from glassnet.graph.operators.registry import Extents, Index, Scalar, formula_of
from glassnet.graph.operators.tensor.binary import modulo
from glassnet.graph.operators.tensor.reshaping import rearranges
from glassnet.graph.primitives.views import replaced

_INFER, _KEEP, _DROP, _KEEP_REST, _MERGE, _SPLIT = range(-1, -7, -1)


def completed(shape: Sequence[Dim], size: Dim) -> Shape:
    """`shape` for `size` elements, with its -1 filled in."""
    stated = [each for each in shape if each != _INFER]
    if len(stated) < len(shape) - 1 or any(isinstance(x, int) and x < 0 for x in stated):
        raise ArgumentError(f"{sizes.show(shape)} is not a shape; only one size may be -1")
    if 0 in stated and len(stated) < len(shape):
        raise ArgumentError(
            f"beside an empty axis, the -1 in {sizes.show(shape)} could be any size"
        )
    return tuple(dims.floor_div(size, dims.product(stated)) if x == _INFER else x for x in shape)


@rearranges("_np_reshape")
def reshape(a: Value, *, newshape: Ints, order: Literal["C"] = "C") -> Value:
    """Give `a` another shape, in which one size may be -1."""
    return p.reshape(a, completed(newshape, a.size))


def _decoded(codes: Ints, source: Shape) -> Shape:
    axes, remaining = iter(source), iter(codes)

    def next_axis() -> Dim:
        if (size := next(axes, None)) is None:
            raise MXNetError(f"newshape refers to more than the {len(source)} axes of the array")
        return size

    target: list[Dim] = []
    for code in remaining:
        if code == _KEEP:
            target.append(next_axis())
        elif code == _DROP:
            sizes.require_equal(next_axis(), 1, "an axis of size {} cannot be dropped")
        elif code == _KEEP_REST:
            target += axes
        elif code == _MERGE:
            target.append(next_axis() * next_axis())
        elif code == _SPLIT:
            whole = next_axis()
            target += completed([next(remaining, _SPLIT), next(remaining, _SPLIT)], whole)
            sizes.require_equal(whole, target[-2] * target[-1], "{} elements do not split into {}")
        else:
            target.append(code)
            next(axes, None)
    return completed(target, dims.product(source))


@rearranges("_npx_reshape")
def reshape_by_codes(
    a: Value, *, newshape: Ints, reverse: bool = False, order: Literal["C"] = "C"
) -> Value:
    """Give `a` another shape.

    In `newshape`, -1 is inferred, -2 keeps an axis, -3 drops one of size 1, -4 keeps all remaining
    axes, -5 merges two, and -6 splits one into the two sizes that follow. `reverse` reads both
    shapes from the right.
    """
    step = -1 if reverse else 1
    return p.reshape(a, _decoded(newshape[::step], a.shape[::step])[::step])


@rearranges("_np_copy", same_shape=True)
def copy(a: Value) -> Value:
    """A copy of `a`."""
    return a


@rearranges("_np_squeeze")
def squeeze(a: Value, *, axis: Ints | None = None) -> Value:
    """Drop the given axes, or all axes of size 1."""
    if axis is None:
        axis = tuple(index for index, size in enumerate(a.shape) if sizes.equal(size, 1))
    return p.squeeze(a if a.ndim or not axis else a.reshape(1), axis)


@rearranges("_np_transpose")
def transpose(a: Value, *, axes: Ints | None = None) -> Value:
    """Put the axes in the given order, or reverse it."""
    return p.transpose(a, range(a.ndim)[::-1] if axes is None else axes)


@rearranges("_np_moveaxis")
def moveaxis(a: Value, *, source: Ints, destination: Ints) -> Value:
    """Move axes to new positions. The others keep their order."""
    if len(p.normalize_axes(source, a.ndim)) != len(p.normalize_axes(destination, a.ndim)):
        raise MXNetError(f"source {source} and destination {destination} must pair up")
    moved = {to % a.ndim: origin % a.ndim for origin, to in zip(source, destination)}
    others = (axis for axis in range(a.ndim) if axis not in moved.values())
    return p.transpose(a, [moved[at] if at in moved else next(others) for at in range(a.ndim)])


@rearranges("_npi_flip", same_shape=True)
def flip(data: Value, *, axis: Ints | None) -> Value:
    """Reverse the order of the elements along the given axes, or along all."""
    return functools.reduce(p.flip, p.normalize_axes(axis, data.ndim), data)


@rearranges("_npi_rot90")
def rot90(data: Value, *, k: int = 1, axes: Ints = (0, 1)) -> Value:
    """Turn by `k` right angles, from the first of `axes` towards the second."""
    if len(p.normalize_axes(axes, data.ndim)) != 2:
        raise MXNetError(f"a rotation needs two axes, not {axes}")
    for _ in range(k % 4):
        data = formula_of("swapaxes")(p.flip(data, axes[1]), dim1=axes[0], dim2=axes[1])
    return data


@rearranges("_np_roll", same_shape=True)
def roll(data: Value, *, shift: Ints, axis: Ints | None = None) -> Value:
    """Shift elements along axes, or through the flattened array. Those that leave come back in."""
    rolled, axes = (data.reshape(data.size), (0,)) if axis is None else (data, axis)
    if len(shift) != len(axes) and 1 not in (len(shift), len(axes)):
        raise MXNetError(f"shift {shift} and axis {axis} must pair up")
    pairs = zip(itertools.cycle(shift), itertools.cycle(axes))
    for distance, along in itertools.islice(pairs, max(len(shift), len(axes)) if axes else 0):
        size = rolled.shape[p.normalize_axis(along, rolled.ndim)]
        rolled = p.take(rolled, modulo(p.iota(size) - distance, p.scalar(size, INT64)), along)
    return p.reshape(rolled, data.shape)


@rearranges("_npi_broadcast_to")
def broadcast_to(array: Value, *, shape: Extents = ()) -> Value:
    """Repeat `array` to fill `shape`, in which -2 keeps an axis as it is."""
    if len(shape) < array.ndim:
        raise MXNetError(f"{array.ndim} axes cannot be broadcast to {sizes.show(shape)}")
    own = (_KEEP,) * (len(shape) - array.ndim) + array.shape
    target = [kept if size == _KEEP else size for size, kept in zip(shape, own)]
    if any(isinstance(size, int) and size < 0 for size in target):
        raise MXNetError(f"{sizes.show(shape)} has a negative size")
    return p.broadcast_to(array, target)


@rearranges("_np_resize")
def resize(a: Value, *, shape: Extents = ()) -> Value:
    """Fill `shape` with the elements of `a`, over and over; if there are none, with zeros."""
    if any(isinstance(size, int) and size < 0 for size in shape):
        raise MXNetError(f"{sizes.show(shape)} has a negative size")
    if sizes.equal(a.size, 0):
        return p.full(shape, 0, a.dtype)
    positions = p.apply("remainder", p.iota(dims.product(shape)), a.size)
    return p.reshape(p.take(a.reshape(a.size), positions, 0), shape)


def _at_least(rank: int, data: Value) -> Value:
    """Missing axes come in front, but a third one behind."""
    shape = (1,) * (min(rank, 2) - data.ndim) + data.shape
    return data.reshape(*shape, *[1] * (rank - len(shape)))


def _register_at_least(rank: int) -> None:
    def function(*arys: Index, num_args: int = 1) -> list[Value]:
        return [_at_least(rank, each) for each in arys]

    function.__doc__ = f"The arrays, each with at least {rank} axes."
    rearranges(
        f"_np_atleast_{rank}d",
        outputs=lambda num_args: output_names(num_args),
        output_types=lambda given: given,
    )(function)


def _as_column(data: Value) -> Value:
    return data.reshape(data.size, 1) if data.ndim < 2 else data


def _register_stack(name: str, axis: int, prepare: Callable[[Value], Value]) -> None:
    def function(*data: Value) -> Value:
        parts = list(map(prepare, data))
        return p.concatenate(parts, min(axis, parts[0].ndim - 1))

    function.__doc__ = f"NumPy's `{name}`."
    rearranges(f"_npi_{name}", ignored=["dim"])(function)


for _rank in (1, 2, 3):
    _register_at_least(_rank)
_register_stack("vstack", 0, functools.partial(_at_least, 2))
_register_stack("hstack", 1, functools.partial(_at_least, 1))
_register_stack("dstack", 2, functools.partial(_at_least, 3))
_register_stack("column_stack", 1, _as_column)


@rearranges("_npi_concatenate")
def concatenate(*data: Value, axis: int | None = 0) -> Value:
    """Join arrays along `axis`, or flattened."""
    parts = [each.reshape(each.size) for each in data] if axis is None else data
    return p.concatenate(parts, axis or 0)


@rearranges("_npi_stack")
def stack(*data: Value, axis: int = 0) -> Value:
    """Join arrays of one shape along a new axis."""
    return formula_of("stack")(*data, axis=axis)


def _register_split(name: str, wanted: int) -> None:
    def function(data: Value, *, indices: Ints, sections: int = 0) -> Value:
        axis = 0 if wanted == data.ndim == 1 else wanted
        return formula_of("_split_v2")(data, indices=indices, axis=axis, sections=sections)

    function.__doc__ = f"Cut axis {wanted} into `sections`, or into parts that start at `indices`."
    rearranges(
        f"_npi_{name}",
        outputs=lambda indices, sections: output_names(sections or len(indices)),
        ignored=["axis", "squeeze_axis"],
    )(function)


_register_split("hsplit", 1)
_register_split("dsplit", 2)

PadMode = Literal["constant", "edge", "maximum", "minimum", "reflect", "symmetric", "wrap"]


def _padded(data: Value, axis: int, before: int, after: int, mode: PadMode) -> Value:
    size = data.shape[axis]
    sizes.require_at_least(size, 1, f"an axis of size {{}} cannot be padded in the mode {mode}")
    if mode in ("maximum", "minimum"):
        wide = arithmetic(data.astype(widened(data.dtype)))
        fill = p.reduce(mode, wide, axis, keepdims=True).astype(data.dtype)
        left, right = (p.broadcast_to(fill, replaced(data.shape, axis, n)) for n in (before, after))
        return p.concatenate([left, data, right], axis)
    at, length = p.iota(before + size + after) - before, p.scalar(size, INT64)
    if mode == "wrap":
        at = modulo(at, length)
    elif mode == "reflect":
        at = length - 1 - abs(modulo(at, 2 * length - 2) - (length - 1))
    elif mode == "symmetric":
        at = p.minimum(turn := modulo(at, 2 * length), 2 * length - 1 - turn)
    return p.take(data, at, axis)  # which clips, as "edge" wants


@rearranges("_npi_pad")
def pad(
    data: Value,
    *,
    pad_width: tuple[Ints, ...],
    mode: PadMode = "constant",
    constant_value: Scalar = 0.0,
    reflect_type: Literal["even"] = "even",
) -> Value:
    """Extend the axes at both ends, by a pair of widths for each or by one pair for all."""
    is_one_pair = list(map(len, pad_width)) == [1, 1]
    pairs = [sum(pad_width, ())] * data.ndim if is_one_pair else list(pad_width)
    if len(pairs) != data.ndim or any(len(pair) != 2 or min(pair) < 0 for pair in pairs):
        raise MXNetError(f"pad_width {pad_width} is not two widths for each of {data.ndim} axes")
    for axis, (before, after) in enumerate(pairs):
        if mode == "constant":
            data = p.pad(data, axis, before, after, constant_value.astype(data.dtype))
        elif before or after:
            data = _padded(data, axis, before, after, mode)
    return data

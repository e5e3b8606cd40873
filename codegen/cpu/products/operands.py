"""Describes matmuls, convolutions and their weights' gradients as one kind of matrix product."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from glassnet.codegen.memory import Axis, Strided, axes_of, collapse
from glassnet.codegen.templates.emitter import Emitter
from glassnet.codegen.templates.windows import Unfolded
from glassnet.graph import dims
from glassnet.graph.analyses.layout import channels_last, row_major
from glassnet.graph.dims import Dim
from glassnet.graph.ir import Value
from glassnet.graph.primitives.blocks import BlockMatMul
from glassnet.graph.primitives.contraction import THIN, Convolution, MatMul, WeightGradient
from glassnet.graph.primitives.windows import Window


class Product(NamedTuple):
    """A batch of matrix products, whose left operand is read in place.

    Its element for a row and a depth is found by walking `rows`, `taps`, and then `run` contiguous
    elements. Those axes and `bounds` are as in `Unfolded`.
    """

    left: Strided
    batch_stride: Dim
    rows: list[Axis]
    taps: list[Axis]
    run: Dim
    bounds: list[tuple[int, Dim]]
    right: Strided
    """`(batch, *depth, columns)`, with the depth in the order of `taps` and `run`."""
    row_axes: Sequence[int]
    column_axis: int
    batch_is_rows: bool
    """Whether the batches follow each other along the result's rows, or along its columns."""


def by_columns(emitter: Emitter, matrix: Value) -> Strided:
    """A matrix that has a row for each column of a product, as a batch of one right operand."""
    return _as_batch(emitter.stored(matrix).transposed([1, 0]))


def _as_batch(matrix: Strided) -> Strided:
    return matrix._replace(shape=(1, *matrix.shape), strides=(0, *matrix.strides))


def _matmul_product(emitter: Emitter, value: Value) -> Product:
    left, right = map(emitter.stored, value.operands[:2])
    if left.strides[-1] != 1 and left.shape[-1] != 1:
        left = emitter.rearranged(value.operands[0], row_major(left.shape))
    batched, last = len(right.shape) == 3, value.ndim - 1
    if isinstance(value.primitive, BlockMatMul):
        right = by_columns(emitter, value.operands[1])
    elif not batched:
        right = _as_batch(right)
    rows = axes_of(value.shape, range(batched, last), [left])
    stride = left.strides[0] if batched else 0
    return Product(left, stride, rows, [], left.shape[-1], [], right, range(last), last, True)


def _convolution_product(emitter: Emitter, value: Value) -> Product:
    convolution = value.primitive
    assert isinstance(convolution, Convolution)
    data, weight = map(emitter.stored, value.operands)
    windows, channels = dict(enumerate(convolution.windows, start=2)), weight.shape[1]
    last = value.ndim - 1
    # The contiguous run is the channels or, in an image with few of them, a row of the kernel.
    thin = isinstance(channels, int) and channels < THIN and data.dtype == value.dtype
    thin = thin and windows[last].stays_inside(data.shape[last])
    if thin and data.strides[last] * windows[last].dilation == 1:
        depth_axes = [1, *windows]
    else:
        depth_axes = [*windows, 1]
        if data.strides[1] != 1 and channels != 1:
            data = emitter.rearranged(value.operands[0], channels_last(data.shape))
    image = Unfolded(data, convolution.windows)
    taps = image.taps(depth_axes, channels)
    run = taps.pop()[0] if taps and taps[-1][1] == (1, *[0] * len(image.bounds)) else 1
    filters = weight.shape[0] // convolution.groups
    return Product(
        left=image.corner,
        batch_stride=channels * data.strides[1],
        rows=image.pixels,
        taps=taps,
        run=run,
        bounds=image.bounds,
        right=_by_groups(weight.transposed([*depth_axes, 0]), convolution.groups, filters),
        row_axes=[0, *windows],
        column_axis=1,
        batch_is_rows=False,
    )


def _weight_gradient_product(emitter: Emitter, value: Value) -> Product:
    """A convolution with the roles exchanged: channels are rows, and the batch is the depth."""
    primitive = value.primitive
    assert isinstance(primitive, WeightGradient)
    data, gradient = map(emitter.stored, value.operands)
    windows, batch = dict(enumerate(primitive.windows, start=2)), data.shape[0]
    image = _padded_batch_last(emitter, value.operands[0], data, primitive.windows)
    strides = dict(enumerate(image.strides[:-1], start=1))
    rows = [(w.kernel, (strides[axis] * w.dilation,)) for axis, w in windows.items()]
    taps: list[Axis] = [(w.steps, (strides[axis] * w.stride,)) for axis, w in windows.items()]
    taps = collapse([*taps, (batch, (1,))])
    run = taps.pop()[0] if taps and taps[-1][1] == (1,) else 1
    filters, channels = value.shape[0] // primitive.groups, value.shape[1]
    return Product(
        left=image,
        batch_stride=channels * strides[1],
        rows=collapse([(channels, (strides[1],)), *rows]),
        taps=taps,
        run=run,
        bounds=[],
        right=_by_groups(gradient.transposed([*windows, 0, 1]), primitive.groups, filters),
        row_axes=[1, *windows],
        column_axis=0,
        batch_is_rows=False,
    )


def _padded_batch_last(
    emitter: Emitter, value: Value, data: Strided, windows: Sequence[Window]
) -> Strided:
    """A copy of `data` as `(channel, *spatial, batch)`, with zeros wherever `windows` overhang."""
    data = data.transposed([*range(1, len(data.shape)), 0])
    lengths = [dims.maximum(w.reach, w.before + n) for w, n in zip(windows, data.shape[1:])]
    image = inside = emitter.derived(value, (data.shape[0], *lengths, data.shape[-1]))
    with emitter.filling(image):
        for axis, window in enumerate(windows, start=1):
            end = window.before + data.shape[axis]
            emitter.copy(0, inside.sliced(axis, 0, window.before))
            emitter.copy(0, inside.sliced(axis, end, image.shape[axis] - end))
            inside = inside.sliced(axis, window.before, data.shape[axis])
        emitter.copy(data, inside)
    return image


def _by_groups(matrix: Strided, groups: int, columns: Dim) -> Strided:
    """`(*depth, groups * columns)` as `(groups, *depth, columns)`."""
    shape, strides = (groups, *matrix.shape[:-1], columns), matrix.strides
    return matrix._replace(shape=shape, strides=(strides[-1] * columns, *strides))


def describe(emitter: Emitter, value: Value) -> Product:
    if isinstance(value.primitive, (MatMul, BlockMatMul)):
        return _matmul_product(emitter, value)
    if isinstance(value.primitive, Convolution):
        return _convolution_product(emitter, value)
    return _weight_gradient_product(emitter, value)

"""Sampling images at given points, and choosing among overlapping boxes."""

from __future__ import annotations

import functools
import itertools
from typing import Literal

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import INT64, is_real
from glassnet.graph.ir import Value
from glassnet.graph.limits import require_unrolled
from glassnet.graph.operators.general.resize import cubic_kernel
from glassnet.graph.operators.nn.detection import greedy
from glassnet.graph.operators.nn.geometry import require_rank
from glassnet.graph.operators.registry import Index, operator
from glassnet.graph.operators.tensor.binary import modulo
from glassnet.graph.operators.tensor.unary import real
from glassnet.graph.primitives.sequential import Suppress

_USUALLY_ENOUGH = 512
"""Suppression only sorts more than so many boxes of a class if it must."""

Outside = Literal["border", "reflection", "zeros"]


def _reflected(position: Value, length: Dim, align_corners: bool) -> Value:
    """Mirrored at the centres of the outer pixels if those are the corners, or at their edges."""
    margin = 0 if align_corners else 0.5
    span = p.scalar(length, position.dtype) - 1 + 2 * margin
    return span - abs(modulo(position + margin, 2 * span) - span) - margin


@operator("_onnx_grid_sample")
def grid_sample(
    data: Value,
    grid: Index,
    *,
    mode: Literal["cubic", "linear", "nearest"] = "linear",
    outside: Outside = "zeros",
    align_corners: bool = False,
) -> Value:
    """Read `(N, C, ...)` at the points of `grid`, whose coordinates go from -1 to 1, x first."""
    require_rank("data", data.shape, 3, or_more=True)
    require_rank("grid", grid.shape, data.ndim)
    batch = sizes.require_equal(data.shape[0], grid.shape[0], "batch sizes {} and {} differ")
    sizes.require_equal(grid.shape[-1], data.ndim - 2, "grid has {} coordinates, not {}")
    if mode != "nearest" and not is_real(data.dtype):
        raise MXNetError(f"{mode} interpolation of {data.dtype} is unsupported")

    def taps(coordinate: Value, length: Dim) -> list[tuple[Value, Value | None]]:
        """The pixels along one axis that a point reads, each with its share."""
        size = p.scalar(length, coordinate.dtype)
        at = (
            (coordinate + 1) / 2 * (size - 1)
            if align_corners
            else ((coordinate + 1) * size - 1) / 2
        )
        if outside == "reflection" and mode != "cubic":
            at = _reflected(at, length, align_corners)
        if mode == "nearest":
            return [(p.apply("rint", at), None)]
        if mode == "linear":
            return [(p.floor(at) + step, 1 - abs(p.floor(at) + step - at)) for step in (0, 1)]
        pixels = [p.floor(at) + step for step in range(-1, 3)]
        shares = [cubic_kernel(abs(pixel - at), -0.75) for pixel in pixels]
        if outside == "reflection":
            pixels = [_reflected(pixel, length, align_corners) for pixel in pixels]
        return list(zip(pixels, shares))

    lengths, width = data.shape[2:], {"nearest": 1, "linear": 2, "cubic": 4}[mode]
    require_unrolled("the number of pixels that a point reads", width ** len(lengths))
    table = p.move_axis(data, 1, -1).reshape(batch, *lengths, data.shape[1])
    image, terms = p.along(p.iota(batch), 0, data.ndim), []
    coordinates = p.split(real(grid), len(lengths), -1)[::-1]
    for corner in itertools.product(*map(taps, coordinates, lengths)):
        term = p.gather(table, [image, *(pixel for pixel, _ in corner)])  # clipping is "border"
        for (pixel, share), length in zip(corner, lengths):
            term = p.where((pixel >= 0) & (pixel < length), term, 0) if outside == "zeros" else term
            term = term if share is None else term * share.astype(data.dtype)
        terms.append(term)
    return p.move_axis(functools.reduce(Value.__add__, terms), -1, 1)


@operator("_onnx_suppress_boxes", output_types=lambda: [INT64])
def suppress_boxes(
    boxes: Value,
    scores: Value,
    most: Index,
    overlap: Value,
    least_score: Value,
    *,
    is_centred: bool = False,
) -> Value:
    """For each image and class, the boxes best first, with -1 for those that are not chosen."""
    require_rank("scores", scores.shape, 3)
    wanted = (scores.shape[0], scores.shape[2], 4)
    sizes.require_same_shape(wanted, boxes.shape, "boxes should have shape {}, but has {}")
    first, second = p.split(real(boxes), 2, 2)
    if is_centred:
        first, second = first - second / 2, first + second / 2
    corners = p.concatenate([p.minimum(first, second), p.maximum(first, second)], 2)
    bounds = overlap.reshape().astype(corners.dtype), most.reshape().astype(INT64)

    def choose(scores: Value, considered: int) -> tuple[Value, Value]:
        """The result, and whether the boxes that were not considered could add to it."""
        order = greedy.best_first(scores, scores > real(least_score).reshape(), considered)
        kept = Suppress()(corners, order, *bounds)
        has_room = kept.astype(INT64).sum(2) < bounds[1]
        is_cut_short = (order.min(2) >= 0) & has_room & (p.scalar(count, INT64) > considered)
        chosen = p.pad(p.where(kept, order, -1), 2, 0, count - order.shape[2], -1)
        return chosen, is_cut_short.astype(INT64).sum()

    count = scores.shape[2]
    guess, is_open = choose(real(scores), _USUALLY_ENOUGH)
    return p.branch(is_open, lambda x: choose(x[0], 0)[:1], lambda _: [guess], [real(scores)])[0]

"""Comparing, encoding, matching and suppressing boxes."""

from __future__ import annotations

import itertools
from typing import Literal, NamedTuple

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import Tensor
from glassnet.graph.ir import Value
from glassnet.graph.operators.nn.detection import greedy
from glassnet.graph.operators.nn.geometry import require_rank
from glassnet.graph.operators.registry import operator
from glassnet.graph.operators.tensor.unary import real

Format = Literal["center", "corner"]


class Boxes(NamedTuple):
    """Boxes by their middles and their sizes. The last axis of both holds x and y."""

    middle: Value
    size: Value

    @staticmethod
    def read(data: Value, format: Format = "corner") -> Boxes:
        first, second = _halves(data)
        return (
            Boxes(first, second)
            if format == "center"
            else Boxes((first + second) / 2, second - first)
        )

    def write(self, format: Format = "corner") -> Value:
        if format == "center":
            return p.concatenate(self, -1)
        return p.concatenate([self.middle - self.size / 2, self.middle + self.size / 2], -1)

    def offsets_to(self, targets: Boxes) -> Value:
        """The shift in units of these boxes' sizes, and the logarithm of the growth."""
        shift = (targets.middle - self.middle) / self.size
        return p.concatenate([shift, p.log(targets.size / self.size)], -1)

    def moved(self, offsets: Value, most_growth: float | None = None) -> Boxes:
        """The inverse of `offsets_to`."""
        shift, growth = _halves(offsets)
        if most_growth is not None:
            growth = p.minimum(growth, most_growth)
        return Boxes(shift * self.size + self.middle, p.exp(growth) * self.size)


def _halves(data: Value) -> list[Value]:
    require_rank("an array of boxes", data.shape, 2, or_more=True)
    sizes.require_equal(data.shape[-1], 4, "a box has {} coordinates, not {}")
    return [p.narrow(data, -1, start, 2) for start in (0, 2)]


def _convert(data: Value, source: Format, target: Format) -> Value:
    return data if source == target else Boxes.read(data, source).write(target)


@operator("_contrib_box_iou")
def box_iou(lhs: Value, rhs: Value, *, format: Format = "corner") -> Value:
    """The intersection over union of every box in `lhs` with every box in `rhs`."""
    lhs, rhs = _convert(lhs, format, "corner"), _convert(rhs, format, "corner")
    lhs = lhs.reshape(*lhs.shape[:-1], *[1] * (rhs.ndim - 1), lhs.shape[-1])
    (low, high), (other_low, other_high) = _halves(lhs), _halves(rhs)

    def area(start: Value, end: Value) -> Value:
        width, height = p.split(p.maximum(end - start, 0), 2, -1)
        return width * height

    shared = area(p.maximum(low, other_low), p.minimum(high, other_high))
    union = area(low, high) + area(other_low, other_high) - shared
    return p.squeeze(shared / p.where(shared > 0, union, 1), -1)


@operator("_contrib_box_decode")
def box_decode(
    data: Value,
    anchors: Value,
    *,
    std0: float = 1.0,
    std1: float = 1.0,
    std2: float = 1.0,
    std3: float = 1.0,
    clip: float = -1.0,
    format: Format = "center",
) -> Value:
    """The corners of `anchors` moved by `data`. A positive `clip` limits the log of the growth."""
    offsets = data * p.constant([std0, std1, std2, std3], data.dtype)
    return Boxes.read(anchors, format).moved(offsets, clip if clip > 0 else None).write()


@box_decode.requires
def _(data: Shape) -> dict[str, Shape]:
    require_rank("data", data, 3)
    return {"data": (*data[:2], 4), "anchors": (1, data[1], 4)}


@operator("_contrib_box_encode", outputs=("output0", "output1"))
def box_encode(
    samples: Value, matches: Value, anchors: Value, refs: Value, means: Value, stds: Value
) -> list[Value]:
    """Normalized offsets from positive `samples`' anchors to their matched `refs`, and a mask."""
    targets = p.take_along_axis(refs, p.expand_dims(matches, 2), 1)
    offsets = (Boxes.read(anchors).offsets_to(Boxes.read(targets)) - means) / stds
    positive = p.broadcast_to(p.expand_dims(samples, 2) > 0.5, offsets.shape)
    return [p.stop_gradient(p.where(positive, offsets, 0)), positive]  # targets are constants


@box_encode.requires
def _(samples: Shape, refs: Shape) -> dict[str, Shape]:
    require_rank("samples", samples, 2)
    require_rank("refs", refs, 3)
    boxes = {"anchors": (*samples, 4), "refs": (samples[0], refs[1], 4)}
    return {"matches": samples, **boxes, "means": (4,), "stds": (4,)}


@operator(
    "_contrib_box_nms",
    "_contrib_box_non_maximum_suppression",
    outputs=("output0",),
    same_shape=True,
    numbered_inputs=True,
)
def box_nms(
    data: Value,
    *,
    overlap_thresh: float = 0.5,
    valid_thresh: float = 0.0,
    topk: int = -1,
    coord_start: int = 2,
    score_index: int = 1,
    id_index: int = -1,
    background_id: int = -1,
    force_suppress: bool = False,
    in_format: Format = "corner",
    out_format: Format = "corner",
) -> Value:
    """Sort rows by score, and remove each whose box overlaps a better one of its class.

    Only the best `topk` rows above `valid_thresh` take part. The rows that remain come first, and
    the rest are filled with -1. With `force_suppress`, boxes of all classes compete. A `topk` of 0
    turns the operator off.
    """
    require_rank("data", data.shape, 2, or_more=True)
    if min(coord_start, score_index) < 0:
        raise MXNetError("coord_start and score_index must not be negative")
    needed = max(coord_start + 3, score_index, id_index) + 1
    sizes.require_at_least(data.shape[-1], needed, "rows have {} values, but the indices need {}")

    if topk == 0:
        return data

    *batch, count, width = data.shape
    table = data.reshape(dims.product(batch), count, width)

    def column(index: int) -> Value:
        return p.squeeze(p.narrow(real(table), 2, index, 1), 2)

    scores, classes = column(score_index), None
    is_valid = scores > valid_thresh
    if id_index >= 0:
        classes = p.apply("trunc", column(id_index))
        is_valid &= p.not_equal(classes, background_id)
    boxes = p.narrow(table, 2, coord_start, 4)
    corners = real(_convert(boxes, in_format, "corner"))
    order = greedy.best_first(scores, is_valid, topk)
    kept = greedy.survivors(corners, order, overlap_thresh, None if force_suppress else classes)
    chosen = p.take_along_axis(p.where(kept, order, -1), greedy.true_first(kept), 1)
    chosen = p.pad(chosen, 1, 0, count - chosen.shape[1], -1)
    if in_format != out_format:
        end = coord_start + 4
        before, after = p.narrow(table, 2, 0, coord_start), p.narrow(table, 2, end, width - end)
        table = p.concatenate([before, _convert(boxes, in_format, out_format), after], 2)
    rows = p.where(p.expand_dims(chosen, 2) >= 0, greedy.rows_at(table, chosen), -1)
    return rows.reshape(*data.shape)


@operator("_contrib_bipartite_matching", outputs=("output0", "output1"), numbered_inputs=True)
def bipartite_matching(
    data: Value, *, is_ascend: bool = False, threshold: float, topk: int = -1
) -> list[Value]:
    """Match rows with columns, best score first. Returns the partner of each, or -1.

    Scores must be above `threshold`, or with `is_ascend` below it. As in MXNet, a positive `topk`
    allows one match more than it says.
    """
    require_rank("data", data.shape, 2, or_more=True)
    *batch, height, width = data.shape

    def match(scores: Tensor) -> list[Tensor]:
        of_rows = np.full(scores.shape[:-1], -1)
        of_columns = np.full(scores.swapaxes(-1, -2).shape[:-1], -1)
        for table in np.ndindex(scores.shape[:-2]):
            pairs = greedy.matches(scores[table], -threshold if is_ascend else threshold)
            for row, column in itertools.islice(pairs, topk + 1 if topk > 0 else None):
                of_rows[table][row], of_columns[table][column] = column, row
        return [of_rows, of_columns]

    shapes = [(*batch, height), (*batch, width)]
    return greedy.on_host(match, [-real(data) if is_ascend else data], shapes)

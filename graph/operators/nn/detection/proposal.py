"""The region proposals of Faster R-CNN. Its boxes name their first and last pixels."""

from __future__ import annotations

import functools

import numpy as np

from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import INT64
from glassnet.graph.ir import Value
from glassnet.graph.operators.attributes import Floats
from glassnet.graph.operators.nn.detection import greedy
from glassnet.graph.operators.nn.geometry import require_positive, require_rank
from glassnet.graph.operators.registry import operator
from glassnet.graph.operators.tensor.unary import real


def _anchors(stride: int, scales: Floats, ratios: Floats, cells: Value) -> Value:
    """The corners of each kind of anchor, in the cells whose x and y are given."""
    widths = np.floor(np.sqrt(np.floor(stride**2 / np.array(ratios))) + 0.5)
    extents = np.stack([widths, np.floor(widths * ratios + 0.5)], 1)
    halves = ((extents[:, None] * np.array(scales)[:, None]).reshape(-1, 2) - 1) / 2
    corners = p.constant(np.concatenate([-halves, halves], 1) + (stride - 1) / 2, cells.dtype)
    return p.concatenate([cells, cells], -1) * stride + corners


def _moved(anchors: Value, offsets: Value) -> Value:
    (first, last), (shift, growth) = p.split(anchors, 2, -1), p.split(offsets, 2, -1)
    extent = last - first + 1
    middle, half = (first + last) / 2 + shift * extent, (p.exp(growth) * extent - 1) / 2
    return p.concatenate([middle - half, middle + half], -1)


def _either(pairs: Value) -> Value:
    return functools.reduce(Value.__or__, p.split(pairs, 2, -1))


def _propose(
    cls_prob: Value,
    bbox_pred: Value,
    im_info: Value,
    *,
    rpn_pre_nms_top_n: int = 6000,
    rpn_post_nms_top_n: int = 300,
    threshold: float = 0.7,
    rpn_min_size: int = 16,
    scales: Floats = (4.0, 8.0, 16.0, 32.0),
    ratios: Floats = (0.5, 1.0, 2.0),
    feature_stride: int = 16,
    output_score: bool = False,
    iou_loss: bool = False,
) -> list[Value]:
    """Move anchors by `bbox_pred`, and keep the best that overlap no better one by `threshold`.

    Each image gets `rpn_post_nms_top_n` rows of its index and corners; too few are repeated.
    `im_info` holds each image's height, width and scale.
    """
    require_positive(rpn_post_nms_top_n=rpn_post_nms_top_n, feature_stride=feature_stride)
    require_positive(scales=min(scales, default=0), ratios=min(ratios, default=0))
    kinds = len(scales) * len(ratios)
    batch, _, height, width = cls_prob.shape
    sizes.require_at_least(dims.minimum(height, width), 1, "cls_prob has a side of length {}")

    # Until they are ranked, arrays have the axes (image, row, column, kind, coordinate).
    scores = p.expand_dims(p.move_axis(p.narrow(real(cls_prob), 1, kinds, kinds), 1, -1), 4)
    offsets = p.move_axis(real(bbox_pred), 1, -1).reshape(batch, height, width, kinds, 4)
    info, dtype = real(im_info).reshape(batch, 1, 1, 1, 3), scores.dtype
    sides, least = p.flip(p.narrow(info, 4, 0, 2), 4), p.narrow(info, 4, 2, 1) * rpn_min_size
    y, x = p.along(p.iota(height, dtype), 1, 5), p.along(p.iota(width, dtype), 2, 5)
    cells = p.where(p.equal(p.iota(2), 0), x, y)
    anchors = _anchors(feature_stride, scales, ratios, cells)
    boxes = anchors + offsets if iou_loss else _moved(anchors, offsets)
    boxes = p.maximum(p.minimum(boxes, p.concatenate([sides, sides], 4) - 1), 0)
    first, last = p.split(boxes, 2, 4)
    is_small = _either(last - first + 1 < least)
    boxes += p.where(is_small, least * p.constant([-0.5, -0.5, 0.5, 0.5], dtype), 0)
    scores = p.where(is_small | _either(cells >= p.floor(sides / feature_stride)), -1, scores)

    count = height * width * kinds
    boxes, scores = boxes.reshape(batch, count, 4), scores.reshape(batch, count)
    taken = dims.minimum(count, rpn_pre_nms_top_n) if rpn_pre_nms_top_n > 0 else count
    order = p.sorting_order(-scores, 1, True, taken)  # so that NaN comes last
    edges = boxes + p.constant([0, 0, 1, 1], dtype)
    kept = greedy.survivors(edges, order, threshold, most=rpn_post_nms_top_n)
    turns = p.apply("remainder", p.iota(rpn_post_nms_top_n), kept.astype(INT64).sum(1, True))
    chosen = p.take_along_axis(order, p.take_along_axis(greedy.true_first(kept), turns, 1), 1)
    images = p.broadcast_to(p.along(p.iota(batch, dtype), 0, 3), (*chosen.shape, 1))
    regions = p.concatenate([images, greedy.rows_at(boxes, chosen)], 2).reshape(chosen.size, 5)
    merits = p.take_along_axis(scores, chosen, 1).reshape(chosen.size, 1)
    return list(map(p.stop_gradient, [regions, merits][: 1 + output_score]))


def _input_shapes(cls_prob: Shape, scales: Floats, ratios: Floats) -> dict[str, Shape]:
    require_rank("cls_prob", cls_prob, 4)
    batch, _, *spatial = cls_prob
    kinds = len(scales) * len(ratios)
    return {
        "cls_prob": (batch, 2 * kinds, *spatial),
        "bbox_pred": (batch, 4 * kinds, *spatial),
        "im_info": (batch, 3),
    }


def _outputs(output_score: bool) -> list[str]:
    return ["output", "score"] if output_score else ["output"]


for _name in ("_contrib_Proposal", "_contrib_MultiProposal"):
    operator(_name, outputs=_outputs)(_propose).requires(_input_shapes)

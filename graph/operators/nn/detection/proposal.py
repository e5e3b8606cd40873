"""The region proposals of Faster R-CNN. Its boxes name their first and last pixels."""

from __future__ import annotations

import itertools

import numpy as np

from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import Tensor
from glassnet.graph.ir import Type, Value
from glassnet.graph.operators.attributes import Floats
from glassnet.graph.operators.nn.detection import greedy
from glassnet.graph.operators.nn.geometry import require_positive, require_rank
from glassnet.graph.operators.registry import operator


def _anchors(stride: int, scales: Floats, ratios: Floats, height: int, width: int) -> Tensor:
    """The corners of all anchors, as `(row, column, kind, 4)`."""
    widths = np.floor(np.sqrt(np.floor(stride**2 / np.array(ratios))) + 0.5)
    extents = np.stack([widths, np.floor(widths * ratios + 0.5)], 1)
    halves = ((extents[:, None] * np.array(scales)[:, None]).reshape(-1, 2) - 1) / 2
    cells = np.stack(np.meshgrid(np.arange(width), np.arange(height)), 2)
    middles = cells[:, :, None] * stride + (stride - 1) / 2
    return np.concatenate([middles - halves, middles + halves], 3)


def _moved(anchors: Tensor, offsets: Tensor) -> Tensor:
    first, last = anchors[..., :2], anchors[..., 2:]
    extent = last - first + 1
    middle = (first + last) / 2 + offsets[..., :2] * extent
    with np.errstate(over="ignore"):
        half = (np.exp(offsets[..., 2:]) * extent - 1) / 2
    return np.concatenate([middle - half, middle + half], -1)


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

    def choose(index: int, scores: Tensor, offsets: Tensor, info: Tensor) -> Tensor:
        image_height, image_width, scale = info.tolist()
        anchors = _anchors(feature_stride, scales, ratios, *scores.shape[:2]).astype(scores.dtype)
        boxes = anchors + offsets if iou_loss else _moved(anchors, offsets)
        boxes = np.maximum(np.minimum(boxes, np.tile([image_width, image_height], 2) - 1), 0)
        least = rpn_min_size * scale
        small = (boxes[..., 2:] - boxes[..., :2] + 1 < least).any(-1)
        boxes[small] += np.array([-least, -least, least, least]) / 2
        rows, columns = np.ogrid[: scores.shape[0], : scores.shape[1], :1][:2]
        beyond = (rows >= image_height // feature_stride) | (
            columns >= image_width // feature_stride
        )
        scores, boxes = np.where(small | beyond, -1, scores).ravel(), boxes.reshape(-1, 4)
        order = greedy.best_first(scores, rpn_pre_nms_top_n)
        edges = boxes[order] + np.array([0, 0, 1, 1], boxes.dtype)
        kept = greedy.survivors(edges, lambda iou: iou > threshold, enough=rpn_post_nms_top_n)
        chosen = np.resize(order[kept], rpn_post_nms_top_n)
        return np.column_stack([np.full(len(chosen), index), boxes[chosen], scores[chosen]])

    def choose_all(*arrays: Tensor) -> list[Tensor]:
        return [np.array(list(map(choose, itertools.count(), *arrays)))]

    scores = p.move_axis(p.narrow(cls_prob, 1, kinds, kinds), 1, -1)
    offsets = p.move_axis(bbox_pred, 1, -1).reshape(batch, height, width, kinds, 4)
    result = Type((batch * rpn_post_nms_top_n, 6), cls_prob.dtype)
    table = p.stop_gradient(*greedy.on_host(choose_all, [scores, offsets, im_info], [result]))
    return [p.narrow(table, 1, 0, 5), p.narrow(table, 1, 5, 1)][: 1 + output_score]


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

"""The anchors, training targets and detections of the single-shot detector, SSD."""

from __future__ import annotations

import math

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import BOOL, Tensor
from glassnet.graph.ir import Value
from glassnet.graph.operators.attributes import Floats
from glassnet.graph.operators.nn.detection import greedy
from glassnet.graph.operators.nn.detection.boxes import Boxes
from glassnet.graph.operators.nn.geometry import require_length, require_rank
from glassnet.graph.operators.nn.softmax import normalized_exp
from glassnet.graph.operators.registry import operator
from glassnet.graph.operators.tensor.reductions import position_of
from glassnet.graph.operators.tensor.unary import real
from glassnet.graph.primitives import sequential

_VARIANCES = (0.1, 0.1, 0.2, 0.2)
LEAST_OVERLAP = 1e-6  # an object gets its best anchor only if they overlap by more
BACKGROUND, IGNORED = -1, -2  # what an anchor matches, if not an object


@operator("_contrib_MultiBoxPrior")
def multibox_prior(
    data: Value,
    *,
    sizes: Floats = (1.0,),
    ratios: Floats = (1.0,),
    clip: bool = False,
    steps: Floats = (-1.0, -1.0),
    offsets: Floats = (0.5, 0.5),
) -> Value:
    """The corners of anchors around each pixel, in fractions of the image: `(1, anchors, 4)`.

    A pixel has every size at the first ratio, then the first size at the other ratios. `steps` and
    `offsets` place the pixels' centres in y and x; steps that are not positive tile the image.
    """
    require_rank("data", data.shape, 4, or_more=True)
    require_length(2, steps=steps, offsets=offsets)
    if not sizes or not ratios or min(ratios) <= 0:
        raise MXNetError("an anchor needs a size and a positive ratio")
    height, width, dtype = data.shape[2], data.shape[3], data.dtype
    kinds = [(size, ratios[0]) for size in sizes] + [(sizes[0], ratio) for ratio in ratios[1:]]

    def centres(length: Dim, step: float, offset: float) -> Value:
        return (p.iota(length, dtype) + offset) * (
            step if step > 0 else 1 / p.scalar(length, dtype)
        )

    y, x = map(centres, (height, width), steps, offsets)
    widths = p.constant([size * math.sqrt(ratio) for size, ratio in kinds], dtype) * height / width
    heights = p.constant([size / math.sqrt(ratio) for size, ratio in kinds], dtype)
    is_x = p.constant([True, False, True, False], BOOL)
    middles = p.where(is_x, p.along(x, 1, 4), p.along(y, 0, 4))
    extents = p.where(is_x, p.along(widths, 2, 4), p.along(heights, 2, 4))
    corners = middles + extents * p.constant([-0.5, -0.5, 0.5, 0.5], dtype)
    return (p.clip(corners, 0, 1) if clip else corners).reshape(1, height * width * len(kinds), 4)


@operator("_contrib_MultiBoxTarget", outputs=("loc_target", "loc_mask", "cls_target"))
def multibox_target(
    anchor: Value,
    label: Value,
    cls_pred: Value,
    *,
    overlap_threshold: float = 0.5,
    ignore_label: float = -1.0,
    negative_mining_ratio: float = -1.0,
    negative_mining_thresh: float = 0.5,
    minimum_negative_samples: int = 0,
    variances: Floats = _VARIANCES,
) -> list[Value]:
    """Match anchors with the objects in `label`, whose rows are a class and corners, or all -1.

    Each object takes its best anchor, and other anchors take an object that they overlap by more
    than `overlap_threshold`. The rest are background: all of them, or with a positive
    `negative_mining_ratio` that many for each match, where `cls_pred` is most wrong.
    """
    require_length(4, variances=variances)
    batch, count = label.shape[0], anchor.shape[1]

    def match(anchors: Tensor, objects: Tensor, background: Tensor) -> Tensor:
        objects = objects[np.logical_and.accumulate(objects[:, 0] != -1)]
        if not len(objects):
            return np.full(len(anchors), IGNORED)
        overlaps = sequential.overlaps(anchors, objects[:, 1:5])
        best = overlaps.max(1)
        close = (best > overlap_threshold) & (overlap_threshold > 0)
        found = np.where(close, overlaps.argmax(1), BACKGROUND)
        for row, column in greedy.matches(overlaps, LEAST_OVERLAP):
            found[row] = column
        if negative_mining_ratio > 0:
            unmatched = found < 0
            wanted = int(min((~unmatched).sum() * negative_mining_ratio, len(anchors)))
            distant = np.flatnonzero(unmatched & (best < negative_mining_thresh))
            hardest = distant[np.argsort(background[distant], kind="stable")]
            found[unmatched] = IGNORED
            found[hardest[: max(wanted, minimum_negative_samples)]] = BACKGROUND
        return found

    def match_all(anchors: Tensor, labels: Tensor, backgrounds: Tensor) -> list[Tensor]:
        return [np.array([match(anchors[0], *image) for image in zip(labels, backgrounds[:, 0])])]

    anchor, label = p.stop_gradient(anchor), p.stop_gradient(label)  # targets are constants
    background = p.narrow(normalized_exp(cls_pred, 1), 1, 0, 1)
    (found,) = greedy.on_host(match_all, [anchor, label, background], [(batch, count, 1)])
    objects = p.take_along_axis(label, found, 1)
    offsets = Boxes.read(anchor).offsets_to(Boxes.read(p.narrow(objects, 2, 1, 4)))
    matched = p.broadcast_to(found >= 0, offsets.shape)
    targets = p.where(matched, offsets / p.constant(variances, offsets.dtype), 0)
    classes = p.where(found >= 0, p.narrow(objects, 2, 0, 1) + 1, 0)
    classes = p.where(p.equal(found, IGNORED), ignore_label, classes)
    return [*(each.reshape(batch, count * 4) for each in (targets, matched)), p.squeeze(classes, 2)]


@multibox_target.requires
def _(anchor: Shape, label: Shape, cls_pred: Shape) -> dict[str, Shape]:
    for name, shape in (("anchor", anchor), ("label", label), ("cls_pred", cls_pred)):
        require_rank(name, shape, 3)
    sizes.require_at_least(label[2], 5, "a label's rows have {} values, but need {}")
    return {"anchor": (1, cls_pred[2], 4), "label": (cls_pred[0], *label[1:])}


@operator("_contrib_MultiBoxDetection")
def multibox_detection(
    cls_prob: Value,
    loc_pred: Value,
    anchor: Value,
    *,
    clip: bool = True,
    threshold: float = 0.01,
    background_id: int = 0,
    nms_threshold: float = 0.5,
    force_suppress: bool = False,
    variances: Floats = _VARIANCES,
    nms_topk: int = -1,
) -> Value:
    """Turn predictions into rows of class, score and corners, best first.

    The class is -1 in a row that scores below `threshold`, is not among the best `nms_topk`, or
    overlaps a better row of its class (with `force_suppress`, of any class).
    """
    require_length(4, variances=variances)
    if background_id != 0:
        raise MXNetError("a background_id other than 0 is unsupported")
    batch, classes, count = cls_prob.shape
    sizes.require_at_least(classes, 2, "cls_prob has {} classes, but needs at least {}")
    offsets = loc_pred.reshape(batch, count, 4) * p.constant(variances, loc_pred.dtype)
    boxes = Boxes.read(anchor).moved(offsets).write()
    boxes = real(p.clip(boxes, 0, 1) if clip else boxes)
    objects = real(p.narrow(cls_prob, 1, 1, classes - 1))
    scores, labels = objects.max(1), position_of("maximum", objects, 1, False).astype(boxes.dtype)
    is_valid = scores >= threshold
    table = p.concatenate([p.stack([labels, scores], 2), boxes], 2)
    places = greedy.true_first(is_valid)
    has_class = is_filled = p.take_along_axis(is_valid, places, 1)
    if 0 < nms_threshold <= 1:
        order = greedy.best_first(scores, is_valid, nms_topk)
        below = float(np.nextafter(boxes.dtype.type(nms_threshold), boxes.dtype.type(0)))
        kept = greedy.survivors(boxes, order, below, None if force_suppress else labels)
        rest = count - order.shape[1]
        places = p.concatenate([order, p.narrow(places, 1, order.shape[1], rest)], 1)
        has_class = p.pad(kept, 1, 0, rest, False)
    is_shown = p.where(
        p.equal(p.iota(6), 0), *(p.expand_dims(x, 2) for x in (has_class, is_filled))
    )
    return p.stop_gradient(p.where(is_shown, greedy.rows_at(table, places), -1))


@multibox_detection.requires
def _(cls_prob: Shape) -> dict[str, Shape]:
    require_rank("cls_prob", cls_prob, 3)
    batch, _, count = cls_prob
    return {"loc_pred": (batch, 4 * count), "anchor": (1, count, 4)}

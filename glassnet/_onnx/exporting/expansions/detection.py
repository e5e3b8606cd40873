"""The greedy choices of detection operators, for all images at once."""

from __future__ import annotations

import math

from glassnet._onnx.exporting.draft import call, call_all, call_on
from glassnet._onnx.exporting.expansions import indexing
from glassnet.graph import dims
from glassnet.graph import primitives as p
from glassnet.graph.dtypes import BOOL, FLOAT32, FLOAT64, INT64
from glassnet.graph.ir import Type, Value
from glassnet.graph.operators.nn.detection.multibox import BACKGROUND, IGNORED, LEAST_OVERLAP
from glassnet.graph.primitives.sequential import Suppress
from glassnet.graph.primitives.views import literal, replaced


def expand(value: Value) -> Value | None:
    if not isinstance(value.primitive, Suppress):
        return None
    corners, candidates, overlap, most, *classes = value.operands
    batch, lists, ranks = candidates.shape
    if corners.dtype != FLOAT32 or lists != 1 or (limit := literal(overlap)) is None:
        return None
    order = candidates.reshape(batch, ranks, 1)
    kinds = [_rows(p.expand_dims(each, 2), order).astype(INT64) for each in classes]
    kept = _survivors(_rows(corners, order), order >= 0, next(iter(kinds), None), limit)
    return (kept & (p.cumulative_sum(kept.astype(INT64), 1) <= most)).reshape(*value.shape)


def matches(
    anchors: Value,
    labels: Value,
    background: Value,
    overlap_threshold: float,
    negative_mining_ratio: float,
    negative_mining_thresh: float,
    minimum_negative_samples: int,
) -> Value:
    """For `MultiBoxTarget`: each anchor's object, or `BACKGROUND` or `IGNORED`."""
    count, objects = anchors.shape[1], p.iota(labels.shape[1])
    ends = p.equal(p.narrow(labels, 2, 0, 1), -1).transpose(0, 2, 1)
    present = objects < p.where(ends, objects, objects.size).min(2, keepdims=True)
    overlaps = p.where(present, _overlaps(anchors, p.narrow(labels, 2, 1, 4)), -1)
    best = overlaps.max(2, keepdims=True)
    close = best > (overlap_threshold if overlap_threshold > 0 else math.inf)
    found = _with_best_pairs(p.where(close, _first_maximum(overlaps, 2), BACKGROUND), overlaps)
    if negative_mining_ratio > 0:
        matched = found >= 0
        wanted = matched.astype(FLOAT64).sum(1, keepdims=True) * negative_mining_ratio
        wanted = p.maximum(p.minimum(wanted, count).astype(INT64), minimum_negative_samples)
        distant = ~matched & (best < negative_mining_thresh)
        hardest = indexing.order(p.where(distant, background.transpose(0, 2, 1), math.inf), 1, True)
        mined = distant & (indexing.order(hardest, 1, True) < wanted)
        found = p.where(matched | mined, found, IGNORED)
    return p.where(p.narrow(present, 2, 0, 1), found, IGNORED)


def _with_best_pairs(found: Value, overlaps: Value) -> Value:
    """`found`, after anchors and objects have been paired off, the greatest overlap first."""
    batch, count, objects = overlaps.shape

    def pair(states: list[Value], _: list[Value]) -> tuple[list[Value], list[Value]]:
        found, left = states
        place = _first_maximum(left.reshape(batch, count * objects, 1), 1)
        row = place / objects
        column = place - row * objects
        in_row = p.equal(p.along(p.iota(count), 1, 3), row)
        is_match = in_row & (left.max((1, 2), keepdims=True) > LEAST_OVERLAP)
        taken = in_row | p.equal(p.iota(objects), column)
        return [p.where(is_match, column, found), p.where(taken, -1, left)], []

    return p.scan(pair, [found, overlaps], [p.iota(objects)])[0][0]


def _overlaps(left: Value, right: Value) -> Value:
    """The intersection over union of each box in `left` with each in `right`."""
    x0, y0, x1, y1 = p.split(left, 4, 2)
    u0, v0, u1, v1 = p.split(right.transpose(0, 2, 1), 4, 1)
    shared = p.maximum(p.minimum(x1, u1) - p.maximum(x0, u0), 0)
    shared *= p.maximum(p.minimum(y1, v1) - p.maximum(y0, v0), 0)
    union = (x1 - x0) * (y1 - y0) + (u1 - u0) * (v1 - v0) - shared
    return p.where(union > 0, shared / union, 0)


# Below, arrays have the axes `(image, row, column)`, even those with one column.


def _survivors(corners: Value, valid: Value, classes: Value | None, limit: float) -> Value:
    """Which `valid` boxes overlap no earlier survivor of their class by more than `limit`."""
    batch, count, _ = corners.shape
    if limit >= 1:
        return valid
    group = p.full(valid.shape, 0, INT64) if classes is None else _numbered(classes, valid)
    if limit < 0:  # even boxes that do not touch compete
        position = p.along(p.iota(count), 1, 3)
        earlier = p.equal(group, group.transpose(0, 2, 1)) & (p.iota(count) < position)
        return valid & p.equal(earlier.astype(INT64).sum(2, keepdims=True), 0)
    low, high = p.split(corners, 2, 2)
    boxes = p.concatenate([low, p.maximum(low, high)], 2)  # ONNX would turn a reversed box round

    # The numbers of classes and of survivors depend on the data. No step below asks for them.
    groups, selected = dims.symbol("classes"), dims.symbol("survivors")
    zero, one = p.scalar(0, INT64), p.scalar(1, INT64)
    names = call("Range", Type((groups,), INT64), zero, p.maximum(group.max(), 0) + 1, one)
    names = call("Unsqueeze", Type((groups, 1), INT64), names, (1,))
    table = batch, groups, count
    members = call("Equal", Type(table, BOOL), p.where(valid, group, -1).transpose(0, 2, 1), names)
    ranks = (count - p.iota(count)).astype(FLOAT32)
    scores = call("Where", Type(table, FLOAT32), members, ranks, p.scalar(-1, FLOAT32))
    limits = p.constant([limit], FLOAT32), p.constant([0], FLOAT32)
    found = call("NonMaxSuppression", Type((selected, 3), INT64), boxes, scores, (count,), *limits)
    places = call("Gather", Type((selected, 2), INT64), found, (0, 2), axis=1)
    marks = call("ReduceMax", Type((selected,), INT64), places, (1,), keepdims=0)
    marks = call("Unsqueeze", Type((selected, 1), INT64), marks, (1,))
    return call_on("ScatterND", p.full(valid.shape, -1, INT64), places, marks) >= 0


def _numbered(classes: Value, valid: Value) -> Value:
    """`classes`, numbered from zero without gaps."""
    flat = p.where(valid, classes, 0).reshape(classes.size)
    distinct = Type((dims.symbol("classes"),), INT64)
    return call_all("Unique", [distinct, distinct, flat.type], flat)[2].reshape(*classes.shape)


def _first_maximum(data: Value, axis: int) -> Value:
    return call("ArgMax", Type(replaced(data.shape, axis, 1), INT64), data, axis=axis)


def _rows(data: Value, positions: Value) -> Value:
    return p.take_along_axis(data, positions, 1)

"""Attention in several forms, and operands for it."""

import numpy as np
from compiling import random_array

from glassnet.graph import primitives as p
from glassnet.graph.dtypes import FLOAT32
from glassnet.graph.operators.nn.softmax import normalized_exp


def times(left, right):
    *leading, rows, depth = left.shape
    batch = np.prod(np.array(leading, object))
    product = left.reshape(batch, rows, depth) @ right.reshape(batch, depth, right.shape[-1])
    return product.reshape(*leading, rows, right.shape[-1])


def attend(q, k, v, weigh):
    """The operands are `(batch, position, head, feature)`."""
    scores = times(q.transpose(0, 2, 1, 3), k.transpose(0, 2, 3, 1))
    return times(weigh(scores), v.transpose(0, 2, 1, 3)).transpose(0, 2, 1, 3)


def causal(scores):
    rows, columns = (p.along(p.iota(scores.shape[axis]), axis, 4) for axis in (2, 3))
    return p.where(columns <= rows, scores, -np.inf)


def guarded(weights):
    return p.where(p.equal(weights, weights), weights, 0)


FORMS = {
    "plain": lambda s, mask: normalized_exp(s, -1),
    "masked": lambda s, mask: normalized_exp(s / 3.3 + mask, -1),
    "chosen": lambda s, mask: guarded(normalized_exp(p.where(mask > -9, s, -np.inf), -1)),
    "causal and capped": lambda s, mask: normalized_exp(causal(p.tanh(s) * 5), -1),
    "in float64": lambda s, mask: normalized_exp(s.astype(np.dtype("f8")), -1).astype(FLOAT32),
    "counted": lambda s, mask: s / (s > -99).astype(np.dtype("i4")).sum(-1, True).astype(FLOAT32),
    "rounded to halves": lambda s, mask: (
        normalized_exp(s, -1) * p.where(mask > 0, mask, 1).astype(np.dtype("f2")).astype(FLOAT32)
    ),
    "read in two sweeps": lambda s, mask: (
        (half := s * 0.5) - (s - (s + half).max(-1, True)).min(-1, True)
    ),
    "above the least": lambda s, mask: s - s.min(-1, True),
    "not a softmax": lambda s, mask: (
        s / (abs(s).sum(-1, True) + mask.max(-1, True).astype(FLOAT32) ** 2)
    ),
}


def operands(batch, queries, keys, heads, depth, features):
    shapes = (queries, heads, depth), (keys, heads, depth), (keys, heads, features)
    arrays = [random_array((batch, *shape), seed=n) for n, shape in enumerate(shapes)]
    mask = random_array((batch, 1, queries, keys), seed=3)
    return [*arrays, np.where(mask < -0.7, -np.inf, mask).astype("float32")]

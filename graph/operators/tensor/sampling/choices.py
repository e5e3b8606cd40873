"""Operators that choose at random among classes or rows."""

from __future__ import annotations

import math

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dtypes import (
    FLOAT64,
    INT32,
    INT64,
    DType,
    Tensor,
    extremes,
    is_bfloat16,
    is_real,
)
from glassnet.graph.ir import Type, Value
from glassnet.graph.operators.attributes import Ints
from glassnet.graph.operators.registry import Call, operator
from glassnet.graph.operators.tensor.sampling.random import draw_on_host, fraction, require_sizes


def _largest_position(dtype: DType) -> int:
    """The number up to which `dtype` holds every integer."""
    if is_bfloat16(dtype):
        return 2**8
    return int(2 ** (np.finfo(dtype).nmant + 1) if is_real(dtype) else extremes(dtype)[1])


@operator(
    "_sample_multinomial",
    "sample_multinomial",
    outputs=lambda get_prob: ["output0", "output1"] if get_prob else ["output"],
    output_types=lambda common, dtype, get_prob: [dtype, common][: 1 + get_prob],
)
def multinomial(
    data: Value,
    *,
    shape: Ints | None = (),
    get_prob: bool = False,
    dtype: DType = INT32,
    call: Call,
) -> list[Value]:
    """`shape` positions for each row of probabilities along the last axis of `data`.

    With `get_prob`, the logarithms of their probabilities are a second, differentiable output.
    """
    draws, classes = require_sizes(shape), data.shape[p.normalize_axis(-1, data.ndim)]
    sizes.require_at_least(classes, 1, "data has {} classes, but needs {}")
    sizes.require_at_least(
        _largest_position(dtype), classes - 1, f"{dtype} counts only to {{}}, not to class {{}}"
    )
    batch = data.shape[:-1]
    limits = p.expand_dims(p.cumulative_sum(data.astype(FLOAT64), -1), -2)
    total = p.narrow(limits, -1, classes - 1, 1)
    points = fraction((*batch, math.prod(draws), 1), FLOAT64, call) * total
    chosen = p.minimum((limits <= points).astype(INT64).sum(-1), classes - 1)
    results = [chosen, p.log(p.take_along_axis(data, chosen, -1))] if get_prob else [chosen]
    return [p.reshape(each, (*batch, *draws) or (1,)) for each in results]


@operator("_shuffle", "shuffle", same_shape=True, moves_data=True, numbered_inputs=True)
def shuffle(data: Value, *, call: Call) -> Value:
    """A copy of `data` with its first axis in a random order."""
    keys = call.random_bits([data.shape[p.normalize_axis(0, data.ndim)]])
    return p.take(data, p.sorting_order(keys, 0, ascending=True), 0)


@operator(
    "_sample_unique_zipfian", outputs=("output0", "output1"), output_types=lambda: [INT64, INT64]
)
def unique_zipfian(*, range_max: int, shape: Ints, call: Call) -> list[Value]:
    """Rows of distinct classes below `range_max`, and the number of draws that each row took.

    A draw gives class `c` with a chance in proportion to `log(c + 2) - log(c + 1)`.
    """
    if len(require_sizes(shape)) != 2 or shape[1] > range_max:
        raise MXNetError(f"shape must be (rows, at most {range_max} classes), not {shape}")
    rows, count = shape

    def row(generator: np.random.Generator) -> tuple[Tensor, int]:
        drawn = first = np.empty(0, INT64)
        while len(first) < count:
            more = np.expm1(generator.random(len(drawn) + count) * math.log1p(range_max))
            drawn = np.concatenate([drawn, np.minimum(more.astype(INT64), range_max - 1)])
            first = np.sort(np.unique(drawn, return_index=True)[1])[:count]
        return drawn[first], first.max(initial=-1) + 1

    def table(generator: np.random.Generator) -> list[object]:
        found = [row(generator) for _ in range(rows)]
        return [[classes for classes, _ in found], [tries for _, tries in found]]

    return draw_on_host(table, call, [], Type(shape, INT64), Type((rows,), INT64))

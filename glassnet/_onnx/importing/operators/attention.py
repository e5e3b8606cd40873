"""ONNX Runtime's forms of attention. Heads have the axes `(batch, head, position, feature)`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from glassnet._onnx.importing import functions as f
from glassnet._onnx.importing.operators import indexing
from glassnet._onnx.importing.operators.fused import plus
from glassnet._onnx.importing.registry import converts, unsupported
from glassnet._onnx.importing.sizes import formula, product
from glassnet._onnx.importing.tensors import Tensor, combine, emit, from_elements
from glassnet.graph.dtypes import INT64


def _heads(x: Tensor, count: int) -> Tensor:
    features = formula("({} // {})", x.axes[2], count)
    return f.transpose(f.reshape(x, [*x.axes[:2], count, features]), 0, 2, 1, 3)


def _joined(heads: Tensor) -> Tensor:
    batch, count, length, features = heads.axes
    return f.reshape(f.transpose(heads, 0, 2, 1, 3), [batch, length, product([count, features])])


def _parts(x: Tensor, widths: Sequence[int]) -> list[Tensor]:
    bounds = itertools.pairwise(itertools.accumulate(widths, initial=0))
    return [f.part(x, -1, start, end) for start, end in bounds]


def _grouped(x: Tensor, groups: Tensor) -> Tensor:
    """`x`, with the rows of all the heads that share one of `groups` below each other."""
    batch, count, length, features = x.axes
    rows = formula("({} // {} * {})", count, groups.axes[1], length)
    return f.reshape(x, [batch, groups.axes[1], rows, features])


def _scores(queries: Tensor, keys: Tensor, scale: float) -> Tensor:
    products = f.matmul(f.widen(_grouped(queries, keys)), f.widen(f.transpose(keys, 0, 1, 3, 2)))
    features = from_elements(queries.axes[3], INT64).astype(products.dtype)
    return f.reshape(products, [*queries.axes[:3], keys.axes[2]]) * (
        scale or emit("rsqrt", features)
    )


def _mixed(scores: Tensor, values: Tensor) -> Tensor:
    mixed = f.matmul(_grouped(emit("softmax", scores, axis=-1), values), f.widen(values))
    return _joined(f.reshape(mixed, [*scores.axes[:3], values.axes[3]])).astype(values.dtype)


def _is_seen(mask: Tensor, scores: Tensor) -> Tensor:
    """A vector has each row's end, and may go on with each row's start. Other masks are flags."""
    if mask.ndim > 3:
        raise unsupported(f"a mask of {mask.ndim} axes")
    if mask.ndim > 1:
        return f.unsqueeze(mask > 0, *range(1, 5 - mask.ndim))
    batch, keys = scores.axes[0], f.positions(scores, 3)
    is_plain = formula("max({0} == {1}, {0} == 2 * {1})", mask.axes[0], batch)
    mask = f.expecting(mask, is_plain, 1, "a mask of cumulative lengths is unsupported")
    bounds = f.reshape(f.pad_end(mask.astype(INT64), 0, product([2, batch])), [2, batch, 1, 1, 1])
    return (keys < f.item(bounds, 0, 0)) & (keys >= f.item(bounds, 0, 1))


def _attend(
    heads: Sequence[Tensor],
    mask: Tensor | None,
    bias: Tensor | None,
    *,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> Tensor:
    queries, keys, values = heads
    scores = plus(_scores(queries, keys, scale), bias and f.widen(bias))
    if mask is not None:
        scores = f.where(_is_seen(mask, scores), scores, scores + mask_filter_value)
    if unidirectional:
        past = from_elements(formula("({} - {})", keys.axes[2], queries.axes[2]), INT64)
        scores = f.where(f.positions(scores, 3) <= f.positions(scores, 2) + past, scores, -math.inf)
    return _mixed(scores, values)


@converts("com.microsoft.Attention")
def projected_attention(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
    outputs: int,
    **options: Any,
) -> list[Tensor]:
    if do_rotary or past_present_share_buffer:
        raise unsupported("do_rotary" if do_rotary else "past_present_share_buffer")
    widths = qkv_hidden_sizes or [weight.size(1, "the weight's shape") // 3] * 3
    queries, *cached = (
        _heads(y, num_heads) for y in _parts(plus(f.matmul(x, weight), bias), widths)
    )
    if past is not None:
        cached = [f.concatenate([f.item(past, 0, i), new], 2) for i, new in enumerate(cached)]
    result = _attend([queries, *cached], mask, attention_bias, **options)
    if outputs == 1:
        return [result]
    return [result, f.concatenate([f.unsqueeze(each, 0) for each in cached], 0)]


@converts("com.microsoft.MultiHeadAttention")
def multi_head_attention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    *,
    num_heads: int,
    **options: Any,
) -> list[Tensor]:
    """Keys and values that already have heads get no bias."""
    if key is None or value is None:
        raise unsupported("an input that packs queries, keys or values together")
    shifts: Sequence[Tensor | None] = [None] * 3
    if bias is not None:
        width, total = query.size(2, "the queries' width"), bias.size(0, "the bias's length")
        shifts = _parts(bias, [width, width, total - 2 * width])
    queries, *cached = (
        x if x.ndim == 4 else _heads(plus(x, shift), num_heads)
        for x, shift in zip((query, key, value), shifts)
    )
    pasts = zip((past_key, past_value), cached)
    cached = [new if old is None else f.concatenate([old, new], 2) for old, new in pasts]
    return [_attend([queries, *cached], mask, attention_bias, **options), *cached]


def _rotated(heads: Tensor, positions: Tensor, cos: Tensor, sin: Tensor, in_pairs: int) -> Tensor:
    """The first features turn by the angles of the `(batch, position)` rows of the tables."""
    cos, sin = (f.unsqueeze(f.widen(indexing.gather(each, positions)), 1) for each in (cos, sin))
    half, wide, axis = cos.size(3, "the width of cos_cache"), f.widen(heads), 4 if in_pairs else 3
    shape = [*heads.axes[:3], *((half, 2) if in_pairs else (2, half))]
    x, y = (f.item(f.reshape(f.part(wide, 3, 0, 2 * half), shape), axis, i) for i in (0, 1))
    turned = f.concatenate(
        [f.unsqueeze(z, axis) for z in (x * cos - y * sin, x * sin + y * cos)], axis
    )
    parts = f.reshape(turned, [*heads.axes[:3], 2 * half]), f.part(wide, 3, 2 * half, f.END)
    return f.concatenate(parts, 3).astype(heads.dtype)


@converts("com.microsoft.RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    positions: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,
    scale: float = 1.0,
) -> Tensor:
    """A single position is that of the first token."""
    if is_packed_batching or scale != 1:
        raise unsupported("is_packed_batching" if is_packed_batching else "a scale")
    if rotary_embedding_dim:
        cos, sin = (f.part(each, 1, 0, rotary_embedding_dim // 2) for each in (cos, sin))
    elif x.ndim == 3:
        num_heads = x.size(2, "the width") // (2 * cos.size(1, "the width of cos_cache"))
    heads = x if x.ndim == 4 else _heads(x, num_heads)
    if positions.ndim < 2:
        positions = f.reshape(positions, [1, 1]) + f.iota(heads.axes[2])
    rotated = _rotated(heads, positions, cos, sin, interleaved)
    return rotated if x.ndim == 4 else _joined(rotated)


@converts("com.microsoft.GroupQueryAttention")
def grouped_attention(
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_positions: Tensor,
    longest: Tensor,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    given_positions: Tensor | None = None,
    attention_bias: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    do_rotary: int = 0,
    local_window_size: int = -1,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    smooth_softmax: int = -1,
    softcap: float = 0.0,
) -> list[Tensor]:
    """Each row of the caches is filled up to its own last position, and then has zeros."""
    if smooth_softmax == 1 or attention_bias is not None:
        raise unsupported("smooth_softmax" if smooth_softmax == 1 else "attention_bias")
    counts = num_heads, kv_num_heads, kv_num_heads
    if key is None or value is None:
        queries, keys, values = (
            f.move_axis(each, -1, 1)
            for each in _parts(f.move_axis(_heads(query, sum(counts)), 1, -1), counts)
        )
    else:
        queries, keys, values = map(_heads, (query, key, value), counts)
    ends = f.flatten(last_positions).astype(INT64) + 1
    starts = combine("broadcast_maximum", ends - from_elements(query.axes[1], INT64), 0)
    positions = f.unsqueeze(starts, 1) + f.iota(query.axes[1])
    if do_rotary and cos and sin:
        angles = given_positions or positions, cos, sin, rotary_interleaved
        queries, keys = _rotated(queries, *angles), _rotated(keys, *angles)
    total = f.size_in(longest, "total_sequence_length")

    def present(past: Tensor | None, new: Tensor) -> Tensor:
        past = past or f.part(new, 2, 0, 0)
        past = f.pad_end(past, 2, formula("max({}, {})", past.axes[2], total))
        kept = f.where(f.positions(past, 2) < f.along(starts, 0, 4), past, 0)
        return indexing.write_cache(kept, new, starts)

    keys, values = present(past_key, keys), present(past_value, values)
    scores = _scores(queries, keys, scale)
    scores = softcap * emit("tanh", scores / softcap) if softcap > 0 else scores
    age = f.unsqueeze(positions, 1, 3) - f.positions(scores, 3)
    is_seen = (age >= 0) & (age < local_window_size) if local_window_size >= 0 else age >= 0
    return [_mixed(f.where(is_seen, scores, -math.inf), values), keys, values]

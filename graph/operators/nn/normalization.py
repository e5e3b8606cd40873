"""Layers that rescale each instance by statistics of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph.dims import Shape
from glassnet.graph.ir import Axes, Value
from glassnet.graph.limits import require_unrolled
from glassnet.graph.operators.nn.geometry import per_group, require_rank
from glassnet.graph.operators.registry import Weight, operator


def with_statistics(spread: str) -> Callable[[bool], Sequence[str]]:
    return lambda output_mean_var: ("output", "mean", spread) if output_mean_var else ("output",)


def moments(data: Value, axes: Axes) -> tuple[Value, Value, Value]:
    """The mean, the deviations from it and their variance, all with the rank of `data`."""
    mean = data.mean(axes, keepdims=True)
    centered = data - mean
    return mean, centered, (centered * centered).mean(axes, keepdims=True)


def _standardize(
    data: Value, axes: Axes, gamma: Value, beta: Value, axis: int, eps: float
) -> list[Value]:
    """The result, mean and standard deviation over `axes`, with coefficients along `axis`."""

    def rule(gradient: Value, standard: Value, data: Value, inverse: Value) -> list[Value]:
        drift = gradient.mean(axes, keepdims=True)
        covariance = (gradient * standard).mean(axes, keepdims=True)
        return [(gradient - p.fma(standard, covariance, drift)) * inverse]

    mean, centered, variance = moments(data, axes)
    deviation = p.sqrt(variance + eps)
    inverse = 1 / deviation
    standard = p.with_gradient(centered * inverse, [data, inverse], rule)
    scale, shift = p.along(gamma, axis, data.ndim), p.along(beta, axis, data.ndim)
    return [p.fma(standard, scale, shift), p.stop_gradient(mean), p.stop_gradient(deviation)]


@operator("InstanceNorm")
def instance_norm(data: Value, gamma: Weight, beta: Weight, *, eps: float = 0.001) -> Value:
    """Standardize each channel of each instance, then scale it by `gamma` and add `beta`."""
    require_rank("data", data.shape, 3, or_more=True)
    return _standardize(data, range(2, data.ndim), gamma, beta, 1, eps)[0]


@instance_norm.requires
def _(data: Shape) -> dict[str, Shape]:
    require_rank("data", data, 2, or_more=True)
    return dict.fromkeys(("gamma", "beta"), (data[1],))


@operator("LayerNorm", outputs=with_statistics("std"))
def layer_norm(
    data: Value,
    gamma: Weight,
    beta: Weight,
    *,
    axis: int = -1,
    eps: float = 1e-5,
    output_mean_var: bool = False,
) -> list[Value]:
    """Standardize along `axis`, then scale by `gamma` and add `beta` along it."""
    results = _standardize(data, axis, gamma, beta, axis, eps)
    return results if output_mean_var else results[:1]


@layer_norm.requires
def _(data: Shape, axis: int) -> dict[str, Shape]:
    return dict.fromkeys(("gamma", "beta"), (data[p.normalize_axis(axis, len(data))],))


@operator("GroupNorm", outputs=with_statistics("std"))
def group_norm(
    data: Value,
    gamma: Weight,
    beta: Weight,
    *,
    num_groups: int = 1,
    eps: float = 1e-5,
    output_mean_var: bool = False,
) -> list[Value]:
    """Standardize each group of an instance's channels. `gamma` and `beta` are per group."""
    require_rank("data", data.shape, 3, or_more=True)
    batch, channels, *spatial = data.shape
    grouped = data.reshape(batch, num_groups, per_group(channels, num_groups), *spatial)
    result, *statistics = _standardize(grouped, range(2, grouped.ndim), gamma, beta, 1, eps)
    extras = [each.reshape(batch, num_groups) for each in statistics] if output_mean_var else []
    return [result.reshape(*data.shape), *extras]


@group_norm.requires
def _(num_groups: int) -> dict[str, Shape]:
    return dict.fromkeys(("gamma", "beta"), (num_groups,))


@operator("L2Normalization", same_shape=True)
def l2_normalization(
    data: Value,
    *,
    eps: float = 1e-10,
    mode: Literal["channel", "instance", "spatial"] = "instance",
) -> Value:
    """Divide by the length of each instance, each position's channels or each channel's plane."""
    require_rank("data", data.shape, 3 if mode == "spatial" else 2, or_more=True)
    axes = {"instance": range(1, data.ndim), "channel": [1], "spatial": range(2, data.ndim)}[mode]
    return data / p.sqrt((data * data).sum(axes, keepdims=True) + eps)


@operator("LRN", same_shape=True)
def local_response_norm(
    data: Value, *, alpha: float = 1e-4, beta: float = 0.75, knorm: float = 2.0, nsize: int
) -> Value:
    """Divide by `(knorm + alpha * m) ** beta`, for the mean square `m` of `nsize` near channels."""
    require_rank("data", data.shape, 2, or_more=True)
    if nsize < 1 or nsize % 2 == 0:
        raise MXNetError(f"nsize must be positive and odd, not {nsize}")
    require_unrolled("nsize", nsize)
    squares = p.pad(data * data, 1, nsize // 2, nsize // 2)
    first, *rest = (p.narrow(squares, 1, start, data.shape[1]) for start in range(nsize))
    base = knorm + alpha / nsize * sum(rest, first)
    if beta == 0.75:
        root = p.sqrt(base)
        return data / (root * p.sqrt(root))
    return data * p.exp(-beta * p.log(base))

"""Layers that rescale their input by its own, or by remembered, statistics."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Annotated, Literal

from glassnet.graph import primitives as p
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import DType, widened
from glassnet.graph.errors import MXNetError
from glassnet.graph.ir import Axes, Value
from glassnet.graph.operators.nn.geometry import per_group, require_rank
from glassnet.graph.operators.registry import Call, Role, Weight, operator

Coefficient = Annotated[Value, Role.WEIGHT | Role.WIDE]
Statistic = Annotated[Value, Role.WEIGHT | Role.WIDE | Role.AUXILIARY]

_STATISTICS = {"moving_mean": '["zero", {}]', "moving_var": '["one", {}]'}


def _with_statistics(spread: str) -> Callable[[bool], Sequence[str]]:
    return lambda output_mean_var: ("output", "mean", spread) if output_mean_var else ("output",)


def _wide_statistics(common: DType | None, output_mean_var: bool) -> list[DType | None]:
    wide = None if common is None else widened(common)
    return [common, wide, wide] if output_mean_var else [common]


def _moments(data: Value, axes: Axes) -> tuple[Value, Value, Value]:
    """The mean, the deviations from it and their variance, all with the rank of `data`."""
    mean = data.mean(axes, keepdims=True)
    centered = data - mean
    return mean, centered, (centered * centered).mean(axes, keepdims=True)


def _normalize_channels(
    data: Value,
    axis: int,
    gamma: Value | float,
    beta: Value,
    eps: float,
    statistics: tuple[Value, Value] | None,
) -> list[Value]:
    """The result, and the mean and variance used: `statistics`, or else those of the batch."""
    axis = p.normalize_axis(axis, data.ndim)
    spread = functools.partial(p.along, axis=axis, ndim=data.ndim)
    if statistics is None:
        mean, data, variance = _moments(data, [i for i in range(data.ndim) if i != axis])
        mean, variance = mean.reshape(beta.size), variance.reshape(beta.size)
    else:
        mean, variance = statistics
    scale = gamma / p.sqrt(variance + eps)
    shift = beta if statistics is None else beta - mean * scale
    return [p.fma(data, spread(scale), spread(shift)), mean, variance]


@operator(
    "BatchNorm",
    outputs=_with_statistics("var"),
    output_types=_wide_statistics,
    ignored=("cudnn_off", "min_calib_range", "max_calib_range"),
    initializers=_STATISTICS,
)
def batch_norm(
    data: Value,
    gamma: Coefficient,
    beta: Coefficient,
    moving_mean: Statistic,
    moving_var: Statistic,
    *,
    eps: float = 0.001,
    momentum: float = 0.9,
    fix_gamma: bool = True,
    use_global_stats: bool = False,
    output_mean_var: bool = False,
    axis: int = 1,
    call: Call,
) -> list[Value]:
    """Standardize each channel, then scale it by `gamma` (unless `fix_gamma`) and add `beta`.

    Training uses the batch's statistics, and inference the moving ones. The output named `var` is
    the reciprocal of the standard deviation.
    """
    moving = (moving_mean, moving_var) if use_global_stats or not call.training else None
    result, mean, var = _normalize_channels(
        data, axis, 1 if fix_gamma else gamma, beta, eps, moving
    )
    return [result, mean, 1 / p.sqrt(var + eps)] if output_mean_var else [result]


@batch_norm.requires
def _(data: Shape, axis: int) -> dict[str, Shape]:
    channels = (data[p.normalize_axis(axis, len(data))],)
    return dict.fromkeys(("gamma", "beta", *_STATISTICS), channels)


@operator(
    "BatchNorm_v1",
    outputs=_with_statistics("var"),
    output_types=_wide_statistics,
    initializers=_STATISTICS,
)
def batch_norm_v1(
    data: Value,
    gamma: Coefficient,
    beta: Coefficient,
    moving_mean: Statistic,
    moving_var: Statistic,
    *,
    eps: float = 0.001,
    momentum: float = 0.9,
    fix_gamma: bool = True,
    use_global_stats: bool = False,
    output_mean_var: bool = False,
    call: Call,
) -> list[Value]:
    """The older `BatchNorm`: the channels are axis 1, and the output `var` is the variance."""
    moving = (moving_mean, moving_var) if use_global_stats or not call.training else None
    results = _normalize_channels(data, 1, 1 if fix_gamma else gamma, beta, eps, moving)
    return results if output_mean_var else results[:1]


@operator(
    "_contrib_SyncBatchNorm",
    outputs=_with_statistics("var"),
    output_types=_wide_statistics,
    ignored=("key",),
    initializers=_STATISTICS,
)
def sync_batch_norm(
    data: Value,
    gamma: Coefficient,
    beta: Coefficient,
    moving_mean: Statistic,
    moving_var: Statistic,
    *,
    eps: float = 0.001,
    momentum: float = 0.9,
    fix_gamma: bool = True,
    use_global_stats: bool = False,
    output_mean_var: bool = False,
    ndev: int = 1,
    call: Call,
) -> list[Value]:
    """`BatchNorm_v1` for a batch that is spread over `ndev` devices. Training supports only one."""
    moving = (moving_mean, moving_var) if use_global_stats or not call.training else None
    if moving is None and ndev > 1:
        raise MXNetError(f"sharing batch statistics among ndev={ndev} devices is unsupported")
    results = _normalize_channels(data, 1, 1 if fix_gamma else gamma, beta, eps, moving)
    return results if output_mean_var else results[:1]


@operator("InstanceNorm")
def instance_norm(data: Value, gamma: Weight, beta: Weight, *, eps: float = 0.001) -> Value:
    """Standardize each channel of each instance, then scale it by `gamma` and add `beta`."""
    require_rank("data", data.shape, 3, or_more=True)
    _, centered, variance = _moments(data, range(2, data.ndim))
    scale = p.along(gamma, 1, data.ndim) / p.sqrt(variance + eps)
    return p.fma(centered, scale, p.along(beta, 1, data.ndim))


@batch_norm_v1.requires
@sync_batch_norm.requires
@instance_norm.requires
def _(data: Shape) -> dict[str, Shape]:
    require_rank("data", data, 2, or_more=True)
    return dict.fromkeys(("gamma", "beta", *_STATISTICS), (data[1],))


def _standardize(
    data: Value, axes: Axes, gamma: Value, beta: Value, axis: int, eps: float
) -> list[Value]:
    """The result, mean and standard deviation over `axes`, with coefficients along `axis`."""
    mean, centered, variance = _moments(data, axes)
    deviation = p.sqrt(variance + eps)
    scale, shift = p.along(gamma, axis, data.ndim), p.along(beta, axis, data.ndim)
    return [p.fma(centered * (1 / deviation), scale, shift), mean, deviation]


@operator("LayerNorm", outputs=_with_statistics("std"))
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


@operator("GroupNorm", outputs=_with_statistics("std"))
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
    squares = p.pad(data * data, 1, nsize // 2, nsize // 2)
    first, *rest = (p.narrow(squares, 1, start, data.shape[1]) for start in range(nsize))
    base = knorm + alpha / nsize * sum(rest, first)
    if beta == 0.75:
        root = p.sqrt(base)
        return data / (root * p.sqrt(root))
    return data * p.exp(-beta * p.log(base))

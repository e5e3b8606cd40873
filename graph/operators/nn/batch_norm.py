"""Batch normalization: standardizing each channel over the batch, or by moving statistics."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Annotated, Any, cast

from glassnet._support.errors import MXNetError
from glassnet.graph import dims
from glassnet.graph import primitives as p
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import FLOAT64, DType, widened
from glassnet.graph.ir import Value
from glassnet.graph.operators.nn.geometry import require_rank
from glassnet.graph.operators.nn.normalization import moments, with_statistics
from glassnet.graph.operators.registry import Call, Role, operator
from glassnet.graph.operators.tensor.unary import relu

Coefficient = Annotated[Value, Role.WEIGHT | Role.WIDE]
Statistic = Annotated[Value, Role.WEIGHT | Role.WIDE | Role.AUXILIARY]

_STATISTICS = {"moving_mean": '["zero", {}]', "moving_var": '["one", {}]'}


def _wide_statistics(common: DType | None, output_mean_var: bool) -> list[DType | None]:
    wide = None if common is None else widened(common)
    return [common, wide, wide] if output_mean_var else [common]


_batch_norm_operator = functools.partial(
    operator,
    outputs=with_statistics("var"),
    output_types=_wide_statistics,
    initializers=_STATISTICS,
)


def _other_axes(data: Value, axis: int) -> list[int]:
    return [other for other in range(data.ndim) if other != axis]


def _channel_means(data: Value, axis: int) -> Value:
    """A vector, so that what uses it is a kernel of its own, which parallelises over the batch."""
    return data.mean(_other_axes(data, axis), keepdims=True).reshape(data.shape[axis])


def _first_elements(data: Value, axis: int) -> Value:
    """One of each channel, or zeros if the batch is empty."""
    for other in _other_axes(data, axis):
        data = p.narrow(data, other, 0, dims.minimum(data.shape[other], 1))
    return data.sum(_other_axes(data, axis))


def _batch_statistics(data: Value, axis: int) -> tuple[Value, Value]:
    """Each channel's mean and biased variance, in one sweep where a wider type allows it.

    The sweep measures from one of the channel's elements, so that a large mean does not cancel.
    """
    if data.dtype == FLOAT64:
        mean, _, variance = moments(data, _other_axes(data, axis))
        return mean.reshape(data.shape[axis]), variance.reshape(data.shape[axis])
    origin, wide = _first_elements(data, axis).astype(FLOAT64), data.astype(FLOAT64)
    distance = wide - p.along(origin, axis, data.ndim)
    mean, square = _channel_means(wide, axis), _channel_means(distance * distance, axis)
    variance = p.maximum(square - (mean - origin) * (mean - origin), 0)
    return mean.astype(data.dtype), variance.astype(data.dtype)


def _gradients_through_statistics(
    axis: int, gradient: Value, _: Value, *inputs: Value
) -> list[Value]:
    """One sweep finds two means for each channel, and a second one applies their coefficients.

    Each spells `data - mean` in a way of its own. A shared difference would be stored, which costs
    more than to subtract again.
    """
    data, gamma, _, mean, inverse = inputs
    spread = functools.partial(p.along, axis=axis, ndim=data.ndim)
    count = dims.product(data.shape[other] for other in _other_axes(data, axis))
    wide = gradient.astype(FLOAT64)
    products = wide * (data + spread(-mean)).astype(FLOAT64)
    means = _channel_means(wide, axis), _channel_means(products, axis)
    drift, covariance = (each.astype(data.dtype) for each in means)
    scale = gamma * inverse
    through_variance = (spread(mean) - data) * spread(scale * inverse * inverse * covariance)
    through_data = p.fma(gradient - spread(drift), spread(scale), through_variance)
    return [through_data, covariance * inverse * count, drift * count]


def _normalize(
    inputs: Sequence[Value],
    eps: float,
    momentum: float | None,
    fix_gamma: bool,
    axis: int,
    call: Call,
) -> list[Value]:
    """The result, and the mean and variance used: the batch's, unless `momentum` is None."""
    data, gamma, beta, *moving = inputs
    axis, momentum = p.normalize_axis(axis, data.ndim), momentum if call.training else None
    spread = functools.partial(p.along, axis=axis, ndim=data.ndim)
    gamma = p.full(beta.shape, 1, beta.dtype) if fix_gamma else gamma
    mean, variance = statistics = moving if momentum is None else _batch_statistics(data, axis)
    deviation = p.sqrt(variance + eps)
    scale = gamma / deviation
    # Folding the mean into `beta` would save a subtraction, and lose `beta` beside a large mean.
    result = p.fma(data - spread(mean), spread(scale), spread(beta))
    if momentum is not None:
        rule = functools.partial(_gradients_through_statistics, axis)
        result = p.with_gradient(result, [data, gamma, beta, mean, 1 / deviation], rule)
        for state, current in zip(moving, statistics):
            call.after_backward(state, momentum * state + (1 - momentum) * current)
    return [result, *map(p.stop_gradient, statistics)]


@_batch_norm_operator("BatchNorm", ignored=("cudnn_off", "min_calib_range", "max_calib_range"))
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
    inputs = data, gamma, beta, moving_mean, moving_var
    rate = None if use_global_stats else momentum
    result, mean, var = _normalize(inputs, eps, rate, fix_gamma, axis, call)
    return [result, mean, 1 / p.sqrt(var + eps)] if output_mean_var else [result]


@_batch_norm_operator("_contrib_BatchNormWithReLU", ignored=batch_norm.ignored)
@functools.wraps(batch_norm.function, assigned=())  # for its signature
def batch_norm_with_relu(*inputs: Value, **attributes: Any) -> list[Value]:
    """`BatchNorm`, followed by `relu`."""
    result, *statistics = cast("list[Value]", batch_norm.function(*inputs, **attributes))
    return [relu(result), *statistics]


@batch_norm.requires
@batch_norm_with_relu.requires
def _(data: Shape, axis: int) -> dict[str, Shape]:
    channels = (data[p.normalize_axis(axis, len(data))],)
    return dict.fromkeys(("gamma", "beta", *_STATISTICS), channels)


@_batch_norm_operator("BatchNorm_v1")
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
    inputs = data, gamma, beta, moving_mean, moving_var
    rate = None if use_global_stats else momentum
    results = _normalize(inputs, eps, rate, fix_gamma, 1, call)
    return results if output_mean_var else results[:1]


@_batch_norm_operator("_contrib_SyncBatchNorm", ignored=("key",))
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
    inputs = data, gamma, beta, moving_mean, moving_var
    rate = None if use_global_stats else momentum
    if call.training and rate is not None and ndev > 1:
        raise MXNetError(f"sharing batch statistics among ndev={ndev} devices is unsupported")
    results = _normalize(inputs, eps, rate, fix_gamma, 1, call)
    return results if output_mean_var else results[:1]


@batch_norm_v1.requires
@sync_batch_norm.requires
def _(data: Shape) -> dict[str, Shape]:
    require_rank("data", data, 2, or_more=True)
    return dict.fromkeys(("gamma", "beta", *_STATISTICS), (data[1],))

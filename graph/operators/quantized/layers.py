"""Layers on quantized tensors, one for each of the float layers that MXNet can quantize."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Annotated, Any, Literal, cast

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import FLOAT32, INT8, INT32, UINT8, DType
from glassnet.graph.ir import Value
from glassnet.graph.operators.nn.batch_norm import batch_norm
from glassnet.graph.operators.nn.convolution import convolution
from glassnet.graph.operators.nn.dense import fully_connected
from glassnet.graph.operators.nn.geometry import channel_axis
from glassnet.graph.operators.nn.pooling import pooling
from glassnet.graph.operators.nn.recurrent import rnn
from glassnet.graph.operators.quantized.forms import (
    SINGLE,
    Data,
    SignedWeight,
    Single,
    SingleWeight,
    quantized_operator,
    require_bytes,
    with_bounds,
)
from glassnet.graph.operators.quantized.ranges import Quantized, Range, calibration, rounded
from glassnet.graph.operators.quantized.sums import (
    Output,
    Sums,
    output_names,
    wide,
)
from glassnet.graph.operators.registry import Operator, Role, Slot
from glassnet.graph.operators.tensor.indexing import embedding
from glassnet.graph.operators.tensor.reshaping import flatten

Statistic = Annotated[Value, SINGLE | Role.WEIGHT | Role.AUXILIARY]
DTypes = Sequence[DType | None]

_OPTIONAL_BIAS = dict.fromkeys(("bias", "min_bias", "max_bias"), lambda no_bias: not no_bias)


def result_of(layer: Operator, *inputs: Value | None, **attributes: Any) -> Value:
    """What a float operator with one output computes."""
    result = layer.function(*inputs, **attributes)
    return result if isinstance(result, Value) else result[0]


def layer_sums(
    layer: Operator, data: Quantized, weight: Quantized, bias: Value | None, **attributes: Any
) -> Sums:
    """Those of a convolution or a dense layer. The weight may have a range for each filter."""
    values = result_of(layer, wide(data), wide(weight), None, **attributes)
    axis = channel_axis(attributes["layout"]) if layer is convolution else -1

    def spread(vector: Value) -> Value:
        flat = vector.reshape(vector.size) if vector.ndim else None
        return vector if flat is None else p.along(flat, axis % values.ndim, values.ndim)

    factors = data, weight._replace(range=Range(*map(spread, weight.range)))
    depth = dims.product(weight.integers.shape[1:])
    return Sums(values, depth, factors, None if bias is None else spread(bias))


def _sum_types(given: DTypes) -> list[DType | None]:
    require_bytes(given[0])
    return with_bounds(INT32)


def _product(name: str, layer: Operator) -> Operator:
    def product(
        data: Data,
        weight: SignedWeight,
        bias: SignedWeight | None,
        min_data: Single,
        max_data: Single,
        min_weight: SingleWeight,
        max_weight: SingleWeight,
        min_bias: SingleWeight | None,
        max_bias: SingleWeight | None,
        **attributes: Any,
    ) -> list[Value]:
        if bias is not None and min_bias is not None and max_bias is not None:
            bias = Quantized.given(bias, min_bias, max_bias).reals
        left = Quantized.given(data, min_data, max_data)
        right = Quantized.given(weight, min_weight, max_weight)
        return layer_sums(layer, left, right, bias, **attributes).results(Output())

    product.__doc__ = f"`{layer.name}` on bytes, with exact int32 sums and their range."
    declare = quantized_operator(name, layer, optional=_OPTIONAL_BIAS, output_types=_sum_types)
    return declare(product)


quantized_conv = _product("_contrib_quantized_conv", convolution)
quantized_fully_connected = _product("_contrib_quantized_fully_connected", fully_connected)


@quantized_operator("_contrib_quantized_pooling", pooling)
def quantized_pooling(
    data: Data, min_data: Single, max_data: Single, **attributes: Any
) -> list[Value]:
    """The maximum or the rounded average of each window, in the range of `data`."""
    if (kind := attributes["pool_type"]) == "max":
        pooled = result_of(pooling, data, **attributes)
    elif kind == "avg":
        pooled = rounded(result_of(pooling, data.astype(FLOAT32), **attributes), data.dtype)
    else:
        raise MXNetError(f"{kind} pooling of quantized data is unsupported")
    return Quantized.given(pooled, min_data, max_data).results()


@quantized_operator("_contrib_quantized_act")
def quantized_act(
    data: Data, min_data: Single, max_data: Single, *, act_type: Literal["relu"]
) -> list[Value]:
    """`relu`, in the range of `data`."""
    return Quantized.given(p.maximum(data, 0), min_data, max_data).results()


@quantized_operator("_contrib_quantized_flatten")
def quantized_flatten(data: Data, min_data: Single, max_data: Single) -> list[Value]:
    """Merge all axes but the first."""
    return Quantized.given(result_of(flatten, data), min_data, max_data).results()


@quantized_operator(
    "_contrib_quantized_embedding", embedding, output_types=lambda: with_bounds(INT8)
)
def quantized_embedding(
    data: Data,
    weight: SignedWeight,
    min_weight: SingleWeight,
    max_weight: SingleWeight,
    **attributes: Any,
) -> list[Value]:
    """The row of `weight` for each index in `data`, in the range of `weight`."""
    rows = result_of(embedding, data, weight, **attributes)
    return Quantized.given(rows, min_weight, max_weight).results()


def _signed(given: DTypes) -> list[DType | None]:
    require_bytes(given[0])
    return with_bounds(INT8)


@quantized_operator("_contrib_quantized_batch_norm", batch_norm, output_types=_signed)
def quantized_batch_norm(
    data: Data,
    gamma: SingleWeight,
    beta: SingleWeight,
    moving_mean: Statistic,
    moving_var: Statistic,
    min_data: Single,
    max_data: Single,
    *,
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
    **attributes: Any,
) -> list[Value]:
    """`BatchNorm` by the moving statistics, as int8 in a calibrated range."""
    if (bounds := calibration(min_calib_range, max_calib_range)) is None:
        raise MXNetError("it must be calibrated: min_calib_range and max_calib_range are required")
    given, parameters = Quantized.given(data, min_data, max_data), (beta, moving_mean, moving_var)
    attributes["use_global_stats"] = True
    reals = result_of(batch_norm, given.reals, gamma, *parameters, **attributes)
    range = Range.fixed(bounds).spoilt_by(given.range.limit, gamma, *parameters)
    return Quantized.of(reals, range, INT8).results()


def _holder(dtypes: DTypes) -> DType | None:
    """The type of bytes for numbers that come from all of these."""
    require_bytes(*dtypes)
    if any(dtype is None for dtype in dtypes):
        return None
    return UINT8 if set(dtypes) == {UINT8} else INT8


def _concat_inputs(num_args: int) -> list[Slot]:
    names = [f"arg{index}" for index in range(num_args)]
    bounds = [Slot(f"{name}_{end}", SINGLE) for name in names for end in ("min", "max")]
    return [*(Slot(name, Role.OWN_TYPE) for name in names), *bounds]


@quantized_operator(
    "_contrib_quantized_concat",
    input_names=_concat_inputs,
    output_types=lambda given, num_args: with_bounds(_holder(given[:num_args])),
)
def quantized_concat(*data: Data, num_args: int, dim: int = 1) -> list[Value]:
    """Join `num_args` arrays in a range that covers theirs, whose bounds follow them."""
    parts = list(map(Quantized.given, data, data[num_args::2], data[num_args + 1 :: 2]))
    bounds = [p.scalar(0, FLOAT32), *(bound for part in parts for bound in part.range)]
    range = Range(functools.reduce(p.minimum, bounds), functools.reduce(p.maximum, bounds))
    dtype = UINT8 if all(part.integers.dtype == UINT8 for part in parts) else INT8
    joined = p.concatenate([rounded(x.at_scale(range.scale(dtype)), dtype) for x in parts], dim)
    return Quantized(joined, range).results()


@quantized_concat.requires
def _(num_args: int) -> dict[str, Shape]:
    return {slot.name: (1,) for slot in _concat_inputs(num_args)[num_args:]}


def _pair(*inputs: Value) -> tuple[Quantized, Quantized]:
    lhs, rhs, *bounds = inputs
    sizes.require_same_shape(lhs.shape, rhs.shape, "lhs has shape {}, but rhs has {}")
    return Quantized.given(lhs, *bounds[:2]), Quantized.given(rhs, *bounds[2:])


def _add_types(given: DTypes, min_calib_range: float | None) -> list[DType | None]:
    bytes = _holder(given[:2])
    return with_bounds(INT32 if min_calib_range is None else bytes)


@quantized_operator("_contrib_quantized_elemwise_add", output_types=_add_types)
def quantized_add(
    lhs: Data,
    rhs: Data,
    lhs_min: Single,
    lhs_max: Single,
    rhs_min: Single,
    rhs_max: Single,
    *,
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
) -> list[Value]:
    """The sum, as bytes in a calibrated range or else as int32."""
    left, right = _pair(lhs, rhs, lhs_min, lhs_max, rhs_min, rhs_max)
    reach = left.range.limit + right.range.limit
    if bounds := calibration(min_calib_range, max_calib_range):
        dtype = UINT8 if lhs.dtype == rhs.dtype == UINT8 else INT8
        range = Range.fixed(bounds).spoilt_by(reach)
    else:
        dtype, range = INT32, Range.around_zero(reach)
    scale = range.scale(dtype)
    return Quantized(rounded(left.at_scale(scale) + right.at_scale(scale), dtype), range).results()


def _mul_types(
    given: DTypes,
    min_calib_range: float | None,
    max_calib_range: float | None,
    enable_float_output: bool,
) -> list[DType | None]:
    require_bytes(*given[:2])
    return Output.of(min_calib_range, max_calib_range, enable_float_output).dtypes


@quantized_operator(
    "_contrib_quantized_elemwise_mul",
    outputs=output_names,
    output_types=_mul_types,
)
def quantized_mul(
    lhs: Data,
    rhs: Data,
    lhs_min: Single,
    lhs_max: Single,
    rhs_min: Single,
    rhs_max: Single,
    *,
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
    enable_float_output: bool = False,
) -> list[Value]:
    """The product, as float32 if that is enabled, as int8 in a calibrated range, or as int32."""
    left, right = _pair(lhs, rhs, lhs_min, lhs_max, rhs_min, rhs_max)
    output = Output.of(min_calib_range, max_calib_range, enable_float_output)
    return Sums(wide(left) * wide(right), 1, (left, right)).results(output)


def _rnn_types(given: DTypes, state_outputs: bool) -> list[DType]:
    require_bytes(given[0])
    return [FLOAT32] * (3 if state_outputs else 1)


@quantized_operator(
    "_contrib_quantized_rnn",
    rnn,
    outputs=lambda state_outputs: (
        ["output", "state_output", "statecell_ouput"] if state_outputs else ["output"]  # sic
    ),
    output_types=_rnn_types,
)
def quantized_rnn(
    data: Data,
    parameters: SingleWeight,
    state: Single,
    state_cell: Single,
    min_data: Single,
    max_data: Single,
    **attributes: Any,
) -> list[Value]:
    """A float32 LSTM on the results of `quantize_asym`, whose scale and shift come last."""
    if attributes["mode"] != "lstm" or attributes["use_sequence_length"]:
        raise MXNetError("only an LSTM without use_sequence_length can be quantized")
    scale, shift = min_data.reshape(), max_data.reshape()
    reals = (data.astype(FLOAT32) - shift) / scale + scale * 0  # NaN if it is not finite
    results = rnn.function(reals, parameters, state, state_cell, None, **attributes)
    return list(map(p.stop_gradient, cast("list[Value]", results)))

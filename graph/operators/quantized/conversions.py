"""From real numbers to integers, back, and from wide integers to narrow ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import FLOAT32, INT8, INT32, UINT8, DType, extremes, named
from glassnet.graph.ir import Value
from glassnet.graph.operators.quantized.forms import (
    NUMBERED,
    Data,
    Single,
    quantized_operator,
    require_bytes,
    with_bounds,
)
from glassnet.graph.operators.quantized.ranges import (
    NARROWEST,
    Quantized,
    Range,
    calibration,
    rounded,
)

OutType = Literal["auto", "int8", "uint8"]


def _chosen_type(out_type: OutType, lowest: float | None) -> DType:
    if out_type == "auto":
        return UINT8 if lowest is not None and lowest >= 0 else INT8
    return named(out_type)


def _quantized(data: Value, range: Range, dtype: DType, beyond: float) -> list[Value]:
    stated = Range.around_zero(range.limit) if dtype == INT8 else range
    return Quantized.of(data, stated, dtype, beyond).results()


@quantized_operator(
    "_contrib_quantize",
    outputs=NUMBERED,
    output_types=lambda out_type: with_bounds(named(out_type)),
)
def quantize(
    data: Data,
    min_range: Single,
    max_range: Single,
    *,
    out_type: Literal["int8", "uint8"] = "uint8",
) -> list[Value]:
    """`data` as integers, and their range. Zero stays zero, so uint8 has no negative numbers."""
    return _quantized(data, Range.given(min_range, max_range), named(out_type), beyond=0)


def _quantize_types(
    given: Sequence[DType | None], out_type: OutType, min_calib_range: float | None
) -> list[DType | None]:
    if given[0] is None or given[0] in (INT8, UINT8):
        return with_bounds(given[0])
    return with_bounds(_chosen_type(out_type, min_calib_range))


@quantized_operator("_contrib_quantize_v2", outputs=NUMBERED, output_types=_quantize_types)
def quantize_v2(
    data: Data,
    *,
    out_type: OutType = "int8",
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
) -> list[Value]:
    """`quantize` in a calibrated range, or else in that of `data`. Bytes pass unchanged.

    `auto` is uint8 if the calibrated range has no negative numbers, and otherwise int8.
    """
    bounds = calibration(min_calib_range, max_calib_range)
    if data.dtype in (INT8, UINT8):
        highest = extremes(data.dtype)[1] + 0.5
        whole = (-highest if data.dtype == INT8 else 0, highest)
        return Quantized(data, Range.fixed(bounds or whole)).results()
    range = Range.fixed(bounds) if bounds else Range.of(data.astype(FLOAT32))
    return _quantized(data, range, _chosen_type(out_type, min_calib_range), beyond=0.5)


@quantized_operator(
    "_contrib_quantize_asym",
    outputs=("output", "scale", "shift"),
    output_types=lambda: with_bounds(UINT8),
)
def quantize_asym(
    data: Data, *, min_calib_range: float | None = None, max_calib_range: float | None = None
) -> list[Value]:
    """`data * scale + shift` as uint8, which spans a calibrated range or else that of `data`."""
    bounds, reals = calibration(min_calib_range, max_calib_range), data.astype(FLOAT32)
    if data.dtype in (INT8, UINT8):
        bounds = extremes(data.dtype)
    low, high = Range.fixed(bounds) if bounds else Range.of(reals)
    scale = 255 / p.where(p.equal(low, high), p.maximum(abs(high), NARROWEST), high - low)
    shift = 255 - high * scale
    steps = rounded(reals * scale + shift, UINT8)
    return [steps, *(p.stop_gradient(each.reshape(1)) for each in (scale, shift))]


def _dequantize_types(given: Sequence[DType | None]) -> list[DType]:
    if given[0] != INT32:
        require_bytes(given[0])
    return [FLOAT32]


@quantized_operator("_contrib_dequantize", outputs=["output"], output_types=_dequantize_types)
def dequantize(
    data: Data, min_range: Single, max_range: Single, *, out_type: Literal["float32"] = "float32"
) -> Value:
    """The real numbers that `data` stands for in its range."""
    return p.stop_gradient(Quantized.given(data, min_range, max_range).reals)


def _requantize_types(
    given: Sequence[DType | None], out_type: OutType, min_calib_range: float | None
) -> list[DType | None]:
    if given[0] is not None and given[0] != INT32:
        raise MXNetError(f"it takes data of type int32, not {given[0]}")
    return with_bounds(_chosen_type(out_type, min_calib_range))


@quantized_operator("_contrib_requantize", outputs=NUMBERED, output_types=_requantize_types)
def requantize(
    data: Data,
    min_range: Single,
    max_range: Single,
    *,
    out_type: OutType = "int8",
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
) -> list[Value]:
    """Narrow int32 `data` to a calibrated range, or else to the one that it fills."""
    sums, step = data.astype(FLOAT32), Range.given(min_range, max_range).step(INT32)
    bounds = calibration(min_calib_range, max_calib_range)
    limit = Range.fixed(bounds).limit if bounds else abs(sums).max().reshape() * step
    dtype = _chosen_type(out_type, min_calib_range)
    range = Range(-limit if dtype == INT8 else p.scalar(0, FLOAT32), limit)
    steps = sums * (step * range.scale(dtype, beyond=0))
    return Quantized(rounded(steps, dtype), range.spoilt_by(step)).results()


@quantize.requires
@quantize_v2.requires
@quantize_asym.requires
@dequantize.requires
@requantize.requires
def _(output: Shape) -> dict[str, Shape]:
    return {"data": output}

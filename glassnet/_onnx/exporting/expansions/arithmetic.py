"""The elementwise functions that ONNX lacks, or leaves undefined for some values or dtypes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from glassnet._onnx.exporting.draft import call, call_on
from glassnet.graph import primitives as p
from glassnet.graph.dtypes import (
    BOOL,
    FLOAT32,
    INT32,
    INT64,
    INT64_LIMIT,
    DType,
    is_integer,
    is_real,
    widened,
)
from glassnet.graph.ir import Type, Value
from glassnet.graph.primitives.contraction import MatMul
from glassnet.graph.primitives.elementwise import Cast, Map
from glassnet.graph.primitives.reductions import Fold, Reduce, identity
from glassnet.graph.primitives.views import literal


def expand(value: Value) -> Value | None:
    operands, dtype = value.operands, value.dtype
    match value.primitive:
        case Map() | Reduce() | MatMul() if any(map(_is_byte, operands)):
            return _in_int32(value)
        case Reduce("maximum" | "minimum" as fold, axes) if is_real(dtype):
            return _extreme(fold, axes, value.type, *operands)
        case Cast() if is_real(operands[0].dtype) and is_integer(dtype):
            return _truncated(operands[0], dtype)
        case Map("select") if dtype == BOOL:
            condition, if_true, if_false = operands
            return (condition & if_true) | (~condition & if_false)
        case Map("equal") if operands[1].dtype == BOOL and literal(operands[1]) == 0:
            return call_on("Not", operands[0])
        case Map("and" | "or" as function) if dtype != BOOL:
            return call_on(f"Bitwise{function.title()}", *operands)
        case Map("divide") if not is_real(dtype) and (literal(operands[1]) or 0) <= 0:
            return _quotient(*operands)
        case Map("power") if not is_real(dtype):
            return _integer_power(*operands)
        case Map(function) if function in _FORMULAS:
            return _FORMULAS[function](*operands)
    return None


def _is_byte(value: Value) -> bool:
    return is_integer(value.dtype) and value.dtype.itemsize == 1


def _in_int32(value: Value) -> Value:
    """Few ONNX operators take 8-bit integers. The cast back wraps round as they would."""
    result = value.primitive(*(v.astype(INT32) if _is_byte(v) else v for v in value.operands))
    if isinstance(value.primitive, Reduce) and (fold := value.primitive.fold) in (
        "maximum",
        "minimum",
    ):
        result = p.apply(fold, result, identity(fold, value.dtype))  # for an empty axis
    return result.astype(value.dtype)


def _extreme(fold: Fold, axes: tuple[int, ...], type: Type, data: Value) -> Value:
    """ONNX does not say that NaN wins, and in ONNX Runtime it does not."""
    nans = p.where(p.equal(data, data), 0, data).sum(axes, keepdims=True)
    extreme = call("ReduceMax" if fold == "maximum" else "ReduceMin", type, data, axes)
    return p.where(p.equal(nans, 0), extreme, nans)


def _truncated(data: Value, dtype: DType) -> Value:
    """ONNX leaves the cast of NaN, and of what does not fit, undefined."""
    data = data.astype(widened(data.dtype))
    finite = p.where(p.equal(data, data), p.clip(data, -INT64_LIMIT, INT64_LIMIT), 0)
    whole = call("Cast", Type(data.shape, INT64), finite, to=INT64)
    # The mask changes nothing, but keeps a runtime from merging the two casts.
    return whole if dtype == INT64 else (whole & (256**dtype.itemsize - 1)).astype(dtype)


def _quotient(dividend: Value, divisor: Value) -> Value:
    """Integer division, which must not trap on zero, or on the lowest number over -1."""
    traps = p.equal(divisor, 0) | p.equal(divisor, -1)
    return p.where(traps, dividend * divisor, call_on("Div", dividend, p.where(traps, 1, divisor)))


def _integer_power(base: Value, exponent: Value) -> Value:
    """By repeated squaring, because runtimes compute `Pow` in floating point."""
    largest = min(abs(literal(exponent) or math.inf), np.iinfo(base.dtype).max)
    result = p.where((exponent < 0) & p.not_equal(abs(base), 1), 0, p.full((), 1, base.dtype))
    for bit in range(int(largest).bit_length()):
        result = p.where(p.equal(exponent & (1 << bit), 0), result, result * base)
        base *= base
    return result


def _remainder(dividend: Value, divisor: Value) -> Value:
    if is_real(dividend.dtype):
        return call_on("Mod", dividend, divisor, fmod=1)
    return p.where(p.equal(divisor, 0), 0, dividend - dividend / divisor * divisor)


def _expm1(data: Value) -> Value:
    half = p.tanh(data * 0.5)  # does not cancel near zero
    return p.where(abs(data) < 1, 2 * half / (1 - half), p.exp(data) - 1)


def _log1p(data: Value) -> Value:
    """The quotient restores what rounding took from `data`."""
    rounded = 1 + data
    is_exact = p.equal(rounded, 1) | p.equal(rounded, math.inf)
    return p.where(is_exact, data, p.log(rounded) * (data / (rounded - 1)))


def _cbrt(data: Value) -> Value:
    """One of Newton's steps makes up for the rounded exponent, so that cubes have whole roots."""
    estimate = call_on("Sign", data) * abs(data) ** (1 / 3)
    refined = estimate + (data / (estimate * estimate) - estimate) / 3
    return p.where(p.equal(refined, refined), refined, data)  # zeros and infinities give NaN


def _random_bits(key: Value, counter: Value) -> Value:
    """The runtime's own random numbers. Each gives 16 bits, and the highest of them the sign."""
    shape = (4, *key.shape)
    like = p.broadcast_to(key + counter, shape)  # so that only draws with equal bits are merged
    draws = call("RandomUniformLike", Type(shape, FLOAT32), like, dtype=FLOAT32, high=2.0**16)
    digits = p.split(call("Cast", Type(shape, INT64), draws, to=INT64), 4, 0)
    number = functools.reduce(lambda high, low: high * 2**16 + low, digits[1:], digits[0] - 2**15)
    return p.squeeze(number, 0)


_FORMULAS: dict[str, Callable[..., Value]] = {
    "fma": lambda left, right, addend: left * right + addend,
    "not_equal": lambda left, right: ~p.equal(left, right),
    "trunc": lambda data: p.where(data < 0, p.apply("ceil", data), p.floor(data)),
    "remainder": _remainder,
    "expm1": _expm1,
    "log1p": _log1p,
    "cbrt": _cbrt,
    "random_bits": _random_bits,
}

"""NumPy's universal functions. Those of two operands also come with a number on either side."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dtypes import BOOL, FLOAT32, FLOAT64, INT64, DType, is_real, widened
from glassnet.graph.ir import Value
from glassnet.graph.limits import require_unrolled
from glassnet.graph.operators.numpy.promotion import arithmetic, countable, fractional, promoted
from glassnet.graph.operators.registry import Index, OptionalScalar, Scalar, formula_of, operator
from glassnet.graph.operators.tensor.binary import modulo
from glassnet.graph.operators.tensor.unary import real

Typing = Callable[[DType], DType]
"""Gives the result's dtype from the one in which the operands meet."""


def _same(dtype: DType) -> DType:
    return dtype


def _truth(dtype: DType) -> DType:
    return BOOL


def _whole(dtype: DType) -> DType:
    if is_real(dtype):
        raise MXNetError(f"it is defined for integers and truth values, not for {dtype}")
    return dtype


def _operand(data: Value, typing: Typing) -> Value:
    return real(data) if typing is fractional else arithmetic(data)


def _is_negative(x: Value) -> Value:
    """-0.0 is."""
    return (x < 0) | (1 / x < 0)


def _copysign(magnitude: Value, sign: Value) -> Value:
    return p.where(_is_negative(real(sign)), -abs(magnitude), abs(magnitude))


def _arctan2(y: Value, x: Value) -> Value:
    def rule(gradient: Value, angle: Value, y: Value, x: Value) -> list[Value]:
        scale = gradient / (x * x + y * y)
        return [scale * x, -scale * y]

    y, x = _broadcast(y, x)
    short, long = p.minimum(abs(x), abs(y)), p.maximum(abs(x), abs(y))
    slope = p.where(p.equal(short, long), (long > 0).astype(x.dtype), short / long)
    octant = p.apply("arctan", slope)
    quadrant = p.where(abs(y) > abs(x), math.pi / 2 - octant, octant)
    angle = _copysign(p.where(_is_negative(x), math.pi - quadrant, quadrant), y)
    return p.with_gradient(angle, [y, x], rule)


def _broadcast(*operands: Value) -> list[Value]:
    shape = functools.reduce(p.broadcast_shapes, [each.shape for each in operands])
    return [p.broadcast_to(each, shape) for each in operands]


def _mod(dividend: Value, divisor: Value) -> Value:
    """As in MXNet, that of integers has no gradient."""
    rest = modulo(dividend, divisor)
    return rest if is_real(rest.dtype) else p.stop_gradient(rest)


def _lcm(lhs: Value, rhs: Value) -> Value:
    operands = _broadcast(lhs, rhs)
    return p.host_call(lambda a, b: [np.lcm(a, b)], operands, [operands[0].type])[0]


def _ldexp(fraction: Value, exponent: Value) -> Value:
    return fraction.astype(FLOAT64) * p.apply("power", 2, exponent.astype(FLOAT64))


def _bits(function: str) -> Callable[[Value, Value], Value]:
    return functools.partial(formula_of("_onnx_bitwise"), function=function)


def _invert(x: Value) -> Value:
    return ~x if x.dtype == BOOL else -1 - x.astype(INT64)


_CLASSIC = {
    _same: "negative square sign floor ceil trunc fix",
    fractional: "reciprocal sqrt cbrt exp expm1 log log2 log10 log1p degrees radians "
    "sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh",
}
_UNARY: dict[str, tuple[Callable[[Value], Value], Typing]] = {
    **{
        f"_npi_{name}": (formula_of(name), typing)
        for typing, names in _CLASSIC.items()
        for name in names.split()
    },
    "_npi_absolute": (abs, _same),
    "_npi_rint": (lambda x: p.apply("rint", x) if is_real(x.dtype) else x, _same),
    "_npi_bitwise_not": (_invert, _whole),
    "_npi_logical_not": (lambda x: p.equal(x, 0), _truth),
    "_npi_isnan": (lambda x: p.not_equal(x, x), _truth),
    "_npi_isinf": (lambda x: p.equal(abs(real(x)), math.inf), _truth),
    "_npi_isposinf": (lambda x: p.equal(real(x), math.inf), _truth),
    "_npi_isneginf": (lambda x: p.equal(real(x), -math.inf), _truth),
    "_npi_isfinite": (lambda x: abs(real(x)) < math.inf, _truth),
    "_npx_relu": (formula_of("relu"), _same),
    "_npx_sigmoid": (formula_of("sigmoid"), fractional),
}


def _result_types(typing: Typing, given: Sequence[DType | None]) -> list[DType | None]:
    known = [each for each in given if each is not None]
    if len(known) < len(given):
        return [BOOL if typing is _truth else None]
    return [typing(promoted(*known))]


def _register_unary(name: str, formula: Callable[[Value], Value], typing: Typing) -> None:
    def function(data: Index) -> Value:
        return formula(data if typing is _whole else _operand(data, typing))

    function.__doc__ = f"The function `{name[5:]}` of each element."
    operator(name, same_shape=True, output_types=functools.partial(_result_types, typing))(function)


class Binary(NamedTuple):
    formula: Callable[[Value, Value], Value]
    typing: Typing = _same
    mirror: str | None = None
    """The function of the swapped operands. Without one, a number on the left has `r` operators."""


BINARY = {
    "add": Binary(Value.__add__, mirror="add"),
    "subtract": Binary(Value.__sub__),
    "multiply": Binary(Value.__mul__, mirror="multiply"),
    "true_divide": Binary(Value.__truediv__, fractional),
    "mod": Binary(_mod),
    "power": Binary(Value.__pow__),
    "maximum": Binary(p.maximum, mirror="maximum"),
    "minimum": Binary(p.minimum, mirror="minimum"),
    "hypot": Binary(formula_of("broadcast_hypot"), fractional, "hypot"),
    "arctan2": Binary(_arctan2, fractional),
    "copysign": Binary(_copysign),
    "ldexp": Binary(_ldexp, fractional),
    "lcm": Binary(_lcm, _whole, "lcm"),
    "bitwise_and": Binary(_bits("and"), _whole, "bitwise_and"),
    "bitwise_or": Binary(_bits("or"), _whole, "bitwise_or"),
    "bitwise_xor": Binary(_bits("xor"), _whole, "bitwise_xor"),
    "equal": Binary(p.equal, _truth, "equal"),
    "not_equal": Binary(p.not_equal, _truth, "not_equal"),
    "less": Binary(Value.__lt__, _truth, "greater"),
    "less_equal": Binary(Value.__le__, _truth, "greater_equal"),
    "greater": Binary(Value.__gt__, _truth, "less"),
    "greater_equal": Binary(Value.__ge__, _truth, "less_equal"),
}


def _register_binary(name: str, formula: Callable[[Value, Value], Value], typing: Typing) -> None:
    def function(lhs: Index, rhs: Index) -> Value:
        common = promoted(lhs.dtype, rhs.dtype)
        return formula(*(_operand(each.astype(common), typing) for each in (lhs, rhs)))

    function.__doc__ = f"NumPy's `{name}`, with broadcasting."
    operator(f"_npi_{name}", output_types=functools.partial(_result_types, typing))(function)


def _register_scalar(name: str, row: Binary, order: int) -> None:
    def types(given: Sequence[DType | None], is_int: bool) -> list[DType | None]:
        meeting = countable if is_int else fractional
        return _result_types(row.typing, [None if given[0] is None else meeting(given[0])])

    def function(data: Index, *, scalar: Scalar = 1.0, is_int: bool = True) -> Value:
        if is_real(data.dtype):
            working = widened(data.dtype)
            if row.typing is _truth:  # a float16 array that was filled with 0.1 must equal 0.1
                scalar = scalar.astype(data.dtype)
        elif is_int and row.typing is not fractional:  # the number may lie outside a narrow type
            working = data.dtype if data.dtype.itemsize == 8 else INT64
        else:
            working = FLOAT64
        return row.formula(*(each.astype(working) for each in (data, scalar)[::order]))

    function.__doc__ = f"NumPy's `{name}` of {' and '.join(('`data`', '`scalar`')[::order])}."
    spelling = f"_npi_{'r' * (order < 0)}{name}_scalar"
    operator(spelling, output_types=types, same_shape=True, moves_data=True)(function)


for _name, (_formula, _typing) in _UNARY.items():
    _register_unary(_name, _formula, _typing)
for _name, _row in BINARY.items():
    _register_binary(_name, _row.formula, _row.typing)
    for _order in (1,) if _row.mirror else (1, -1):
        _register_scalar(_name, _row, _order)


@operator("_npi_around", same_shape=True)
def around(x: Value, *, decimals: int = 0) -> Value:
    """Round to `decimals` places. Halves go to the even neighbour."""
    if decimals >= 0 and not is_real(x.dtype):
        return x
    scale, x = 10.0 ** abs(decimals), real(x)
    return (
        p.apply("rint", x * scale) / scale if decimals >= 0 else p.apply("rint", x / scale) * scale
    )


@operator("_npi_nan_to_num", same_shape=True, moves_data=True, ignored=["copy"])
def nan_to_num(
    data: Value, *, nan: Scalar = 0.0, posinf: OptionalScalar = None, neginf: OptionalScalar = None
) -> Value:
    """Replace NaN and the infinities; these by default with the dtype's last finite numbers."""
    if not is_real(data.dtype):
        return data
    wide = data.astype(widened(data.dtype))
    largest = (
        float(np.finfo(data.dtype).max) if data.dtype.kind == "f" else float.fromhex("1.fep127")
    )
    high = largest if posinf is None else posinf.astype(wide.dtype)
    low = -largest if neginf is None else neginf.astype(wide.dtype)
    finite = p.where(p.equal(wide, math.inf), high, p.where(p.equal(wide, -math.inf), low, wide))
    return p.where(p.equal(wide, wide), finite, nan.astype(wide.dtype))


@operator("_npi_where", moves_data=True)
def where(condition: Index, x: Value, y: Value) -> Value:
    """`x` where `condition` is not zero, else `y`, with broadcasting."""
    return p.where(condition, x, y)


@operator("_npi_where_lscalar", moves_data=True)
def where_lscalar(condition: Index, y: Value, *, scalar: Scalar = 0.0) -> Value:
    """`scalar` where `condition` is not zero, else `y`."""
    return p.where(condition, scalar.astype(y.dtype), y)


@operator("_npi_where_rscalar", moves_data=True)
def where_rscalar(condition: Index, x: Value, *, scalar: Scalar = 0.0) -> Value:
    """`x` where `condition` is not zero, else `scalar`."""
    return p.where(condition, x, scalar.astype(x.dtype))


@operator("_npi_where_scalar2", output_types=lambda: [FLOAT32])
def where_scalars(condition: Index, *, x: Scalar = 0.0, y: Scalar = 0.0) -> Value:
    """The number `x` where `condition` is not zero, else the number `y`."""
    return p.where(condition, x, y)


@operator("_npi_polyval")
def polyval(coefficients: Value, x: Value) -> Value:
    """The polynomial with these coefficients, the highest first, at each element of `x`."""
    if coefficients.ndim != 1:
        raise MXNetError(f"the coefficients must have one axis, not {coefficients.ndim}")
    count = sizes.concrete(coefficients.size)
    require_unrolled("coefficients", count)
    result = p.full(x.shape, 0, x.dtype)
    for position in range(count):
        result = result * x + p.narrow(coefficients, 0, position, 1).reshape()
    return result

"""Functions of two operands. Each comes for equal shapes, with broadcasting, and with a number."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from glassnet.graph import primitives as p
from glassnet.graph.dtypes import BOOL, FLOAT64, INT64, UINT8, DType, is_real, widened
from glassnet.graph.ir import Value
from glassnet.graph.operators.registry import Index, Scalar, operator
from glassnet.graph.operators.tensor.unary import elementwise, real

Formula = Callable[[Value, Value], Value]


def modulo(dividend: Value, divisor: Value) -> Value:
    """The remainder with the divisor's sign, or 0 where the divisor is 0."""
    rest = p.apply("remainder", dividend, divisor)
    wrong_side = p.not_equal(rest, 0) & p.not_equal(rest < 0, divisor < 0)
    return p.where(p.equal(divisor, 0), 0, p.where(wrong_side, rest + divisor, rest))


def _hypot(lhs: Value, rhs: Value) -> Value:
    """Scaled by the longer leg, so that no square overflows."""
    lhs, rhs = real(lhs), real(rhs)
    longer = p.maximum(abs(lhs), abs(rhs))
    scale = p.where((longer > 0) & (longer < math.inf), longer, 1)
    is_infinite = p.equal(abs(lhs), math.inf) | p.equal(abs(rhs), math.inf)  # even beside NaN
    lhs, rhs = lhs / scale, rhs / scale
    return p.where(is_infinite, math.inf, scale * p.sqrt(lhs * lhs + rhs * rhs))


def _logical(formula: Formula) -> Formula:
    return lambda lhs, rhs: formula(lhs.astype(BOOL), rhs.astype(BOOL))


class _Family(NamedTuple):
    """A formula, and the spellings of its operators, separated by spaces."""

    formula: Formula
    meaning: str
    same_shape: str
    broadcast: str
    scalar: str
    reversed_scalar: str = ""
    compares: bool = False


def _regular(name: str, formula: Formula, meaning: str, reversible: bool = False) -> _Family:
    """A family whose spellings all follow from one name."""
    camel = name.title().replace("_", "")
    return _Family(
        formula,
        meaning,
        f"_{name} _{name.title()}",
        f"broadcast_{name}",
        f"_{name}_scalar _{camel}Scalar",
        f"_r{name}_scalar _R{camel}Scalar" if reversible else "",
    )


def _comparison(name: str, formula: Formula, symbol: str) -> _Family:
    meaning = f"1 where `{{}} {symbol} {{}}`, else 0"
    return _regular(name, formula, meaning)._replace(compares=True)


_FAMILIES = [
    _Family(
        Value.__add__,
        "`{} + {}`",
        "elemwise_add _add _plus _Plus",
        "broadcast_add broadcast_plus",
        "_plus_scalar _PlusScalar",
    ),
    _Family(
        Value.__sub__,
        "`{} - {}`",
        "elemwise_sub _sub _minus _Minus",
        "broadcast_sub broadcast_minus",
        "_minus_scalar _MinusScalar",
        "_rminus_scalar _RMinusScalar",
    ),
    _regular("mul", Value.__mul__, "`{} * {}`")._replace(same_shape="elemwise_mul _mul _Mul"),
    _regular("div", Value.__truediv__, "`{} / {}`", reversible=True)._replace(
        same_shape="elemwise_div _div _Div"
    ),
    _regular("mod", modulo, "`{} % {}`", reversible=True),
    _regular("power", Value.__pow__, "`{} ** {}`", reversible=True),
    _regular("maximum", p.maximum, "`max({}, {})`"),
    _regular("minimum", p.minimum, "`min({}, {})`"),
    _regular("hypot", _hypot, "`sqrt({}**2 + {}**2)`"),
    _comparison("equal", p.equal, "=="),
    _comparison("not_equal", p.not_equal, "!="),
    _comparison("greater", Value.__gt__, ">"),
    _comparison("greater_equal", Value.__ge__, ">="),
    _comparison("lesser", Value.__lt__, "<"),
    _comparison("lesser_equal", Value.__le__, "<="),
    _comparison("logical_and", _logical(Value.__and__), "and"),
    _comparison("logical_or", _logical(Value.__or__), "or"),
    _comparison("logical_xor", _logical(p.not_equal), "xor"),
    # On dense arrays, the variants for gradients and for sparse storage are plain arithmetic.
    _Family(Value.__add__, "`{} + {}`", "_grad_add", "", "_scatter_plus_scalar"),
    _Family(Value.__sub__, "`{} - {}`", "", "", "_scatter_minus_scalar"),
    _Family(Value.__truediv__, "`{} / {}`", "_scatter_elemwise_div", "", ""),
]


def _register_binary(family: _Family, names: str, same_shape: bool) -> None:
    def function(lhs: Value, rhs: Value) -> Value:
        return family.formula(lhs, rhs)

    shapes = "for arrays of one shape" if same_shape else "with broadcasting"
    function.__doc__ = f"{family.meaning.format('lhs', 'rhs')}, {shapes}."
    if names:
        operator(*names.split(), same_shape=same_shape)(function)


def _type_with_scalar(common: DType | None, is_int: bool) -> list[DType | None]:
    if common is None or is_real(common):
        return [common]
    return [FLOAT64 if not is_int else INT64 if common == BOOL else common]


def _register_scalar(family: _Family, names: str, order: int) -> None:
    def function(data: Value, *, scalar: Scalar = 1.0, is_int: bool = True) -> Value:
        dtype = _type_with_scalar(data.dtype, is_int)[0]
        assert dtype is not None
        if family.compares:  # a float16 array that was filled with 0.1 must equal 0.1
            scalar = scalar.astype(dtype)
        return family.formula(*(each.astype(widened(dtype)) for each in (data, scalar)[::order]))

    function.__doc__ = f"{family.meaning.format(*('data', 'scalar')[::order])}, for each element."
    if names:
        elementwise(*names.split(), output_types=_type_with_scalar, moves_data=True)(function)


for _family in _FAMILIES:
    _register_binary(_family, _family.same_shape, same_shape=True)
    _register_binary(_family, _family.broadcast, same_shape=False)
    _register_scalar(_family, _family.scalar, order=1)
    _register_scalar(_family, _family.reversed_scalar, order=-1)


@operator("add_n", "ElementWiseSum", same_shape=True)
def add_n(*args: Value) -> Value:
    """The sum of any number of arrays of one shape."""
    return functools.reduce(Value.__add__, args)


@operator("_identity_with_attr_like_rhs", same_shape=True, moves_data=True)
def identity_like(lhs: Value, rhs: Index) -> Value:
    """A copy of `lhs`, which has the shape of `rhs`."""
    return lhs


@operator("_contrib_allclose", output_types=lambda: [UINT8])
def allclose(
    a: Value, b: Value, *, rtol: Scalar = 1e-5, atol: Scalar = 1e-8, equal_nan: bool = True
) -> Value:
    """1 if `abs(a - b) <= atol + rtol * abs(b)` everywhere, else 0."""
    a, b = real(a), real(b)
    allowed = atol.astype(b.dtype) + rtol.astype(b.dtype) * abs(b)
    close = p.equal(a, b) | ((abs(a - b) <= allowed) & (abs(b) < math.inf))
    if equal_nan:
        close |= p.not_equal(a, a) & p.not_equal(b, b)
    return close.astype(UINT8).min() > 0


allclose.requires(lambda a: {"b": a})

"""Functions of each element of one array, and casts."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Literal

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dtypes import BOOL, FLOAT64, DType, is_real
from glassnet.graph.ir import Value
from glassnet.graph.limits import numbered, output_names
from glassnet.graph.operators.registry import Index, Scalar, operator

Formula = Callable[[Value], Value]

elementwise = functools.partial(operator, same_shape=True, numbered_inputs=True)


def real(data: Value) -> Value:
    """`data` in a type with fractions, so that integers are truncated only once, at the end."""
    return data if is_real(data.dtype) else data.astype(FLOAT64)


def sign(data: Value) -> Value:
    return (data > 0).astype(data.dtype) - (data < 0).astype(data.dtype)


def _relu_gradient(gradient: Value, result: Value, data: Value) -> list[Value]:
    """Where the result is not positive it is 0 or NaN, and so is the gradient."""
    return [p.where(result > 0, gradient, p.stop_gradient(result).astype(gradient.dtype))]


def relu(data: Value) -> Value:
    """Its gradient reads the result, which the next layer keeps anyway."""
    return p.with_gradient(p.maximum(data, 0), [data], _relu_gradient)


def _straight_through(formula: Formula) -> Formula:
    """`formula`, with the gradient of the identity."""
    return lambda data: p.with_gradient(formula(data), [data], lambda gradient, *_: [gradient])


def _round(data: Value) -> Value:
    whole = p.apply("trunc", data)
    return p.where(abs(data - whole) >= 0.5, whole + sign(data), whole)


def _rint(data: Value) -> Value:
    below = p.floor(data)
    return p.where(data - below <= 0.5, below, p.apply("ceil", data))


def _erfinv(data: Value) -> Value:
    """Winitzki's estimate has two good digits, and each of Halley's steps triples them."""
    target = data.astype(FLOAT64)
    tail = p.apply("log1p", -target * target) / 0.147
    middle = 2 / (math.pi * 0.147) + tail * (0.147 / 2)
    root = estimate = sign(target) * p.sqrt(p.sqrt(middle * middle - tail) - middle)
    for _ in range(3):
        error = p.erf(root) - target
        root -= error / (2 / math.sqrt(math.pi) * p.exp(-root * root) + root * error)
    result = p.where(abs(target) < 1, root, estimate)
    return p.with_gradient(
        result, [data], lambda gradient, y, _: [gradient * (math.sqrt(math.pi) / 2) * p.exp(y * y)]
    )


def _primitive(function: str) -> Formula:
    return functools.partial(p.apply, function)


def _on_reals(formula: Formula) -> Formula:
    return lambda data: formula(real(data))


def _on_fractions(formula: Formula) -> Formula:
    return lambda data: formula(data) if is_real(data.dtype) else data


_FUNCTIONS: dict[str, tuple[Formula, str]] = {
    "abs": (abs, "The absolute value"),
    "negative": (lambda x: -x, "The negative"),
    "square": (lambda x: x * x, "The square"),
    "relu": (relu, "The positive part"),
    "sign": (sign, "The sign (-1, 0 or 1)"),
    "_contrib_sign_ste": (_straight_through(sign), "The sign (-1, 0 or 1)"),
    "logical_not": (lambda x: ~x.astype(BOOL), "The logical negation (1 or 0)"),
    "floor": (_on_fractions(p.floor), "The floor"),
    "ceil": (_on_fractions(_primitive("ceil")), "The ceiling"),
    "trunc": (_on_fractions(_primitive("trunc")), "The whole part"),
    "fix": (_on_fractions(_primitive("trunc")), "The whole part"),
    "round": (_on_fractions(_round), "The nearest integer, halves away from zero,"),
    "_contrib_round_ste": (
        _straight_through(_on_fractions(_round)),
        "The nearest integer, halves away from zero,",
    ),
    "rint": (_on_fractions(_rint), "The nearest integer, halves down,"),
    "reciprocal": (_on_reals(lambda x: 1 / x), "The reciprocal"),
    "rsqrt": (_on_reals(lambda x: 1 / p.sqrt(x)), "The reciprocal square root"),
    "rcbrt": (_on_reals(lambda x: 1 / p.apply("cbrt", x)), "The reciprocal cube root"),
    "log2": (lambda x: _logarithm(x, 2), "The binary logarithm"),
    "log10": (lambda x: _logarithm(x, 10), "The decimal logarithm"),
    "sigmoid": (_on_reals(p.sigmoid), "The logistic function"),
    "softsign": (_on_reals(lambda x: x / (1 + abs(x))), "`x / (1 + abs(x))`"),
    "degrees": (_on_reals(lambda x: x * (180 / math.pi)), "The angle in degrees"),
    "radians": (_on_reals(lambda x: x * (math.pi / 180)), "The angle in radians"),
    "gammaln": (_primitive("log_gamma"), "The logarithm of the gamma function's magnitude"),
    "erfinv": (_erfinv, "The inverse error function"),
}
_PRIMITIVES = (
    "sqrt cbrt exp expm1 log log1p erf gamma "
    "sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh"
)


def _logarithm(data: Value, base: int) -> Value:
    """The quotient of logarithms, made exact at the powers of `base`."""
    wide = data.astype(FLOAT64)
    result = p.log(wide) / math.log(base)
    nearest = p.floor(result + 0.5)
    exact = p.where(p.equal(p.apply("power", base, nearest), wide), nearest, result)
    return p.with_gradient(exact, [wide], lambda gradient, _, x: [gradient / (x * math.log(base))])


def _register(name: str, formula: Formula, meaning: str) -> None:
    def function(data: Value) -> Value:
        return formula(data)

    function.__doc__ = f"{meaning} of each element."
    elementwise(name)(function)


for _name, (_formula, _meaning) in _FUNCTIONS.items():
    _register(_name, _formula, _meaning)
for _name in _PRIMITIVES.split():
    _register(_name, _primitive(_name), f"The function `{_name}`")


@elementwise("clip")
def clip(data: Value, *, a_min: Scalar, a_max: Scalar) -> Value:
    """Limit each element to the range from `a_min` to `a_max`."""
    exact = real(data)  # a bound may lie outside an integer type
    below, above = exact < a_min.astype(exact.dtype), exact > a_max.astype(exact.dtype)
    bound = p.where(above, a_max.astype(data.dtype), a_min.astype(data.dtype))
    return p.where(below | above, bound, data)  # the gradient needs only this one mask


@elementwise("hard_sigmoid")
def hard_sigmoid(data: Value, *, alpha: Scalar = 0.2, beta: Scalar = 0.5) -> Value:
    """`alpha * data + beta`, limited to the range from 0 to 1."""
    data = real(data)
    line = alpha.astype(data.dtype) * data + beta.astype(data.dtype)
    return p.with_gradient(
        p.clip(line, 0, 1), [line], lambda gradient, y, _: [p.where((y > 0) & (y < 1), gradient, 0)]
    )


@elementwise("smooth_l1")
def smooth_l1(data: Value, *, scalar: Scalar = 1.0) -> Value:
    """Huber's loss: quadratic within `1 / scalar**2` of zero, and linear beyond."""
    data = real(data)
    curvature = (scalar * scalar).astype(data.dtype)
    linear, quadratic = abs(data) - 0.5 / curvature, 0.5 * curvature * data * data
    return p.where(abs(data) > 1 / curvature, linear, quadratic)


@operator("_contrib_quadratic", same_shape=True)
def quadratic(data: Value, *, a: Scalar = 0.0, b: Scalar = 0.0, c: Scalar = 0.0) -> Value:
    """`a * data**2 + b * data + c`."""
    data = real(data)
    return (a.astype(data.dtype) * data + b.astype(data.dtype)) * data + c.astype(data.dtype)


@elementwise("_contrib_div_sqrt_dim")
def div_sqrt_dim(data: Value) -> Value:
    """Divide by the square root of the last axis's size."""
    data = real(data)
    return data / p.sqrt(p.scalar(data.shape[p.normalize_axis(-1, data.ndim)], data.dtype))


@elementwise("_copy", "identity", moves_data=True)
def copy(data: Value) -> Value:
    """A copy of `data`."""
    return data


@elementwise("BlockGrad", "stop_gradient", moves_data=True)
def block_grad(data: Value) -> Value:
    """A copy of `data` through which no gradient flows."""
    return p.stop_gradient(data)


@elementwise("_contrib_gradientmultiplier", moves_data=True, ignored=["is_int"])
def gradient_multiplier(data: Value, *, scalar: Scalar = 1.0) -> Value:
    """A copy of `data` whose gradient is multiplied by `scalar`."""
    return p.with_gradient(
        data,
        [data, scalar],
        lambda gradient, y, x, scale: [gradient * scale.astype(gradient.dtype)],
    )


@elementwise("cast_storage", moves_data=True)
def cast_storage(data: Value, *, stype: Literal["csr", "default", "row_sparse"]) -> Value:
    """A copy of `data` in the storage type `stype`."""
    if stype == "csr" and data.ndim != 2:
        raise MXNetError(
            f"a csr array has two axes, so it cannot have shape {sizes.show(data.shape)}"
        )
    return data


@elementwise("Cast", "cast", moves_data=True)
def cast(data: Value, *, dtype: DType) -> Value:
    """Convert to `dtype`. Fractions are truncated."""
    return data.astype(dtype)


def _amp_cast_type(given: Sequence[DType | None], dtype: DType) -> list[DType]:
    return [dtype if given[0] is None or is_real(given[0]) else given[0]]


@elementwise("amp_cast", moves_data=True, output_types=_amp_cast_type)
def amp_cast(data: Value, *, dtype: DType) -> Value:
    """Convert a floating-point array to `dtype`, and leave any other as it is."""
    return data


def _amp_multicast_types(given: Sequence[DType | None], cast_narrow: bool) -> list[DType | None]:
    known = [dtype for dtype in given if dtype is not None]
    if len(known) < len(given):
        return [None] * len(given)
    floats = sorted((dtype for dtype in known if is_real(dtype)), reverse=not cast_narrow)
    return [floats[0] if is_real(dtype) else dtype for dtype in known]


@operator(
    "amp_multicast",
    input_names=lambda num_outputs: numbered("data_", num_outputs),
    outputs=output_names,
    output_types=_amp_multicast_types,
    moves_data=True,
)
def amp_multicast(*data: Index, num_outputs: int, cast_narrow: bool = False) -> Sequence[Value]:
    """Convert floating-point arrays to the widest of their types, or else to the narrowest."""
    return data

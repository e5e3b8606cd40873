"""Primitives that compute each element from the elements at the same position."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    DType,
    Tensor,
    convert,
    is_half,
    is_real,
    kind_of,
)
from glassnet.graph.ir import Operand, Primitive, Sizer, Type, Value
from glassnet.graph.primitives.compound import with_gradient
from glassnet.graph.primitives.sources import scalar
from glassnet.graph.primitives.views import broadcast_to

# SplitMix64 (Steele, Lea and Flood, 2014): its increment, then each round's shift and multiplier.
RANDOM_INCREMENT = 0x9E3779B97F4A7C15
RANDOM_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))


def _random_bits(key: Tensor, counter: Tensor) -> Tensor:
    state = key.astype(np.uint64) + counter.astype(np.uint64) * np.uint64(RANDOM_INCREMENT)
    for shift, multiplier in RANDOM_ROUNDS:
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(multiplier)
    return np.asarray(state).astype(INT64)


def _divide(left: Tensor, right: Tensor) -> Any:
    if is_real(left.dtype):
        return left / right
    return (left - np.fmod(left, right)) // right


def _fma(left: Tensor, right: Tensor, addend: Tensor) -> Any:
    wide = FLOAT64 if is_real(left.dtype) else left.dtype
    return left.astype(wide) * right + addend


def _power(base: Tensor, exponent: Tensor) -> Any:
    if not is_real(base.dtype):
        natural = np.where(exponent < 0, exponent & 1, exponent)
        return np.where((exponent < 0) & (abs(base) != 1), 0, base**natural)
    # NumPy may take a square root for the exponent 0.5, which differs at -inf and -0.
    unsigned = (exponent == 0.5) & ((base == 0) | np.isinf(base))
    return np.power(np.where(unsigned, abs(base), base), exponent)


LONGEST_DECAY = -76


def _decay(x: Tensor) -> Any:
    """`exp` of what is not positive, with zero for results under 1e-33."""
    return np.where(x <= LONGEST_DECAY, 0, np.exp(x))


def _nearest_within(x: Tensor, step: Tensor, lowest: Tensor, highest: Tensor) -> Any:
    """The whole number of steps that is nearest to `x`. NaN gives the lowest.

    The bounds are small whole numbers, and the step is positive and far from the dtype's limits.
    """
    x = x / step
    raised, rounder = np.where(x > lowest, x, lowest), 1.5 * 2 ** np.finfo(x.dtype).nmant
    return (
        np.where(raised < highest, raised, highest) + x.dtype.type(rounder) - x.dtype.type(rounder)
    )


def _from_math(function: Callable[[float], float], at_pole: Callable[[float], float]) -> Any:
    def total(x: float) -> float:
        try:
            return function(x)
        except OverflowError:
            return math.inf
        except ValueError:
            return at_pole(x)

    return np.vectorize(total, otypes=[FLOAT64])


class Function(NamedTuple):
    """An elementwise function: its NumPy meaning, and the kinds of dtype that it accepts."""

    meaning: Callable[..., Any]
    kinds: str
    is_predicate: bool = False


_SAME_IN_NUMPY = (
    "sqrt exp log tanh floor ceil trunc rint expm1 log1p cbrt "
    "sin cos tan arcsin arccos arctan sinh cosh arcsinh arccosh arctanh"
)
FUNCTIONS: dict[str, Function] = {
    "add": Function(np.add, "fiu"),
    "subtract": Function(np.subtract, "fiu"),
    "multiply": Function(np.multiply, "fiu"),
    "divide": Function(_divide, "fiu"),  # integers round toward zero, and x / 0 is 0
    "remainder": Function(np.fmod, "fiu"),  # has the dividend's sign; for integers x % 0 is 0
    "fma": Function(_fma, "fiu"),
    "negative": Function(np.negative, "fiu"),
    "abs": Function(np.abs, "fiu"),
    "maximum": Function(np.maximum, "fiu"),  # NaN wins
    "minimum": Function(np.minimum, "fiu"),
    "less": Function(np.less, "fiu", is_predicate=True),
    "less_equal": Function(np.less_equal, "fiu", is_predicate=True),
    "equal": Function(np.equal, "fiub", is_predicate=True),
    "not_equal": Function(np.not_equal, "fiub", is_predicate=True),
    "and": Function(np.bitwise_and, "iub"),
    "or": Function(np.bitwise_or, "iub"),
    "select": Function(np.where, "fiub"),
    "random_bits": Function(_random_bits, "i"),  # 64 bits from an int64 key and counter
    "power": Function(_power, "fiu"),  # integers wrap; a negative power is 1 / x ** -n
    "nearest_within": Function(_nearest_within, "f"),
    "decay": Function(_decay, "f"),
    "erf": Function(_from_math(math.erf, lambda x: math.nan), "f"),
    "gamma": Function(
        _from_math(math.gamma, lambda x: math.nan if x else math.copysign(math.inf, x)), "f"
    ),
    "log_gamma": Function(_from_math(math.lgamma, lambda x: math.inf), "f"),
    **{name: Function(getattr(np, name), "f") for name in _SAME_IN_NUMPY.split()},
}


class Elementwise(Primitive):
    """A primitive whose operands all have the shape of its result."""


class Map(Elementwise):
    """One of `FUNCTIONS`."""

    function: str

    def result_type(self, *operands: Value) -> Type:
        function, dtype = FUNCTIONS[self.function], operands[-1].dtype
        selects = self.function == "select"
        for operand in operands[selects:]:
            if operand.dtype != dtype:
                found = " and ".join(each.dtype.name for each in operands[selects:])
                raise MXNetError(f"{self.function} needs operands of one dtype, not {found}")
        if kind_of(dtype) not in function.kinds or (is_half(dtype) and not selects):
            raise MXNetError(f"{self.function} is not defined for {dtype}")
        shape = operands[0].shape
        for operand in operands[1:]:
            shape = sizes.require_same_shape(shape, operand.shape, "shapes {} and {} differ")
        return Type(shape, BOOL if function.is_predicate else dtype)

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        function = FUNCTIONS[self.function]
        result = np.asarray(function.meaning(*operands))
        return result if function.is_predicate else result.astype(operands[-1].dtype)

    def derivative(self, result: Value, gradient: Value, position: int) -> Value | None:
        rule = rules[position] if (rules := _DERIVATIVES.get(self.function)) else None
        return None if rule is None else rule(gradient, result, *result.operands)

    def flops(self, result: Value) -> Dim:
        return result.size


_MAPS = {function: Map(function) for function in FUNCTIONS}


class Cast(Elementwise):
    dtype: DType

    def result_type(self, *operands: Value) -> Type:
        return Type(operands[0].shape, self.dtype)

    def evaluate(self, size: Sizer, *operands: Tensor) -> Tensor:
        (data,) = operands
        if is_half(self.dtype):  # as in MXNet, a float64 is rounded twice
            data = convert(data, FLOAT32)
        return convert(data, self.dtype)

    def derivative(self, result: Value, gradient: Value, position: int) -> Value:
        return gradient


def broadcast_shapes(left: Shape, right: Shape) -> Shape:
    """The shape to which NumPy broadcasts two others."""
    if left == right or not (left and right):
        return left or right

    def join(first: Dim, second: Dim) -> Dim:
        if first in (1, second):
            return second
        if second == 1:
            return first
        known = [dim for dim in (first, second) if sizes.is_known(dim)]
        if len(known) < 2:
            return known[0] if known and not sizes.equal(known[0], 1) else dims.symbol("?")
        if sizes.current().hint(first - second) == 0:
            return sizes.require_equal(first, second, "")
        if sizes.current().hint(first) == 1 and sizes.equal(first, 1):
            return second
        if sizes.equal(second, 1):
            return first
        raise MXNetError(f"shapes {sizes.show(left)} and {sizes.show(right)} do not broadcast")

    ndim = max(len(left), len(right))
    return tuple(map(join, (1,) * (ndim - len(left)) + left, (1,) * (ndim - len(right)) + right))


def apply(function: str, *operands: Operand) -> Value:
    """Apply one of `FUNCTIONS` with broadcasting. Plain numbers take the values' dtype.

    A function of real numbers takes integers through float64 and back.
    """
    typed = [each for each in operands[function == "select" :] if isinstance(each, Value)]
    dtype = typed[0].dtype if typed else FLOAT32
    values = [each if isinstance(each, Value) else scalar(each, dtype) for each in operands]
    if not is_real(dtype) and FUNCTIONS[function].kinds == "f":
        return cast(apply(function, *(cast(value, FLOAT64) for value in values)), dtype)
    shape = functools.reduce(broadcast_shapes, [value.shape for value in values])
    return _MAPS[function](*[broadcast_to(value, shape) for value in values])


def cast(data: Value, dtype: DType) -> Value:
    return data if data.dtype == dtype else Cast(dtype)(data)


def where(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    """Choose per element. With two plain numbers the result is float32."""
    return apply("select", cast(condition, BOOL), if_true, if_false)


maximum: Callable[..., Value] = functools.partial(apply, "maximum")
minimum: Callable[..., Value] = functools.partial(apply, "minimum")
equal: Callable[..., Value] = functools.partial(apply, "equal")
not_equal: Callable[..., Value] = functools.partial(apply, "not_equal")
fma: Callable[..., Value] = functools.partial(apply, "fma")
sqrt: Callable[..., Value] = functools.partial(apply, "sqrt")
exp: Callable[..., Value] = functools.partial(apply, "exp")
log: Callable[..., Value] = functools.partial(apply, "log")
tanh: Callable[..., Value] = functools.partial(apply, "tanh")
erf: Callable[..., Value] = functools.partial(apply, "erf")
floor: Callable[..., Value] = functools.partial(apply, "floor")


def clip(data: Value, lowest: Operand, highest: Operand) -> Value:
    return minimum(maximum(data, lowest), highest)


def _sigmoid_gradient(gradient: Value, result: Value, data: Value) -> list[Value]:
    return [gradient * result * (1 - result)]


def sigmoid(data: Value) -> Value:
    return with_gradient(1 / (1 + exp(-data)), [data], _sigmoid_gradient)


def _digamma(x: Value) -> Value:
    """Reflects to positive numbers, steps up by ten, and ends with the asymptotic series."""
    reflected = x < 0.5
    z = where(reflected, 1 - x, x)
    steps = sum((1 / (z + n) for n in range(1, 10)), 1 / z)
    z += 10
    w = 1 / (z * z)
    tail = w * (1 / 12 - w * (1 / 120 - w * (1 / 252 - w * (1 / 240 - w / 132))))
    positive = log(z) - 0.5 / z - tail - steps
    return where(reflected, positive - math.pi / apply("tan", math.pi * x), positive)


_DERIVATIVES: dict[str, tuple[Callable[..., Value] | None, ...]] = {
    "add": (lambda g, y, a, b: g, lambda g, y, a, b: g),
    "subtract": (lambda g, y, a, b: g, lambda g, y, a, b: -g),
    "multiply": (lambda g, y, a, b: g * b, lambda g, y, a, b: g * a),
    "divide": (lambda g, y, a, b: g / b, lambda g, y, a, b: -g * y / b),
    "remainder": (lambda g, y, a, b: g, lambda g, y, a, b: -g * apply("trunc", a / b)),
    "fma": (lambda g, y, a, b, c: g * b, lambda g, y, a, b, c: g * a, lambda g, y, a, b, c: g),
    "negative": (lambda g, y, x: -g,),
    "abs": (lambda g, y, x: where(x > 0, g, where(x < 0, -g, 0)),),
    # A tie goes to the first operand.
    "maximum": (lambda g, y, a, b: where(a >= b, g, 0), lambda g, y, a, b: where(a < b, g, 0)),
    "minimum": (lambda g, y, a, b: where(a <= b, g, 0), lambda g, y, a, b: where(a > b, g, 0)),
    "select": (
        None,
        lambda g, y, c, a, b: where(c, g, 0),
        lambda g, y, c, a, b: where(c, 0, g),
    ),
    "power": (
        lambda g, y, a, b: g * where(equal(b, 0), 0, b * a ** (b - 1)),
        lambda g, y, a, b: g * where(equal(y, 0), 0, y * log(a)),
    ),
    "sqrt": (lambda g, y, x: g * 0.5 / y,),
    "cbrt": (lambda g, y, x: g / (3 * y * y),),
    "exp": (lambda g, y, x: g * y,),
    "decay": (lambda g, y, x: g * y,),
    "expm1": (lambda g, y, x: g * exp(x),),
    "log": (lambda g, y, x: g / x,),
    "log1p": (lambda g, y, x: g / (1 + x),),
    "floor": (None,),
    "ceil": (None,),
    "trunc": (None,),
    "rint": (None,),
    "nearest_within": (None, None, None, None),
    "erf": (lambda g, y, x: g * (2 / math.sqrt(math.pi)) * exp(-(x * x)),),
    "gamma": (lambda g, y, x: g * y * _digamma(x),),
    "log_gamma": (lambda g, y, x: g * _digamma(x),),
    "sin": (lambda g, y, x: g * apply("cos", x),),
    "cos": (lambda g, y, x: -g * apply("sin", x),),
    "tan": (lambda g, y, x: g * (1 + y * y),),
    "arcsin": (lambda g, y, x: g / sqrt(1 - x * x),),
    "arccos": (lambda g, y, x: -g / sqrt(1 - x * x),),
    "arctan": (lambda g, y, x: g / (1 + x * x),),
    "sinh": (lambda g, y, x: g * apply("cosh", x),),
    "cosh": (lambda g, y, x: g * apply("sinh", x),),
    "tanh": (lambda g, y, x: g * (1 - y * y),),
    "arcsinh": (lambda g, y, x: g / sqrt(x * x + 1),),
    "arccosh": (lambda g, y, x: g / sqrt(x * x - 1),),
    "arctanh": (lambda g, y, x: g / (1 - x * x),),
}
"""For each operand a `rule(gradient, result, *operands)`, or None for zero."""

"""Arithmetic, logic, casts, activations, and random numbers from glassnet's own generator."""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Sequence

from glassnet._onnx.importing import functions as f
from glassnet._onnx.importing.reading import dtype_of
from glassnet._onnx.importing.registry import converts, unsupported
from glassnet._onnx.importing.tensors import Tensor, combine, emit, scalar
from glassnet.graph.dtypes import BOOL, FLOAT32, FLOAT64, INT64, UINT64, is_integer, is_real
from glassnet.graph.passes.precision import UNROUNDED

_UNARY = {
    "Abs": "abs", "Acos": "arccos", "Acosh": "arccosh", "Asin": "arcsin", "Asinh": "arcsinh",
    "Atan": "arctan", "Atanh": "arctanh", "Ceil": "ceil", "Cos": "cos", "Cosh": "cosh",
    "Erf": "erf", "Exp": "exp", "Expm1": "expm1", "Floor": "floor", "Log": "log", "Log1p": "log1p",
    "Neg": "negative", "Not": "logical_not", "Reciprocal": "reciprocal", "Relu": "relu",
    "Round": "_onnx_round", "Sigmoid": "sigmoid", "Sin": "sin", "Sinh": "sinh",
    "Softsign": "softsign", "Sqrt": "sqrt", "Tan": "tan", "Tanh": "tanh",
}  # fmt: skip
_CHAINED: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "Add": operator.add,
    "Sum": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
    "Max": functools.partial(combine, "broadcast_maximum"),
    "Min": functools.partial(combine, "broadcast_minimum"),
    "And": operator.and_,
    "Or": operator.or_,
    "Xor": functools.partial(combine, "broadcast_logical_xor"),
    "Equal": Tensor.equals,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "BitwiseAnd": functools.partial(emit, "_onnx_bitwise", function="and"),
    "BitwiseOr": functools.partial(emit, "_onnx_bitwise", function="or"),
    "BitwiseXor": functools.partial(emit, "_onnx_bitwise", function="xor"),
}


def _unary(op: str) -> Callable[[Tensor], Tensor]:
    return lambda x: emit(op, x)


def _chained(
    function: Callable[[Tensor, Tensor], Tensor], takes_any: bool
) -> Callable[..., Tensor]:
    if takes_any:
        return lambda first, *others: functools.reduce(function, others, first)
    return lambda a, b: function(a, b)


for _name, _op in _UNARY.items():
    converts(_name)(_unary(_op))
for _name, _function in _CHAINED.items():
    converts(_name)(_chained(_function, _name in ("Sum", "Max", "Min")))


@converts("Identity")
def identity(x: Tensor) -> Tensor:
    """Exporters share equal weights so, and those must stay variables. A sequence needs no node."""
    return x if not isinstance(x, Tensor) or x.entry.node.is_variable else emit("_copy", x)


@converts("Mean")
def mean(*operands: Tensor) -> Tensor:
    total = functools.reduce(Tensor.__add__, map(f.widen, operands))
    return (total / len(operands)).astype(operands[0].dtype)


@converts("Pow")
def power(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype == y.dtype or (is_real(x.dtype) and is_integer(y.dtype) and y.literal is not None):
        return x ** y.astype(x.dtype)
    common = FLOAT64 if is_real(x.dtype) or is_real(y.dtype) else INT64
    return (x.astype(common) ** y.astype(common)).astype(x.dtype)


@converts("Mod")
def modulo(a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    if not fmod and not is_real(a.dtype):
        return emit("broadcast_mod", a, b)
    return emit("_onnx_remainder", a, b, sign_of="dividend" if fmod else "divisor")


@converts("BitwiseNot")
def bitwise_not(x: Tensor) -> Tensor:
    return -1 - x


@converts("BitShift")
def shift(x: Tensor, bits: Tensor, *, direction: str) -> Tensor:
    """By a power of two, or by two of them where one would overflow."""
    dtype = UINT64 if x.dtype == UINT64 else INT64
    wide, count = x.astype(dtype), bits.astype(dtype)
    fits = (count >= 0) & (count < 8 * x.dtype.itemsize)
    count = f.where(fits, count, 0)
    factors = [scalar(2, dtype) ** each for each in (count / 2, count - count / 2)]
    if direction == "LEFT":
        return f.where(fits, wide * factors[0] * factors[1], 0).astype(x.dtype)
    if direction != "RIGHT":
        raise unsupported(f"the direction {direction!r}")
    size = f.where(fits, f.where(wide < 0, -1 - wide, wide) / factors[0] / factors[1], 0)
    return f.where(wide < 0, -1 - size, size).astype(x.dtype)


@converts("Sign")
def sign(x: Tensor) -> Tensor:
    return f.where(x.equals(x), emit("sign", x), x) if is_real(x.dtype) else emit("sign", x)


@converts("IsNaN")
def is_nan(x: Tensor) -> Tensor:
    return emit("broadcast_not_equal", x, x).astype(BOOL)


@converts("IsInf")
def is_infinite(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    below = x.equals(-math.inf if detect_negative else math.nan)
    return below | x.equals(math.inf if detect_positive else math.nan)


@converts("Where")
def where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return f.where(condition, x, y)


@converts("Cast")
def cast(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    """The last two attributes only concern 8-bit reals, which are refused.

    Two casts in a row are there to round, so the first one does, as in ONNX Runtime.
    """
    if x.is_cast:
        x.entry.node.attrs.pop(UNROUNDED, None)
    if is_real(x.dtype) and not is_real(dtype_of(to)) and x.contents is None:
        x = emit("BlockGrad", x)  # MXNet's cast would pass a gradient on
    result = x.astype(dtype_of(to))
    return x if result is x else dataclasses.replace(result, is_cast=True)


@converts("CastLike")
def cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return x.astype(like.dtype)


@converts("Clip")
def clip(x: Tensor, lowest: Tensor | None = None, highest: Tensor | None = None) -> Tensor:
    low, high = (each and each.literal for each in (lowest, highest))
    if isinstance(low, float) and isinstance(high, float) and low <= high and x.contents is None:
        return emit("clip", x, a_min=low, a_max=high)
    for op, bound in ("broadcast_maximum", lowest), ("broadcast_minimum", highest):
        x = x if bound is None else combine(op, x, f.squeeze(bound, *range(bound.ndim)))
    return x


@converts("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return emit("LeakyReLU", x, act_type="leaky", slope=alpha)


@converts("PRelu")
def parametric_relu(x: Tensor, slope: Tensor) -> Tensor:
    return f.where(x < 0, x * slope, x)


@converts("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return emit("LeakyReLU", x, act_type="elu", slope=alpha)


@converts("Selu")
def selu(
    x: Tensor, *, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805
) -> Tensor:
    return (elu(f.widen(x), alpha=alpha) * gamma).astype(x.dtype)


@converts("Gelu")
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    if approximate == "none":
        return emit("LeakyReLU", x, act_type="gelu")
    if approximate != "tanh":
        raise unsupported(f"the approximation {approximate!r}")
    wide = f.widen(x)
    inner = math.sqrt(2 / math.pi) * (wide + 0.044715 * wide**3)
    return (0.5 * wide * (1 + emit("tanh", inner))).astype(x.dtype)


@converts("Softplus")
def softplus(x: Tensor) -> Tensor:
    return emit("Activation", x, act_type="softrelu")


@converts("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return emit("hard_sigmoid", x, alpha=alpha, beta=beta)


@converts("HardSwish")
def hard_swish(x: Tensor) -> Tensor:
    return x * hard_sigmoid(x, alpha=1 / 6)


@converts("Dropout")
def dropout(
    x: Tensor,
    probability: Tensor | None = None,
    training_mode: Tensor | None = None,
    *,
    ratio: float = 0.5,
    seed: int = 0,
    outputs: int,
    opset: int,
) -> list[Tensor]:
    """Outside training it drops nothing, whatever its attributes."""
    is_training = training_mode and training_mode.number("training_mode")
    if is_training and (probability.number("ratio") if probability else ratio):
        raise unsupported("training_mode")
    kept = scalar(1, BOOL if opset >= 10 else x.dtype)
    return [identity(x), *[f.expand(kept, x.axes)] * (outputs - 1)]


def _model(like: Tensor | None, shape: Sequence[int], dtype: int | None) -> Tensor:
    """A tensor with the shape and dtype of the result."""
    x = like or f.expand(scalar(0, FLOAT32), shape)
    return x if dtype is None else x.astype(dtype_of(dtype))


@converts("RandomNormal", "RandomNormalLike")
def normal(
    like: Tensor | None = None,
    *,
    dtype: int | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    shape: Sequence[int] = (),
) -> Tensor:
    return emit("_random_normal_like", _model(like, shape, dtype), loc=mean, scale=scale)


@converts("RandomUniform", "RandomUniformLike")
def uniform(
    like: Tensor | None = None,
    *,
    dtype: int | None = None,
    high: float = 1.0,
    low: float = 0.0,
    shape: Sequence[int] = (),
) -> Tensor:
    return emit("_random_uniform_like", _model(like, shape, dtype), low=low, high=high)


@converts("Multinomial")
def multinomial(logits: Tensor, *, dtype: int = 6, sample_size: int = 1) -> Tensor:
    chances = emit("softmax", f.widen(logits), axis=-1)
    return emit("_sample_multinomial", chances, shape=(sample_size,), dtype=dtype_of(dtype))

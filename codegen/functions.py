"""The elementwise functions of the primitive graph, in the loop IR.

Results do not depend on the vector width, so where a loop's remainder starts changes no bit.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from glassnet.codegen.loops import Builder, Kind, Operand, Reg
from glassnet.graph.dtypes import (
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    INT64_LIMIT,
    UINT16,
    UINT32,
    UINT64,
    DType,
    is_bfloat16,
    is_real,
    is_signed,
    named,
)
from glassnet.graph.primitives.elementwise import LONGEST_DECAY, RANDOM_INCREMENT, RANDOM_ROUNDS


class _Format(NamedTuple):
    """What the approximations need to know about a floating-point type."""

    bits: DType
    fraction_bits: int
    bias: int
    exp_range: tuple[float, float]
    """Beyond it `exp` is zero or infinite."""
    expm1_series: Sequence[float]
    """Of `(exp(r) - 1 - r) / r**2` for `|r| <= log(2) / 2`."""
    log_terms: int


# The float32 series are minimax fits, the others Taylor's.
_FORMATS = {
    FLOAT32: _Format(
        INT32,
        23,
        127,
        (-104, 89),
        (0.5, 0.166665425, 0.0416662806, 0.00836664395, 0.00139465545),
        4,
    ),
    FLOAT64: _Format(
        INT64, 52, 1023, (-746, 710), [1 / math.factorial(n) for n in range(2, 14)], 10
    ),
}
_ERF_NEAR = (  # erf(x) / x in x**2, for |x| <= 1
    1.12837917, -0.376126271, 0.112836002, -0.0268544446, 0.00518953545, -0.000802084227,
    7.88912283e-05,
)  # fmt: skip
_ERF_FAR = (  # the fourth root of 1 - erf(x), in x - 1, from 1 to where erf is 1
    0.629769504, -0.415486336, 0.0043344493, 0.050764624, -0.00363022718, -0.00560625596,
    0.00139948388, -7.58017222e-07, -2.21901264e-05,
)  # fmt: skip
# For |r| <= pi / 4, in r**2: `(sin(r) - r) / r**3` and `cos(r)`.
_SINE = (-0.166666644, 0.00833270025, -0.00019577721)
_COSINE = (1, -0.5, 0.0416666644, -0.00138882516, 2.45373408e-05)
_HALF_PI = (1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15)
_LARGEST_ANGLE = 1e5
"""Beyond it, those three float32 parts leave too few bits of an angle near a zero."""
_LOG_2_HIGH = 0.693145751953125  # few enough bits that its product with an exponent is exact
_LOG_2_LOW = 1.4286068203094173e-06

_TRIGONOMETRIC = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_LIBRARY = {
    **{name: name for name in ["erf", "expm1", "log1p", "cbrt", *_TRIGONOMETRIC[:-1]]},
    **{f"arc{name}": f"a{name}" for name in _TRIGONOMETRIC},
    "power": "pow",
    "remainder": "fmod",
    "gamma": "tgamma",
    "log_gamma": "lgamma",
}
_CYCLES = {
    "divide": 6, "sqrt": 8, "exp": 10, "log": 16, "tanh": 16, "erf": 12, "sin": 16, "cos": 16,
    "decay": 9, "random_bits": 12, "power": 70,
}  # fmt: skip


def cycles(function: str) -> int:
    """Roughly what one vector of results costs."""
    return _CYCLES.get(function, 300 if function in _LIBRARY else 1)


def evaluate(b: Builder, function: str, operands: Sequence[Reg]) -> Reg:
    """One of the graph's `FUNCTIONS`."""
    real = is_real(operands[-1].dtype)
    if function in (table := _REAL if real else _INTEGER):
        return table[function](b, *operands)
    if function in _LIBRARY:
        return _library(b, function, *operands)
    return b.select(*operands) if function == "select" else b.apply(function, *operands)


def fold_lanes(b: Builder, fold: str, vector: Reg) -> Reg:
    while vector.lanes > 1:
        half = vector.lanes // 2
        halves = [b.shuffle(vector, vector, range(first, first + half)) for first in (0, half)]
        vector = evaluate(b, fold, halves)
    return vector


def cast(b: Builder, x: Reg, dtype: DType, fits: bool = False) -> Reg:
    """The conversion that the `Cast` primitive describes. If `x` `fits` 32 bits, it is quicker."""
    if x.dtype == dtype:
        return x
    if is_bfloat16(x.dtype):
        x = b.reinterpret(b.convert(b.reinterpret(x, UINT16), UINT32) << 16, FLOAT32)
    if FLOAT16 in (x.dtype, dtype) or is_bfloat16(dtype):
        x = b.convert(x, FLOAT32)
    if is_bfloat16(dtype):
        return _upper_half(b, x)
    if dtype == BOOL:
        return x.differs(0)
    if is_real(x.dtype) and not is_real(dtype):
        number = b.select(x.equals(x), x, 0)
        if fits:
            return b.convert(b.convert(number, INT32), dtype)
        x = b.convert(_clamp(b, number, -INT64_LIMIT, INT64_LIMIT), INT64)
        if dtype == UINT64:
            excess = b.convert(_clamp(b, number - 2.0**63, 0, INT64_LIMIT), INT64)
            x = b.select(number >= 2.0**63, excess + -(2**63), x)
    return b.convert(x, dtype)


def _upper_half(b: Builder, x: Reg) -> Reg:
    """The nearest bfloat16, with ties to even. To the printers it is 16 bits, and no number."""
    bits = b.reinterpret(x, UINT32)
    rounded = b.select(x.equals(x), bits + ((bits >> 16) & 1) + 0x7FFF, bits | 0x400000)
    return b.reinterpret(b.convert(rounded >> 16, UINT16), named("bfloat16"))


def _library(b: Builder, function: str, *operands: Reg) -> Reg:
    """Call the C library once for each lane."""
    dtype, lanes = operands[0].dtype, max(each.lanes for each in operands)
    name = _LIBRARY[function] + "f" * (dtype == FLOAT32)

    def result(lane: int) -> Reg:
        scalars = (x if x.lanes == 1 else b.shuffle(x, x, [lane]) for x in operands)
        return b.library(name, Kind(dtype), *scalars)

    return b.vector([result(lane) for lane in range(lanes)])


def _extreme(beats: Callable[[Reg, Reg], Reg]) -> Callable[[Builder, Reg, Reg], Reg]:
    def choose(b: Builder, x: Reg, y: Reg) -> Reg:
        if y.literal is not None:
            x, y = y, x
        # One instruction on every target. It yields y, so keeps y's NaN, if either is NaN.
        chosen = b.select(beats(x, y), x, y)
        is_number = x.literal is not None and not math.isnan(x.literal)
        return chosen if is_number else b.select(x.differs(x), x, chosen)

    return choose


_maximum, _minimum = _extreme(Reg.__gt__), _extreme(Reg.__lt__)


def _clamp(b: Builder, x: Reg, lowest: float, highest: float) -> Reg:
    return _minimum(b, _maximum(b, x, b.lift(lowest, x.dtype)), b.lift(highest, x.dtype))


def _nearest_within(b: Builder, x: Reg, step: Reg, lowest: Reg, highest: Reg) -> Reg:
    lowest, highest = lowest * step, highest * step
    x = b.select(x > lowest, x, lowest)
    x = b.select(x < highest, x, highest)
    if step.literal != 1:
        # Without overflow, one correction by the exact remainder gives the rounded quotient.
        guess = x * (1 / step)
        x = b.apply("fma", b.apply("fma", guess, -step, x), 1 / step, guess)
    rounder = b.lift(1.5 * 2 ** _FORMATS[x.dtype].fraction_bits, x.dtype)
    return x + rounder - rounder


def _polynomial(b: Builder, x: Reg, coefficients: Sequence[float]) -> Reg:
    result: Operand = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        result = b.apply("fma", result, x, coefficient)
    return b.lift(result, x.dtype)


def _exp_parts(b: Builder, x: Reg, bias: int) -> tuple[Reg, Reg]:
    """An integer with `n + bias` in its low bits, and a small `q`: `exp(x) == 2**n * (1 + q)`."""
    form = _FORMATS[x.dtype]
    # Adding this rounds to a whole number, and leaves that number in the low bits.
    rounder = b.lift(1.5 * 2**form.fraction_bits + bias, x.dtype)
    shifted = b.apply("fma", x, 1 / math.log(2), rounder)
    whole = shifted - rounder
    r = b.apply("fma", whole, -_LOG_2_LOW, b.apply("fma", whole, -_LOG_2_HIGH, x))
    q = b.apply("fma", _polynomial(b, r, form.expm1_series), r * r, r)
    return b.reinterpret(shifted, form.bits), q


def _power_of_two(b: Builder, biased: Reg, dtype: DType) -> Reg:
    """Only as many low bits of `biased` count as an exponent and a sign have."""
    return b.reinterpret(biased << _FORMATS[dtype].fraction_bits, dtype)


def _exp(b: Builder, x: Reg) -> Reg:
    form = _FORMATS[x.dtype]
    n, q = _exp_parts(b, _clamp(b, x, *form.exp_range), 2 * form.bias)
    # Two factors reach both infinity and the subnormals. An underflow takes Intel's cores a hundred
    # cycles, and masks bring many, so zeros come from a factor that is zero.
    first, second = (_power_of_two(b, each, x.dtype) for each in (n >> 1, n - (n >> 1)))
    return b.apply("fma", q, first, first) * b.select(x > form.exp_range[0], second, 0)


def _decay(b: Builder, x: Reg) -> Reg:
    n, q = _exp_parts(b, _maximum(b, x, b.lift(LONGEST_DECAY, x.dtype)), _FORMATS[x.dtype].bias)
    scale = b.select(x > LONGEST_DECAY, _power_of_two(b, n, x.dtype), 0)
    return b.apply("fma", q, scale, scale)


def _tanh(b: Builder, x: Reg) -> Reg:
    """`e / (e + 2)` with `e = expm1(2 |x|)`, which loses nothing near zero."""
    magnitude = _minimum(b, b.apply("abs", x), b.lift(20, x.dtype))
    n, q = _exp_parts(b, magnitude + magnitude, _FORMATS[x.dtype].bias)
    scale = _power_of_two(b, n, x.dtype)
    grown = b.apply("fma", q, scale, scale - 1)
    return b.apply("copysign", grown / (grown + 2), x)


def _log(b: Builder, x: Reg) -> Reg:
    """`n log 2 + 2 atanh((m - 1) / (m + 1))`, where `x == 2**n * m` and `m` is near 1."""
    form, dtype = _FORMATS[x.dtype], x.dtype
    subnormal = x < float(np.finfo(dtype).smallest_normal)
    bits = b.reinterpret(b.select(subnormal, x * 2.0**form.fraction_bits, x), form.bits)
    lowest = b.reinterpret(b.lift(math.sqrt(0.5), dtype), form.bits)
    bits = bits + ((form.bias << form.fraction_bits) - lowest)
    m = b.reinterpret((bits & ((1 << form.fraction_bits) - 1)) + lowest, dtype)
    biased = b.convert(b.convert(bits >> form.fraction_bits, INT32), dtype)
    n = biased - b.select(subnormal, b.lift(form.bias + form.fraction_bits, dtype), form.bias)
    s = (m - 1) / (m + 1)
    series = _polynomial(b, s * s, [2 / (2 * k + 3) for k in range(form.log_terms)])
    small = b.apply("fma", n, _LOG_2_LOW, b.apply("fma", series, s * s * s, s + s))
    result = b.select(x < math.inf, b.apply("fma", n, _LOG_2_HIGH, small), x)
    return b.select(x > 0, result, b.select(x.equals(0), b.lift(-math.inf, dtype), math.nan))


def _power(b: Builder, x: Reg, y: Reg) -> Reg:
    """`exp(y log |x|)` in float64, whose errors are lost in the rounding to float32."""
    if x.dtype == FLOAT64:
        return _library(b, "power", x, y)
    size = b.apply("abs", x)
    wide = _exp(b, b.convert(y, FLOAT64) * _log(b, b.convert(size, FLOAT64)))
    result = b.select(
        y.equals(0) | x.equals(1) | (size.equals(1) & y.equals(y)), 1, b.convert(wide, FLOAT32)
    )
    is_whole, half = b.apply("trunc", y).equals(y), y * 0.5
    is_odd = is_whole & b.apply("trunc", half).differs(half)
    is_complex = (x < 0) & (size < math.inf) & ~is_whole
    return b.select(is_complex, math.nan, b.select(is_odd, b.apply("copysign", result, x), result))


def _erf(b: Builder, x: Reg) -> Reg:
    if x.dtype == FLOAT64:
        return _library(b, "erf", x)
    magnitude = _minimum(b, b.apply("abs", x), b.lift(3.95, x.dtype))
    root = _polynomial(b, magnitude - 1, _ERF_FAR)
    far = b.apply("copysign", b.apply("fma", -(root * root), root * root, 1), x)
    return b.select(magnitude >= 1, far, x * _polynomial(b, x * x, _ERF_NEAR))


def _sine(function: str, quarters_ahead: int) -> Callable[[Builder, Reg], Reg]:
    """The sine of an angle that lies so many quarters of a turn ahead of `x`."""

    def compute(b: Builder, x: Reg) -> Reg:
        if x.dtype == FLOAT64:
            return _library(b, function, x)
        rounder = b.lift(1.5 * 2**23, FLOAT32)
        shifted, r = b.apply("fma", x, 2 / math.pi, rounder), x
        for part in _HALF_PI:
            r = b.apply("fma", shifted - rounder, -part, r)
        quarters, square = b.reinterpret(shifted, INT32) + quarters_ahead, r * r
        sine = b.apply("fma", _polynomial(b, square, _SINE), square * r, r)
        wave = b.select((quarters & 1).equals(0), sine, _polynomial(b, square, _COSINE))
        near = b.select((quarters & 2).equals(0), wave, -wave)
        near = near if quarters_ahead else b.select(x.equals(0), x, near)
        is_far = b.apply("abs", x) > _LARGEST_ANGLE
        result, angle = b.variable(near), b.variable(x)  # reading `angle` keeps the call inside
        with b.when(fold_lanes(b, "maximum", b.convert(is_far, INT32)) > 0):
            result.set(b.select(is_far, _library(b, function, angle.get()), near))
        return result.get()

    return compute


def _divide_integers(b: Builder, x: Reg, y: Reg) -> Reg:
    """The machine traps on a zero divisor, and on the lowest number over -1."""
    by_minus_one = y.equals(-1) if is_signed(y.dtype) else y.equals(0)
    quotient = x / b.select(y.equals(0) | by_minus_one, b.lift(1, y.dtype), y)
    return b.select(y.equals(0), 0, b.select(by_minus_one, -x, quotient))


def _integer_power(b: Builder, x: Reg, exponent: Reg) -> Reg:
    """By repeated squaring. Only 1 and -1 have a negative power that is not cut to zero."""
    lanes = max(x.lanes, exponent.lanes)
    result, square = b.variable(b.constant(1, x.dtype, lanes)), b.variable(x)
    bits = b.variable(exponent)
    with b.loop(0, 8 * x.dtype.itemsize):
        product, factor, rest = result.get(), square.get(), bits.get()
        result.set(b.select((rest & 1).differs(0), product * factor, product))
        square.set(factor * factor)
        bits.set(rest >> 1)
    is_fraction = (exponent < 0) & x.differs(1) & x.differs(-1)
    return b.select(is_fraction, 0, result.get())


def _random_bits(b: Builder, key: Reg, counter: Reg) -> Reg:
    state = key + counter * RANDOM_INCREMENT
    for shift, multiplier in RANDOM_ROUNDS:
        state = (state ^ (state >> shift)) * multiplier
    return state


_REAL: dict[str, Callable[..., Reg]] = {
    "maximum": _maximum,
    "minimum": _minimum,
    "nearest_within": _nearest_within,
    "exp": _exp,
    "decay": _decay,
    "log": _log,
    "tanh": _tanh,
    "erf": _erf,
    "power": _power,
    "sin": _sine("sin", 0),
    "cos": _sine("cos", 1),
}
_INTEGER: dict[str, Callable[..., Reg]] = {
    "maximum": Builder.larger,
    "minimum": Builder.smaller,
    "abs": lambda b, x: b.select(x < 0, -x, x),
    "fma": lambda b, x, y, z: x * y + z,
    "divide": _divide_integers,
    "remainder": lambda b, x, y: b.select(y.equals(0), 0, x - _divide_integers(b, x, y) * y),
    "power": _integer_power,
    "random_bits": _random_bits,
}

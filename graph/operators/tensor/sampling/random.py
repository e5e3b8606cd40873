"""Operators that draw from a distribution.

Each distribution has three forms: `_random_*` takes numbers and a shape, `_random_*_like` takes
numbers and an array to match, and `_sample_*` takes arrays of parameters.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import FLOAT32, FLOAT64, INT32, INT64, DType, Tensor, is_real, widened
from glassnet.graph.ir import Type, Value
from glassnet.graph.operators.attributes import Ints
from glassnet.graph.operators.registry import AtRunTime, Call, Extent, Scalar, operator
from glassnet.graph.operators.tensor.binary import modulo
from glassnet.graph.operators.tensor.creation import creates, requested_shape

Draw = Callable[..., Value]
"""`draw(call, wanted, *parameters)`. The parameters are float64 and broadcast to `wanted`."""

_PRECISION = {FLOAT32: 24, FLOAT64: 53}


def fraction(shape: Shape, dtype: DType, call: Call) -> Value:
    """Evenly spread numbers from 0 up to 1, with all the bits that `dtype` holds."""
    steps = 1 << _PRECISION[dtype]
    return (call.random_bits(shape) & (steps - 1)).astype(dtype) * (1 / steps)


def draw_on_host(
    routine: Callable[..., Sequence[Any]], call: Call, operands: Sequence[Value], *types: Type
) -> list[Value]:
    """`routine(generator, *operands)`, for methods that take an unforeseeable number of draws."""
    return p.host_call(
        functools.partial(_seeded, routine), [call.random_bits([2]), *operands], types
    )


def _seeded(routine: Callable[..., Sequence[Any]], bits: Tensor, *arrays: Tensor) -> Sequence[Any]:
    return routine(np.random.Generator(np.random.Philox(key=bits.astype(np.uint64))), *arrays)


def _require(holds: Tensor, values: Tensor, rule: str) -> None:
    if not holds.all():
        raise MXNetError(f"{rule}, not {values[~holds].flat[0]}")


def _uniform(call: Call, wanted: Type, low: Value, high: Value) -> Value:
    def rounded(number: Value) -> Value:
        return number.astype(wanted.dtype).astype(widened(wanted.dtype))

    drawn = rounded(low + (high - low) * fraction(wanted.shape, FLOAT64, call))
    # What rounds up to `high` wraps around to `low`, which rounding gives only half a share.
    return p.where(p.equal(drawn, rounded(high)), rounded(low), drawn)


def _waiting_time(call: Call, wanted: Type) -> Value:
    """Exponential numbers with mean one. `1 - fraction` is never 0, so they are finite."""
    return 0 - p.log(1 - fraction(wanted.shape, widened(wanted.dtype), call))


def _normal(call: Call, wanted: Type, loc: Value, scale: Value) -> Value:
    """The Box-Muller transform."""
    radius = p.sqrt(2 * _waiting_time(call, wanted))
    angle = 2 * math.pi * fraction(wanted.shape, radius.dtype, call)
    return loc.astype(angle.dtype) + scale.astype(angle.dtype) * radius * p.apply("cos", angle)


def _positive_rates(lam: Tensor) -> list[Tensor]:
    _require(lam > 0, lam, "lam must be positive")
    return [lam]


def _exponential(call: Call, wanted: Type, lam: Value) -> Value:
    (rate,) = p.host_call(_positive_rates, [lam], [Type(lam.shape, widened(wanted.dtype))])
    return _waiting_time(call, wanted) / rate


def _by_rejection(sampler: Callable[..., Tensor]) -> Draw:
    """A distribution that `sampler(generator, *parameters)` draws, for each of their elements."""

    def routine(generator: np.random.Generator, *parameters: Tensor) -> list[Tensor]:
        # NumPy refuses a zero with a minus sign as negative, and adding zero takes that sign off.
        return [sampler(generator, *(each + 0 for each in parameters))]

    def draw(call: Call, wanted: Type, *parameters: Value) -> Value:
        spread = [p.broadcast_to(each, wanted.shape) for each in parameters]
        result = Type(wanted.shape, FLOAT64)
        return draw_on_host(routine, call, spread, result)[0]

    return draw


def _gamma(generator: np.random.Generator, alpha: Tensor, beta: Tensor) -> Tensor:
    _require(alpha > 0, alpha, "alpha must be positive")
    _require(beta >= 0, beta, "beta must not be negative")
    return np.asarray(generator.gamma(alpha, beta))


def _poisson(generator: np.random.Generator, lam: Tensor) -> Tensor:
    _require((lam >= 0) & (lam <= 1e18), lam, "the mean must be from 0 to 1e18")
    return np.asarray(generator.poisson(lam))


def _negative_binomial(generator: np.random.Generator, k: Tensor, chance: Tensor) -> Tensor:
    _require(k >= 0, k, "k must not be negative")
    _require((chance > 0) & (chance <= 1), chance, "p must be above 0 and at most 1")
    return _poisson(generator, np.asarray(generator.gamma(k, (1 - chance) / chance)))


def _generalized_negative_binomial(
    generator: np.random.Generator, mu: Tensor, alpha: Tensor
) -> Tensor:
    _require(mu >= 0, mu, "mu must not be negative")
    _require(alpha >= 0, alpha, "alpha must not be negative")
    dispersion = np.where(alpha > 0, alpha, 1)
    rates = generator.gamma(1 / dispersion, dispersion * mu)
    return _poisson(generator, np.where(alpha > 0, rates, mu))


def _real_type(dtype: DType | None) -> DType:
    if dtype is not None and not is_real(dtype):
        raise MXNetError(f"dtype must be a floating-point type, not {dtype}")
    return FLOAT32 if dtype is None else dtype


def _real_types(dtype: DType | None) -> list[DType]:
    return [_real_type(dtype)]


def require_sizes(shape: Ints | None) -> Ints:
    if any(size < 0 for size in shape or ()):
        raise MXNetError(f"shape {shape} has a negative size")
    return shape or ()


def _require_deviation(scale: float) -> None:
    if scale < 0:
        raise MXNetError(f"scale must not be negative, but is {scale}")


_KINDS = {"scale": Annotated[Value | Any, AtRunTime(float, _require_deviation)]}


def _declared(
    function: Callable[..., Value], doc: str, inputs: Sequence[str], numbers: dict[str, float]
) -> Callable[..., Value]:
    """Spell out, in the signature that the registry reads, what `function` takes by `*` or `**`."""
    Parameter = inspect.Parameter
    own = inspect.signature(function, eval_str=True).parameters.values()
    parameters = [
        *(Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, annotation=Value) for name in inputs),
        *(
            Parameter(
                name, Parameter.KEYWORD_ONLY, default=default, annotation=_KINDS.get(name, Scalar)
            )
            for name, default in numbers.items()
        ),
        *(each for each in own if each.kind is Parameter.KEYWORD_ONLY),
    ]
    vars(function)["__signature__"], function.__doc__ = inspect.Signature(parameters), doc
    return function


def _register(
    name: str,
    draw: Draw,
    meaning: str,
    defaults: dict[str, float],
    arrays: Sequence[str] = (),
    aliases: Sequence[str] = (),
) -> None:
    """`meaning` has a field for each parameter. `arrays` renames them in the `_sample_` form."""

    def shaped(
        *, shape: Ints | None = None, dtype: DType | None = None, call: Call, **numbers: Value
    ) -> Value:
        wanted = Type(requested_shape(shape or (1,), call), _real_type(dtype))
        return draw(call, wanted, *(numbers[each] for each in defaults))

    def like(data: Value, *, call: Call, **numbers: Value) -> Value:
        wanted = Type(data.shape, _real_type(data.dtype))
        return draw(call, wanted, *(numbers[each] for each in defaults))

    def sampled(
        *parameters: Value, shape: Ints | None = (), dtype: DType | None = None, call: Call
    ) -> Value:
        draws, common = require_sizes(shape), parameters[0].shape
        sizes.require_same_shape(common, parameters[-1].shape, "shapes {} and {} differ")
        spread = (each.astype(FLOAT64).reshape(*common, *[1] * len(draws)) for each in parameters)
        return p.stop_gradient(draw(call, Type((*common, *draws), _real_type(dtype)), *spread))

    arrays = arrays or list(defaults)
    by_numbers, by_arrays = meaning.format(*defaults), meaning.format(*arrays)
    creates(f"_random_{name}", f"random_{name}", *aliases, output_types=_real_types)(
        _declared(shaped, f"{by_numbers}.", [], defaults)
    )
    operator(f"_random_{name}_like", same_shape=True, moves_data=True)(
        _declared(like, f"{by_numbers}, in the shape and dtype of `data`.", ["data"], defaults)
    )
    operator(f"_sample_{name}", f"sample_{name}", output_types=_real_types)(
        _declared(sampled, f"{by_arrays}: `shape` of them for each element.", arrays, {})
    )


_register(
    "uniform",
    _uniform,
    "Numbers drawn evenly from `{}` up to, but never including, `{}`",
    {"low": 0.0, "high": 1.0},
    aliases=["uniform"],
)
_register(
    "normal",
    _normal,
    "Normally distributed numbers with mean `{}` and deviation `{}`",
    {"loc": 0.0, "scale": 1.0},
    arrays=["mu", "sigma"],
    aliases=["normal"],
)
_register("exponential", _exponential, "Waiting times for events of rate `{}`", {"lam": 1.0})
_register(
    "gamma",
    _by_rejection(_gamma),
    "Numbers from the gamma distribution with shape `{}` and scale `{}`",
    {"alpha": 1.0, "beta": 1.0},
)
_register("poisson", _by_rejection(_poisson), "Poisson counts with mean `{}`", {"lam": 1.0})
_register(
    "negative_binomial",
    _by_rejection(_negative_binomial),
    "Counts of failures before success number `{}`, in trials that succeed with chance `{}`",
    {"k": 1.0, "p": 1.0},
)
_register(
    "generalized_negative_binomial",
    _by_rejection(_generalized_negative_binomial),
    "Negative binomial counts with mean `{}` and dispersion `{}`",
    {"mu": 1.0, "alpha": 1.0},
)


def _integer_type(dtype: DType | None) -> list[DType]:
    if dtype is not None and dtype not in (INT32, INT64):
        raise MXNetError(f"dtype must be int32 or int64, not {dtype}")
    return [INT32 if dtype is None else dtype]


@creates("_random_randint", "random_randint", output_types=_integer_type)
def randint(
    *, low: Extent, high: Extent, shape: Ints | None = None, dtype: DType | None = None, call: Call
) -> Value:
    """Integers drawn evenly from `low` up to, but not including, `high`."""
    (dtype,) = _integer_type(dtype)
    limit = 2 ** (8 * dtype.itemsize - 1)
    bounds = (low, -limit), (high, low + 1), (limit, high), (2**63 - 1, high - low)
    if not all(sizes.at_least(*each) for each in bounds):
        raise MXNetError(
            f"cannot draw {dtype} numbers from {sizes.show(low)} up to {sizes.show(high)}"
        )
    bits = call.random_bits(requested_shape(shape or (1,), call))
    return p.scalar(low, INT64) + modulo(bits, p.scalar(high - low, INT64))

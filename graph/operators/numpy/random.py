"""NumPy's distributions. Each parameter is a number or, where that is None, the next input."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import FLOAT32, FLOAT64, INT64, DType, Tensor, is_real
from glassnet.graph.ir import Type, Value
from glassnet.graph.operators.attributes import Floats, Ints
from glassnet.graph.operators.numpy.checks import given_that
from glassnet.graph.operators.registry import (
    AtRunTime,
    Call,
    Extent,
    Index,
    OptionalScalar,
    formula_of,
)
from glassnet.graph.operators.tensor.binary import modulo
from glassnet.graph.operators.tensor.creation import creates
from glassnet.graph.operators.tensor.sampling import random as classic
from glassnet.graph.operators.tensor.sampling.random import draw_on_host, fraction

Size = Annotated[Sequence[Dim] | None, AtRunTime(tuple[int, ...] | None, is_size=True)]


class Limit(NamedTuple):
    """What a parameter must be. The test serves numbers and values alike."""

    holds: Callable[[Any], Any]
    wording: str


_ANY = None
_POSITIVE = Limit(lambda x: x > 0, "positive")
_NOT_NEGATIVE = Limit(lambda x: x >= 0, "zero or more")
_CHANCE = Limit(lambda x: (x >= 0) & (x <= 1), "from 0 to 1")


def _open_fraction(call: Call, wanted: Type) -> Value:
    """Neither 0 nor 1, and so with a finite logarithm that is not 0."""
    steps = 2**52
    return ((call.random_bits(wanted.shape) & (steps - 1)).astype(FLOAT64) + 0.5) / steps


def _transformed(formula: Callable[..., Value]) -> classic.Draw:
    return lambda call, wanted, *parameters: formula(_open_fraction(call, wanted), *parameters)


def _gamma(generator: np.random.Generator, shape: Tensor, scale: Tensor) -> Tensor:
    return np.asarray(generator.gamma(shape, scale))


DISTRIBUTIONS: dict[str, tuple[classic.Draw, dict[str, Limit | None]]] = {
    "uniform": (classic._uniform, {"low": _ANY, "high": _ANY}),
    "normal": (classic._normal, {"loc": _ANY, "scale": _NOT_NEGATIVE}),
    "gamma": (classic._by_rejection(_gamma), {"shape": _POSITIVE, "scale": _POSITIVE}),
    "gumbel": (
        _transformed(lambda u, loc, scale: loc - scale * p.log(-p.log(u))),
        {"loc": _ANY, "scale": _NOT_NEGATIVE},
    ),
    "logistic": (
        _transformed(lambda u, loc, scale: loc + scale * p.log(u / (1 - u))),
        {"loc": _ANY, "scale": _NOT_NEGATIVE},
    ),
    "exponential": (_transformed(lambda u, scale: -scale * p.log(u)), {"scale": _NOT_NEGATIVE}),
    "rayleigh": (
        _transformed(lambda u, scale: scale * p.sqrt(-2 * p.log(u))),
        {"scale": _NOT_NEGATIVE},
    ),
    "pareto": (_transformed(lambda u, a: p.apply("expm1", -p.log(u) / a)), {"a": _POSITIVE}),
    "weibull": (_transformed(lambda u, a: (-p.log(u)) ** (1 / a)), {"a": _POSITIVE}),
    "powerd": (_transformed(lambda u, a: u ** (1 / a)), {"a": _POSITIVE}),
}


def _checked(name: str, limit: Limit | None, array: Value) -> Value:
    array = array.astype(FLOAT64)
    if limit is None:
        return array
    return given_that(limit.holds(array), f"{name} must be {limit.wording}", array)


def _number(name: str, limit: Limit | None) -> Any:
    """The annotation of a parameter that is a number."""

    def check(number: float | None) -> None:
        if limit and number is not None and not limit.holds(number):
            raise ArgumentError(f"{name} must be {limit.wording}, not {number}")

    return Annotated[Value | None, AtRunTime(float | None, check)]


def _shape(size: Sequence[Dim] | None, parameters: Sequence[Value], is_batch: bool) -> dims.Shape:
    common = functools.reduce(p.broadcast_shapes, [each.shape for each in parameters])
    if any(isinstance(each, int) and each < 0 for each in size or ()):
        raise MXNetError(f"size {sizes.show(size or ())} is negative")
    if size is None or is_batch:
        return (*(size or ()), *common)
    return p.broadcast_to(p.full(common, 0, FLOAT32), size).shape


def _rule(names: Sequence[str], least: int) -> Callable[..., bool]:
    """Whether so many of these attributes are None."""

    def rule(**numbers: float | None) -> bool:
        return list(numbers.values()).count(None) >= least

    keywords = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names]
    vars(rule)["__signature__"] = inspect.Signature(keywords)
    return rule


def _register(
    name: str, draw: classic.Draw, limits: dict[str, Limit | None], is_batch: bool = False
) -> None:
    def sample(
        *inputs: Value, size: Size = None, dtype: DType = FLOAT32, call: Call, **numbers: Value
    ) -> Value:
        if not is_real(dtype):
            raise MXNetError(f"dtype must be a floating-point type, not {dtype}")
        arrays = iter(inputs)
        parameters = [
            _checked(key, limit, next(arrays)) if numbers[key] is None else numbers[key]
            for key, limit in limits.items()
        ]
        return draw(call, Type(_shape(size, parameters, is_batch), dtype), *parameters)

    Parameter, slots = inspect.Parameter, [f"input{n + 1}" for n in range(len(limits))]
    own = inspect.signature(sample, eval_str=True).parameters.values()
    vars(sample)["__signature__"] = inspect.Signature([
        *(Parameter(slot, Parameter.POSITIONAL_ONLY, annotation=Index) for slot in slots),
        *(
            Parameter(key, Parameter.KEYWORD_ONLY, default=1.0, annotation=_number(key, limit))
            for key, limit in limits.items()
        ),
        *(each for each in own if each.kind is Parameter.KEYWORD_ONLY),
    ])  # fmt: skip
    sample.__doc__ = f"Draws from the distribution `{name}`."
    optional = {slot: _rule(list(limits), n + 1) for n, slot in enumerate(slots)}
    creates(f"_npi_{name}", optional=optional)(sample)


for _name, (_draw, _limits) in DISTRIBUTIONS.items():
    _register(_name, _draw, _limits)
for _name in ("uniform", "normal"):
    _register(f"{_name}_n", *DISTRIBUTIONS[_name], is_batch=True)


@creates("_npi_bernoulli", optional={"input1": _rule(["prob", "logit"], 2)})
def bernoulli(
    input1: Index | None,
    *,
    prob: OptionalScalar,
    logit: OptionalScalar,
    size: Size = None,
    dtype: DType = FLOAT32,
    is_logit: bool,
    call: Call,
) -> Value:
    """1 with the chance `prob`, or that whose log-odds are `logit`, and else 0."""
    given = input1 if input1 is not None else logit if is_logit else prob
    if given is None:
        raise MXNetError(f"{'logit' if is_logit else 'prob'} is missing")
    chance = p.sigmoid(given.astype(FLOAT64)) if is_logit else _checked("prob", _CHANCE, given)
    return fraction(_shape(size, [chance], False), FLOAT64, call) < chance


@creates("_npi_random_randint", output_types=classic._integer_type)
def randint(
    *, low: Extent, high: Extent, shape: Ints | None = None, dtype: DType | None = None, call: Call
) -> Value:
    """Integers drawn evenly from `low` up to, but not including, `high`."""
    shape = (1,) if shape is None else classic.require_sizes(shape)
    count = math.prod(shape)
    bounds = {"low": low, "high": high, "shape": (max(count, 1),)}
    drawn = formula_of("_random_randint")(**bounds, dtype=dtype, call=call)
    return p.reshape(p.narrow(drawn, 0, 0, count), shape)


def _choose(
    replace: bool, generator: np.random.Generator, chances: Tensor, count: Tensor
) -> list[Tensor]:
    if not (np.all(chances >= 0) and 0 < chances.sum() < np.inf):
        raise ArgumentError("probabilities must be finite, not negative, and not all zero")
    if not replace and np.count_nonzero(chances) < count:
        raise ArgumentError(f"fewer than {count} elements have a chance to be chosen")
    return [generator.choice(len(chances), int(count), replace, chances / chances.sum())]


@creates(
    "_npi_choice",
    optional={
        "input1": lambda a, weighted: a is None or weighted,
        "input2": lambda a, weighted: a is None and weighted,
    },
    output_types=lambda: [INT64],
)
def choice(
    input1: Index | None,
    input2: Index | None,
    *,
    a: Annotated[Dim | None, AtRunTime(int | None, is_size=True)] = 1,
    size: Size = (),
    replace: bool = True,
    weighted: bool = False,
    call: Call,
) -> Value:
    """Positions below `a`, or in the first input. If `weighted`, the last has their chances."""
    inputs, shape = [each for each in (input1, input2) if each is not None], tuple(size or ())
    length = inputs[0].shape[p.normalize_axis(0, inputs[0].ndim)] if a is None else a
    count = dims.product(shape)
    least = dims.minimum(count, 1) if replace else count
    sizes.require_at_least(length, least, "{} elements are too few to choose {} from")
    if weighted:
        sizes.require_same_shape((length,), inputs[-1].shape, "p should have shape {}, not {}")
        operands = [inputs[-1].astype(FLOAT64), p.scalar(count, INT64)]
        (drawn,) = draw_on_host(
            functools.partial(_choose, replace), call, operands, Type(shape, INT64)
        )
        return p.stop_gradient(drawn)
    if replace:
        return modulo(call.random_bits(shape), p.scalar(length, INT64))
    return p.reshape(p.sorting_order(call.random_bits([length]), 0, True, count), shape)


def _count_outcomes(
    generator: np.random.Generator, trials: Tensor, chances: Tensor, rows: Tensor
) -> list[Tensor]:
    """As in NumPy, the last outcome takes what the others leave."""
    if not chances.size:
        return [np.zeros((int(rows), 0))]
    others = chances[:-1].sum()
    if not (np.all(chances >= 0) and others <= 1 + 1e-5):
        raise ArgumentError("pvals must not be negative, nor add up to more than 1")
    return [generator.multinomial(int(trials), np.minimum(chances / max(others, 1), 1), int(rows))]


@creates(
    "_npi_multinomial", optional={"a": lambda pvals: pvals is None}, output_types=lambda: [INT64]
)
def multinomial(
    a: Index | None, *, n: Extent, pvals: Floats | None = None, size: Size = None, call: Call
) -> Value:
    """How often each outcome occurs in `n` trials. Their chances are `pvals`, or else `a`."""
    chances = p.constant(pvals or (), FLOAT64) if a is None else a.astype(FLOAT64)
    if chances.ndim != 1:
        raise MXNetError(f"pvals must have one axis, not {chances.ndim}")
    sizes.require_at_least(n, 0, "there cannot be {} trials")
    operands = [p.scalar(n, INT64), chances, p.scalar(dims.product(size or ()), INT64)]
    return draw_on_host(
        _count_outcomes, call, operands, Type((*(size or ()), chances.size), INT64)
    )[0]

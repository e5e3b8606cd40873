"""Probability densities, or with `is_log` their logarithms.

The parameters have one shape. `sample` has that shape too, or one more axis of several samples.
A sample that is a count gets no gradient.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives, sizes
from glassnet.graph.dtypes import is_real
from glassnet.graph.ir import Value
from glassnet.graph.operators.registry import Operator, operator
from glassnet.graph.primitives import exp, log


def _density(name: str) -> Callable[[Callable[..., Value]], Operator]:
    return operator(f"_random_pdf_{name}", f"random_pdf_{name}")


def _aligned(sample: Value, *parameters: Value, event_axes: int = 0) -> list[Value]:
    """`parameters` in the shape of `sample`, whose last `event_axes` make up one sample."""
    shape = parameters[0].shape
    sizes.require_same_shape(shape, parameters[-1].shape, "the parameters have shapes {} and {}")
    if not is_real(sample.dtype):
        raise MXNetError(f"sample must be floating-point, not {sample.dtype}")
    several, axis = sample.ndim > len(shape), len(shape) - event_axes
    single = sample.shape[:axis] + sample.shape[axis + several :]
    sizes.require_same_shape(shape, single, "the parameters have shape {}, but a sample has {}")
    spread = (primitives.expand_dims(each, axis) if several else each for each in parameters)
    return [primitives.broadcast_to(each, sample.shape) for each in spread]


def _finish(logarithm: Value, is_log: bool) -> Value:
    return logarithm if is_log else exp(logarithm)


def _log_gamma(data: Value) -> Value:
    return primitives.apply("log_gamma", data)


def _log_power(base: Value, exponent: Value) -> Value:
    """`log(base ** exponent)`, where `0 ** 0` is one."""
    both_zero = primitives.equal(base, 0) & primitives.equal(exponent, 0)
    return exponent * log(primitives.where(both_zero, 1, base))


@_density("uniform")
def uniform(sample: Value, low: Value, high: Value, *, is_log: bool = False) -> Value:
    """The uniform density. As in MXNet, samples outside the range have it too."""
    low, high = _aligned(sample, low, high)
    return _finish(-log(high - low), is_log)


@_density("normal")
def normal(sample: Value, mu: Value, sigma: Value, *, is_log: bool = False) -> Value:
    """The normal density with mean `mu` and deviation `sigma`."""
    mu, sigma = _aligned(sample, mu, sigma)
    distance = (sample - mu) / sigma
    return _finish(-0.5 * distance * distance - log(sigma * math.sqrt(2 * math.pi)), is_log)


@_density("exponential")
def exponential(sample: Value, lam: Value, *, is_log: bool = False) -> Value:
    """The exponential density with rate `lam`."""
    (lam,) = _aligned(sample, lam)
    return _finish(log(lam) - lam * sample, is_log)


@_density("gamma")
def gamma(sample: Value, alpha: Value, beta: Value, *, is_log: bool = False) -> Value:
    """The gamma density with shape `alpha`. Here `beta` is the rate, not the scale."""
    alpha, beta = _aligned(sample, alpha, beta)
    scaling = alpha * log(beta) - _log_gamma(alpha)
    return _finish(scaling + _log_power(sample, alpha - 1) - beta * sample, is_log)


@_density("poisson")
def poisson(sample: Value, lam: Value, *, is_log: bool = False) -> Value:
    """The probability of a Poisson count with mean `lam`."""
    (lam,) = _aligned(sample, lam)
    count = primitives.stop_gradient(sample)
    return _finish(_log_power(lam, count) - _log_gamma(count + 1) - lam, is_log)


def _log_negative_binomial(failures: Value, successes: Value, chance: Value) -> Value:
    failures = primitives.stop_gradient(failures)
    orders = _log_gamma(failures + successes) - _log_gamma(failures + 1) - _log_gamma(successes)
    return orders + successes * log(chance) + _log_power(1 - chance, failures)


@_density("negative_binomial")
def negative_binomial(sample: Value, k: Value, p: Value, *, is_log: bool = False) -> Value:
    """The probability of `sample` failures before success `k`, where each trial has chance `p`."""
    return _finish(_log_negative_binomial(sample, *_aligned(sample, k, p)), is_log)


@_density("generalized_negative_binomial")
def generalized_negative_binomial(
    sample: Value, mu: Value, alpha: Value, *, is_log: bool = False
) -> Value:
    """The probability of a negative binomial count with mean `mu` and dispersion `alpha`."""
    mu, alpha = _aligned(sample, mu, alpha)
    return _finish(_log_negative_binomial(sample, 1 / alpha, 1 / (mu * alpha + 1)), is_log)


@_density("dirichlet")
def dirichlet(sample: Value, alpha: Value, *, is_log: bool = False) -> Value:
    """The Dirichlet density of the shares along the last axis, with concentrations `alpha`."""
    (alpha,) = _aligned(sample, alpha, event_axes=1)
    terms = (_log_power(sample, alpha - 1) - _log_gamma(alpha)).sum(-1, keepdims=True)
    logarithm = terms + _log_gamma(alpha.sum(-1, keepdims=True))
    return primitives.reshape(_finish(logarithm, is_log), sample.shape[:-1] or (1,))

"""`mx.sym.random`: random values, drawn anew in every run.

A distribution's parameters are all numbers or all symbols. With symbols, `shape` values are drawn
for each of their elements.
"""

from __future__ import annotations

from typing import Any

from glassnet._support import errors
from glassnet.symbol import _constructors
from glassnet.symbol.symbol import Symbol, _apply


def _draw(distribution: str, parameters: dict[str, Any], **keywords: Any) -> Symbol:
    are_symbols = {isinstance(value, Symbol) for value in parameters.values()}
    if len(are_symbols) > 1:
        names = " and ".join(parameters)
        raise errors.ArgumentError(f"{distribution}: {names} must both be numbers or symbols")
    if True in are_symbols:
        return _apply(f"_sample_{distribution}", *parameters.values(), **keywords)
    return _apply(f"_random_{distribution}", **parameters, **keywords)


def uniform(
    low: Any = 0, high: Any = 1, shape: Any = None, dtype: Any = None, **kwargs: Any
) -> Symbol:
    """Values spread evenly from `low` up to, but not including, `high`."""
    return _draw("uniform", {"low": low, "high": high}, shape=shape, dtype=dtype, **kwargs)


def normal(
    loc: Any = 0, scale: Any = 1, shape: Any = None, dtype: Any = None, **kwargs: Any
) -> Symbol:
    """Gaussian values with mean `loc` and standard deviation `scale`."""
    return _draw("normal", {"loc": loc, "scale": scale}, shape=shape, dtype=dtype, **kwargs)


def randn(*shape: int, **kwargs: Any) -> Symbol:
    """`normal`, with the sizes as separate arguments."""
    return normal(shape=shape, **kwargs)


def randint(low: int, high: int, shape: Any = None, dtype: Any = None, **kwargs: Any) -> Symbol:
    """Integers spread evenly from `low` up to, but not including, `high`."""
    return _draw("randint", {"low": low, "high": high}, shape=shape, dtype=dtype, **kwargs)


def poisson(lam: Any = 1, shape: Any = None, dtype: Any = None, **kwargs: Any) -> Symbol:
    """Counts of events that happen `lam` times on average."""
    return _draw("poisson", {"lam": lam}, shape=shape, dtype=dtype, **kwargs)


def exponential(scale: Any = 1, shape: Any = None, dtype: Any = None, **kwargs: Any) -> Symbol:
    """Waiting times with mean `scale`."""
    return _draw("exponential", {"lam": 1.0 / scale}, shape=shape, dtype=dtype, **kwargs)


def gamma(
    alpha: Any = 1, beta: Any = 1, shape: Any = None, dtype: Any = None, **kwargs: Any
) -> Symbol:
    """Values from the gamma distribution with shape `alpha` and scale `beta`."""
    return _draw("gamma", {"alpha": alpha, "beta": beta}, shape=shape, dtype=dtype, **kwargs)


def negative_binomial(
    k: Any = 1, p: Any = 1, shape: Any = None, dtype: Any = None, **kwargs: Any
) -> Symbol:
    """Counts of failures before the `k`-th success, in trials that succeed with chance `p`."""
    return _draw("negative_binomial", {"k": k, "p": p}, shape=shape, dtype=dtype, **kwargs)


def generalized_negative_binomial(
    mu: Any = 1, alpha: Any = 1, shape: Any = None, dtype: Any = None, **kwargs: Any
) -> Symbol:
    """Counts with mean `mu` and variance `mu + alpha * mu**2`."""
    parameters = {"mu": mu, "alpha": alpha}
    return _draw("generalized_negative_binomial", parameters, shape=shape, dtype=dtype, **kwargs)


def multinomial(
    data: Symbol, shape: Any = None, get_prob: bool = True, dtype: Any = "int32", **kwargs: Any
) -> Symbol:
    """Indices drawn with the chances on the last axis of `data`, and their log-likelihoods."""
    keywords = {"shape": shape, "get_prob": get_prob, "dtype": dtype, **kwargs}
    return _apply("_sample_multinomial", data, **keywords)


def shuffle(data: Symbol, **kwargs: Any) -> Symbol:
    """`data` with its first axis in a random order."""
    return _apply("_shuffle", data, **kwargs)


__getattr__, __dir__ = _constructors.namespace(globals(), "random")

"""Random arrays. `mx.random.seed` makes them repeatable.

A distribution's parameters are all numbers, or all NDArrays of one shape. With NDArrays, `shape`
samples are drawn for each element, along new trailing axes. With numbers and no `shape`, the result
has the shape of `out`, or else (1,).
"""

from __future__ import annotations

from typing import Any

from glassnet._support import errors as _errors

from . import _functions
from .ndarray import NDArray


def uniform(
    low: Any = 0,
    high: Any = 1,
    shape: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: NDArray | None = None,
    **kwargs: Any,
) -> NDArray:
    """Numbers spread evenly from `low` up to but without `high`."""
    return _draw("uniform", {"low": low, "high": high}, shape, dtype, ctx, out, kwargs)


def normal(
    loc: Any = 0,
    scale: Any = 1,
    shape: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: NDArray | None = None,
    **kwargs: Any,
) -> NDArray:
    """Gaussian numbers with mean `loc` and standard deviation `scale`."""
    return _draw("normal", {"loc": loc, "scale": scale}, shape, dtype, ctx, out, kwargs)


def randn(*shape: int, **kwargs: Any) -> NDArray:
    """`normal`, with the sizes as arguments."""
    return normal(shape=shape or None, **kwargs)


def randint(
    low: int,
    high: int,
    shape: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: NDArray | None = None,
    **kwargs: Any,
) -> NDArray:
    """Integers, int32 by default, spread evenly from `low` up to but without `high`."""
    return _draw("randint", {"low": low, "high": high}, shape, dtype, ctx, out, kwargs)


def exponential(
    scale: Any = 1,
    shape: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: NDArray | None = None,
    **kwargs: Any,
) -> NDArray:
    """Exponentially distributed numbers with mean `scale`."""
    return _draw("exponential", {"lam": 1 / scale}, shape, dtype, ctx, out, kwargs)


def gamma(
    alpha: Any = 1,
    beta: Any = 1,
    shape: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: NDArray | None = None,
    **kwargs: Any,
) -> NDArray:
    """Numbers from the gamma distribution with shape `alpha` and scale `beta`."""
    return _draw("gamma", {"alpha": alpha, "beta": beta}, shape, dtype, ctx, out, kwargs)


def poisson(
    lam: Any = 1,
    shape: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: NDArray | None = None,
    **kwargs: Any,
) -> NDArray:
    """Poisson counts with mean `lam`."""
    return _draw("poisson", {"lam": lam}, shape, dtype, ctx, out, kwargs)


def negative_binomial(
    k: Any = 1,
    p: Any = 1,
    shape: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: NDArray | None = None,
    **kwargs: Any,
) -> NDArray:
    """Counts of failures before the `k`th success, where a trial succeeds with probability `p`."""
    return _draw("negative_binomial", {"k": k, "p": p}, shape, dtype, ctx, out, kwargs)


def generalized_negative_binomial(
    mu: Any = 1,
    alpha: Any = 1,
    shape: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: NDArray | None = None,
    **kwargs: Any,
) -> NDArray:
    """Negative binomial counts with mean `mu` and dispersion `alpha`."""
    parameters = {"mu": mu, "alpha": alpha}
    return _draw("generalized_negative_binomial", parameters, shape, dtype, ctx, out, kwargs)


def multinomial(
    data: NDArray,
    shape: Any = None,
    get_prob: bool = False,
    out: Any = None,
    dtype: Any = "int32",
    **kwargs: Any,
) -> Any:
    """Positions drawn with the probabilities along the last axis of `data`.

    With `get_prob`, the logarithms of their probabilities are a second result.
    """
    options = _given(shape=shape, get_prob=get_prob, dtype=dtype, **kwargs)
    return _functions.call("_sample_multinomial", data, out=out, **options)


def shuffle(data: NDArray, **kwargs: Any) -> Any:
    """A copy of `data` with its rows in a random order."""
    return _functions.call("_shuffle", data, **kwargs)


def _draw(
    distribution: str,
    parameters: dict[str, Any],
    shape: Any,
    dtype: Any,
    ctx: Any,
    out: NDArray | None,
    kwargs: dict[str, Any],
) -> NDArray:
    options = _given(shape=shape, dtype=dtype, ctx=ctx, out=out, **kwargs)
    arrays = [value for value in parameters.values() if isinstance(value, NDArray)]
    if len(arrays) not in (0, len(parameters)):
        names = " and ".join(parameters)
        raise _errors.MXNetError(f"{distribution}: {names} must both be numbers or both NDArrays")
    result: NDArray = (
        _functions.call(f"_sample_{distribution}", *arrays, **options)
        if arrays
        else _functions.call(f"_random_{distribution}", **parameters, **options)
    )
    return result


def _given(**options: Any) -> dict[str, Any]:
    options.pop("name", None)  # accepted from code that is written for symbols too
    return {name: value for name, value in options.items() if value is not None}


__getattr__, __dir__ = _functions.namespace(globals(), "random")

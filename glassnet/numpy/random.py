"""`mx.np.random`. `mx.npx.random.seed` makes its numbers repeatable.

A parameter is a number or an array. They broadcast to `size`, or without one against each other.
Gradients reach those of all but `gamma`, `beta` and `chisquare`.
"""

from __future__ import annotations

from typing import Any

from glassnet import ndarray as _nd
from glassnet.graph.dtypes import FLOAT64, INT64
from glassnet.random import seed

from ._calling import NUMBERS, Tensor, apply, as_tuple, dtype_or, is_symbolic, refuse, tensors
from ._creation import zeros_like
from ._selection import take
from ._shaping import expand_dims

__all__ = [
    "beta", "chisquare", "choice", "exponential", "gamma", "gumbel", "logistic", "lognormal",
    "multinomial", "multivariate_normal", "normal", "pareto", "power", "rand", "randint", "randn",
    "rayleigh", "seed", "shuffle", "uniform", "weibull",
]  # fmt: skip


def _draw(distribution: str, parameters: dict[str, Any], size: Any, **options: Any) -> Tensor:
    numbers = {key: x if isinstance(x, NUMBERS) else None for key, x in parameters.items()}
    arrays = [x for key, x in parameters.items() if numbers[key] is None and x is not None]
    return apply(f"_npi_{distribution}", *arrays, **numbers, size=as_tuple(size), **options)


def uniform(
    low: Any = 0.0,
    high: Any = 1.0,
    size: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Any = None,
) -> Tensor:
    """Numbers spread evenly from `low` up to but without `high`."""
    return _draw("uniform", {"low": low, "high": high}, size, dtype=dtype, ctx=ctx, out=out)


def normal(
    loc: Any = 0.0,
    scale: Any = 1.0,
    size: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Any = None,
) -> Tensor:
    """Gaussian numbers with mean `loc` and standard deviation `scale`."""
    return _draw("normal", {"loc": loc, "scale": scale}, size, dtype=dtype, ctx=ctx, out=out)


def rand(*size: int, **kwargs: Any) -> Tensor:
    """`uniform` from 0 to 1, with the sizes as arguments."""
    return uniform(size=size, **kwargs)


def randn(*size: int, **kwargs: Any) -> Tensor:
    """The standard `normal`, with the sizes as arguments."""
    return normal(size=size, **kwargs)


def lognormal(
    mean: Any = 0.0,
    sigma: Any = 1.0,
    size: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Any = None,
) -> Tensor:
    """Numbers whose logarithms are `normal`."""
    return apply("_npi_exp", normal(mean, sigma, size, dtype, ctx), out=out)


def gamma(
    shape: Any,
    scale: Any = 1.0,
    size: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Any = None,
) -> Tensor:
    """Numbers from the gamma distribution."""
    return _draw("gamma", {"shape": shape, "scale": scale}, size, dtype=dtype, ctx=ctx, out=out)


def beta(a: Any, b: Any, size: Any = None, dtype: Any = None, ctx: Any = None) -> Tensor:
    """Numbers from the beta distribution."""
    if size is None:  # each draw must have the shape of both parameters
        a, b = a + 0 * b, b + 0 * a
    first, second = (gamma(each, 1, size, FLOAT64, ctx) for each in (a, b))
    return (first / (first + second)).astype(dtype_or(dtype))


def chisquare(df: Any, size: Any = None, dtype: Any = None, ctx: Any = None) -> Tensor:
    """Sums of the squares of `df` standard Gaussian numbers."""
    return gamma(df / 2, 2, size, dtype, ctx)


def gumbel(
    loc: Any = 0.0, scale: Any = 1.0, size: Any = None, ctx: Any = None, out: Any = None
) -> Tensor:
    """Numbers from Gumbel's distribution."""
    return _draw("gumbel", {"loc": loc, "scale": scale}, size, ctx=ctx, out=out)


def logistic(
    loc: Any = 0.0, scale: Any = 1.0, size: Any = None, ctx: Any = None, out: Any = None
) -> Tensor:
    """Numbers from the logistic distribution."""
    return _draw("logistic", {"loc": loc, "scale": scale}, size, ctx=ctx, out=out)


def exponential(scale: Any = 1.0, size: Any = None, ctx: Any = None, out: Any = None) -> Tensor:
    """Waiting times with mean `scale`."""
    return _draw("exponential", {"scale": scale}, size, ctx=ctx, out=out)


def rayleigh(scale: Any = 1.0, size: Any = None, ctx: Any = None, out: Any = None) -> Tensor:
    """Numbers from Rayleigh's distribution."""
    return _draw("rayleigh", {"scale": scale}, size, ctx=ctx, out=out)


def pareto(a: Any, size: Any = None, ctx: Any = None, out: Any = None) -> Tensor:
    """Numbers from the Pareto distribution of the second kind, which starts at 0."""
    return _draw("pareto", {"a": a}, size, ctx=ctx, out=out)


def weibull(a: Any, size: Any = None, ctx: Any = None, out: Any = None) -> Tensor:
    """Numbers from Weibull's distribution."""
    return _draw("weibull", {"a": a}, size, ctx=ctx, out=out)


def power(a: Any, size: Any = None, ctx: Any = None, out: Any = None) -> Tensor:
    """Numbers from 0 to 1, with the density `a * x ** (a - 1)`."""
    return _draw("powerd", {"a": a}, size, ctx=ctx, out=out)


def multivariate_normal(
    mean: Any, cov: Any, size: Any = None, check_valid: Any = None, tol: Any = None
) -> Tensor:
    """Gaussian vectors, `size` of them for each mean and positive definite covariance."""
    refuse("multivariate_normal", check_valid=check_valid, tol=tol)
    mean, cov = tensors(mean, cov)
    factor = apply("_npi_cholesky", cov)
    noise = _draw("normal_n", {"loc": zeros_like(mean + factor.sum(-1)), "scale": 1.0}, size)
    return mean + (factor * expand_dims(noise, -2)).sum(-1)


def randint(
    low: int,
    high: int | None = None,
    size: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Any = None,
) -> Tensor:
    """Integers, int64 by default, from `low` up to but without `high`, or from 0 up to `low`."""
    low, high = (0, low) if high is None else (low, high)
    shape, dtype = () if size is None else as_tuple(size), dtype_or(dtype, INT64)
    operator = "_npi_random_randint" if is_symbolic() else "_random_randint"  # for any shape
    return apply(operator, low=int(low), high=int(high), shape=shape, dtype=dtype, ctx=ctx, out=out)


def choice(
    a: Any, size: Any = None, replace: bool = True, p: Any = None, ctx: Any = None, out: Any = None
) -> Tensor:
    """Rows of `a`, or integers below it, with equal chances or with those in `p`."""
    options = {"size": () if size is None else as_tuple(size), "replace": replace}
    options |= {"weighted": p is not None, "ctx": ctx}
    chances = [] if p is None else [p]
    if isinstance(a, NUMBERS):
        return apply("_npi_choice", *chances, a=int(a), **options, out=out)
    return take(a, apply("_npi_choice", a, *chances, a=None, **options), 0, "clip", out)


def multinomial(n: int, pvals: Any, size: Any = None, ctx: Any = None) -> Tensor:
    """How often each outcome occurs in `n` trials, if their chances are `pvals`."""
    options = {"n": int(n), "size": as_tuple(size), "ctx": ctx}
    if isinstance(pvals, (list, tuple)):
        if is_symbolic():
            return apply("_npi_multinomial", pvals=tuple(pvals), **options)
        pvals = _nd.array(pvals, ctx, FLOAT64)
    return apply("_npi_multinomial", pvals, **options)


def shuffle(x: Any) -> None:
    """Put the rows of an array in a random order, in place."""
    if not isinstance(x, _nd.NDArray):
        raise TypeError(f"shuffle changes an mx.np.ndarray in place, not a {type(x).__name__}")
    apply("_shuffle", x, out=x)


def __dir__() -> list[str]:
    return __all__

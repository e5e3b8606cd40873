"""Whether a generator, which gives `n` samples when called with `n`, follows a distribution."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glassnet.graph.dtypes import Tensor

from ._comparison import as_numpy

__all__ = [
    "chi_square_check", "gen_buckets_probs_with_ppf", "mean_check", "var_check", "verify_generator",
]  # fmt: skip

_Generator = Callable[[int], Any]


def _draw(generator: _Generator, count: int) -> Tensor:
    return as_numpy(generator(count)).astype(float).ravel()


def mean_check(generator: _Generator, mu: float, sigma: float, nsamples: int = 1000000) -> bool:
    """Whether the mean is within three standard errors of `mu`."""
    return bool(abs(_draw(generator, nsamples).mean() - mu) < 3 * sigma / nsamples**0.5)


def var_check(generator: _Generator, sigma: float, nsamples: int = 1000000) -> bool:
    """Whether the variance is within three standard errors of `sigma` squared, for normal data."""
    error = sigma**2 * (2 / (nsamples - 1)) ** 0.5
    return bool(abs(_draw(generator, nsamples).var(ddof=1) - sigma**2) < 3 * error)


def gen_buckets_probs_with_ppf(
    ppf: Callable[[float], float], nbuckets: int
) -> tuple[list[tuple[float, float]], list[float]]:
    """Equally likely intervals under the quantile function `ppf`, and their probabilities."""
    edges = (ppf(index / nbuckets) for index in range(nbuckets + 1))
    return list(itertools.pairwise(edges)), [1 / nbuckets] * nbuckets


def chi_square_check(
    generator: _Generator, buckets: Sequence[Any], probs: Sequence[float], nsamples: int = 1000000
) -> tuple[float, Tensor, Tensor]:
    """Pearson's test, which needs SciPy: the p-value, the observed counts and the expected ones.

    A bucket is a value, or a pair `(low, high)` that leaves out `high`.
    """
    from scipy.stats import chi2  # type: ignore[import-untyped]

    samples, bounds = np.sort(_draw(generator, nsamples)), np.asarray(buckets, float)
    if bounds.ndim == 1:
        observed = samples.searchsorted(bounds, "right") - samples.searchsorted(bounds, "left")
    else:
        observed = np.diff(samples.searchsorted(bounds))[:, 0]
    expected = nsamples * np.asarray(probs, float)
    statistic = np.sum((observed - expected) ** 2 / expected)
    return float(chi2.sf(statistic, len(expected) - 1)), observed, expected


def verify_generator(
    generator: _Generator, buckets: Sequence[Any], probs: Sequence[float], nsamples: int = 1000000,
    nrepeat: int = 5, success_rate: float = 0.2, alpha: float = 0.05,
) -> list[float]:  # fmt: skip
    """Fail unless the share `success_rate` of chi-square tests give a p-value above `alpha`.

    Returns the p-values.
    """
    trials = [chi_square_check(generator, buckets, probs, nsamples) for _ in range(nrepeat)]
    p_values = [p for p, _, _ in trials]
    if sum(p > alpha for p in p_values) < success_rate * nrepeat:
        _, observed, expected = trials[-1]
        raise AssertionError(
            f"the samples do not follow the distribution: the p-values are {p_values}, "
            f"and the last counts {observed.tolist()} in place of {expected.tolist()}"
        )
    return p_values

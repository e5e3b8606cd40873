"""`mx.npx.random`: the seed, and the distributions that NumPy lacks."""

from __future__ import annotations

from typing import Any

from glassnet.numpy._calling import Tensor
from glassnet.numpy.random import _draw
from glassnet.random import seed as _seed

__all__ = ["bernoulli", "normal_n", "seed", "uniform_n"]


def seed(seed: int, ctx: Any = "all") -> None:
    """`mx.random.seed`."""
    _seed(seed, ctx)


def bernoulli(
    prob: Any = None,
    logit: Any = None,
    size: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Any = None,
) -> Tensor:
    """1 with the chance `prob`, or that whose log-odds are `logit`, and else 0."""
    if (prob is None) == (logit is None):
        raise ValueError("bernoulli takes either prob or logit")
    options = {"is_logit": prob is None, "dtype": dtype, "ctx": ctx, "out": out}
    return _draw("bernoulli", {"prob": prob, "logit": logit}, size, **options)


def uniform_n(
    low: Any = 0.0, high: Any = 1.0, batch_shape: Any = None, dtype: Any = None, ctx: Any = None
) -> Tensor:
    """`np.random.uniform`, with `batch_shape` in front of the parameters' shape."""
    return _draw("uniform_n", {"low": low, "high": high}, batch_shape, dtype=dtype, ctx=ctx)


def normal_n(
    loc: Any = 0.0, scale: Any = 1.0, batch_shape: Any = None, dtype: Any = None, ctx: Any = None
) -> Tensor:
    """`np.random.normal`, with `batch_shape` in front of the parameters' shape."""
    return _draw("normal_n", {"loc": loc, "scale": scale}, batch_shape, dtype=dtype, ctx=ctx)

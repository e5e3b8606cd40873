"""The random seed, and the samplers of `mx.nd.random`."""

from __future__ import annotations

from glassnet import context
from glassnet.base import integer_types
from glassnet.ndarray.random import (
    exponential,
    gamma,
    generalized_negative_binomial,
    multinomial,
    negative_binomial,
    normal,
    poisson,
    randint,
    randn,
    shuffle,
    uniform,
)
from glassnet.runtime import random as _state

__all__ = [
    "exponential", "gamma", "generalized_negative_binomial", "multinomial", "negative_binomial",
    "normal", "poisson", "randint", "randn", "seed", "shuffle", "uniform",
]  # fmt: skip


def seed(seed_state: int, ctx: context._Spec = "all") -> None:
    """Restart the random numbers of operators and initializers, but not NumPy's.

    All contexts draw from one sequence, so a seed gives the same numbers on a GPU as on the CPU.
    """
    if not isinstance(seed_state, integer_types):
        raise ValueError(f"a seed is an integer, not {seed_state!r}")
    if ctx != "all":
        context._require_available(context._parse(ctx))
    _state.seed(int(seed_state))

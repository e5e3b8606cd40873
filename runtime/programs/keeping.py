"""Plans in the cache, so that a second start does no compiler work."""

from __future__ import annotations

import contextlib
import functools
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from glassnet.codegen.plan import Named, Plan, Signature
from glassnet.runtime import cache
from glassnet.runtime.plans.image import Image, Processor

if TYPE_CHECKING:
    from glassnet.codegen.driver import Compiled
    from glassnet.graph.network.nodes import Network

MOST_VARIANTS = 16
"""Of plans that differ only in their guards."""


class Deferred(NamedTuple):
    """Stands for a network, which is only made if the cache lacks a plan for it."""

    digest: str
    make: Callable[[], Network]


def made(network: Network | Deferred) -> Network:
    return network.make() if isinstance(network, Deferred) else network


class _Functions(Mapping[str, Any]):
    """Each is unpickled when it is called, as that imports a part of the compiler."""

    def __init__(self, pickles: Mapping[str, bytes]) -> None:
        self._pickles, self._load = pickles, functools.cache(pickle.loads)

    def __getitem__(self, name: str) -> Any:
        return self._load(self._pickles[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._pickles)

    def __len__(self) -> int:
        return len(self._pickles)


class KeptPlan(NamedTuple):
    plan: Plan
    kernels: bytes
    """Their descriptions, for those that have not been compiled yet, or have left the cache."""
    host_calls: Mapping[str, bytes]

    def image(self, processor: Processor) -> Image:
        described = functools.cache(functools.partial(pickle.loads, self.kernels))

        def kernel(number: int) -> Named:
            return Named(*self.plan.kernels[number], lambda: described()[number])

        kernels = list(map(kernel, range(len(self.plan.kernels))))
        return Image(self.plan, processor, kernels, _Functions(self.host_calls))


def recall(key: str, serves: Callable[[Signature], object]) -> tuple[Sequence[KeptPlan], Any] | int:
    """The plans that serve a call, and their facts, or else the number to `keep` new ones under."""
    for variant in range(MOST_VARIANTS):
        if (found := cache.recall(cache.key_of(key, str(variant)))) is None:
            return variant
        signature, content = found
        if serves(signature):
            kept: tuple[Sequence[KeptPlan], Any] = pickle.loads(content)
            return kept
    return MOST_VARIANTS - 1


def keep(key: str, variant: int, passes: Sequence[Compiled], facts: object) -> None:
    """Plans are not kept if a host call is a closure, which only this process has."""
    with contextlib.suppress(pickle.PicklingError, AttributeError):
        plans = [
            KeptPlan(
                each.plan,
                pickle.dumps(each.kernels),
                {name: pickle.dumps(function) for name, function in each.host_calls.items()},
            )
            for each in passes
        ]
        content = passes[0].plan.signature, pickle.dumps((plans, facts))
        cache.keep(cache.key_of(key, str(variant)), content)

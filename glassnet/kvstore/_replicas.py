"""Keeps the copies of one model, one on each rank, equal while they train."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from glassnet import autograd
from glassnet._distributed import mpi
from glassnet.ndarray.ndarray import NDArray
from glassnet.ndarray.sparse._arrays import version_of
from glassnet.optimizer import SGLD, Updater

from . import _collectives

Parameters: TypeAlias = Mapping[str, Sequence[NDArray]]
"""Each parameter's array on each of this rank's contexts."""

_SETTINGS = ("lr", "wd", "momentum", "rescale_grad", "clip_gradient", "num_update")


class Replicas:
    """There is no server: every rank gets the summed gradients and takes the same step.

    Whatever else writes to a parameter, on any rank, is overruled by rank 0's value.
    """

    def __init__(self) -> None:
        self.job = mpi.join()
        self._aligned: dict[str, object] = {}
        """Each parameter's version when all ranks last had the same value."""
        self._summed: dict[str, object] = {}
        """Each gradient's version when it was last summed."""
        self._accumulators: list[NDArray] = []

    def align(self, parameters: Parameters) -> None:
        """Broadcast the parameters that any rank has written since they were last equal."""
        firsts = {name: arrays[0] for name, arrays in parameters.items()}
        written = {n for n, array in firsts.items() if self._aligned.get(n) != version_of(array)}
        if not (names := self._on_any_rank("a comparison of models", firsts, written)):
            return
        with autograd.pause():
            _collectives.broadcast({name: firsts[name] for name in names})
            for name in names:
                for other in parameters[name][1:]:
                    firsts[name].copyto(other)
        self._aligned.update((name, version_of(firsts[name])) for name in names)

    def sum(
        self, gradients: Mapping[str, NDArray], computed: Collection[str], added: Collection[str]
    ) -> list[str]:
        """Sum in place the gradients that any rank has computed, and return their names.

        Args:
            computed: those that this rank has computed for this step.
            added: those that backward adds to, which hold earlier steps' too.
        """
        names = self._on_any_rank("a training step", gradients, computed)
        with autograd.pause():
            for name in names:
                is_stale = name not in computed and name not in added
                is_total = self._summed.get(name) == version_of(gradients[name])
                if is_stale or (is_total and self.job.rank):
                    gradients[name][...] = 0
            _collectives.sum_over_ranks({name: gradients[name] for name in names})
        self._summed.update((name, version_of(gradients[name])) for name in names)
        self._accumulators = [gradients[name] for name in names if name in added]
        return names

    @contextlib.contextmanager
    def stepping(self, updater: Any, parameters: Parameters) -> Iterator[None]:
        """The block in which `updater` changes the parameters, which are equal after it."""
        self.align(parameters)
        self.job.agree("the optimizer's step", _settings(updater))
        yield
        if _is_repeatable(updater):
            self._aligned.update((name, version_of(each[0])) for name, each in parameters.items())
        else:
            self._aligned.clear()
            self.align(parameters)
        with autograd.pause():
            # Rank 0 keeps the total, so that the next sum counts it once.
            for gradient in self._accumulators if self.job.rank else ():
                gradient[...] = 0

    def _on_any_rank(
        self, action: str, arrays: Mapping[str, NDArray], chosen: Collection[str]
    ) -> list[str]:
        votes = np.array([name in chosen for name in arrays], np.int32)
        with self.job.together(action, _collectives.describe(arrays)):
            self.job.sum(votes)
        return list(itertools.compress(arrays, votes))


def _settings(updater: Any) -> list[str]:
    if not isinstance(updater, Updater):
        return []
    optimizer = updater.optimizer
    values = {name: getattr(optimizer, name, None) for name in _SETTINGS}
    return [
        f"the optimizer {type(optimizer).__name__}",
        *(f"{name} = {value}" for name, value in values.items()),
        f"states of {len(updater.states)} parameters",
    ]


def _is_repeatable(updater: Any) -> bool:
    """Whether equal inputs give equal steps. SGLD draws random numbers, and users' code may."""
    kind = type(updater.optimizer) if isinstance(updater, Updater) else None
    return kind is not None and kind is not SGLD and kind.__module__.startswith("glassnet.")

"""The store that the ranks of an MPI job share."""

from __future__ import annotations

from typing import Any

from glassnet._distributed import mpi
from glassnet.ndarray.ndarray import NDArray
from glassnet.optimizer._base import Index

from . import _collectives
from ._local import KVStore, by_key
from ._replicas import Replicas


class DistributedKVStore(KVStore):
    """Every rank holds all of the table, so `pull` asks no one.

    `init` and `push` wait for the other ranks, which must give the same keys in the same order.
    """

    def __init__(self, handle: str = "dist_sync") -> None:
        super().__init__(handle)
        self._job, self._replicas = mpi.join(), Replicas()

    @property
    def rank(self) -> int:
        return self._job.rank

    @property
    def num_workers(self) -> int:
        return self._job.size

    def init(self, key: Any, value: Any) -> None:
        """Store rank 0's first value of each new key."""
        super().init(key, value)
        self._replicas.align({_named(each): [self._stored[each]] for each in by_key(key, value)})

    def _receive(self, sums: dict[Index, NDArray]) -> None:
        totals = {key: array.copy() for key, array in sums.items()}
        _collectives.sum_over_ranks({_named(key): total for key, total in totals.items()})
        if self._updater is None:
            super()._receive(totals)
            return
        with self._replicas.stepping(self._updater, {_named(k): [self._stored[k]] for k in sums}):
            super()._receive(totals)

    def _barrier(self) -> None:
        """Wait until every rank has called this."""
        self._job.agree("a barrier")

    def _new_replicas(self) -> Replicas:
        return Replicas()


def _named(key: Index) -> str:
    return f"the key {key!r}"

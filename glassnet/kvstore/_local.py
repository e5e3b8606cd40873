"""The store of one process."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from glassnet._formats import files
from glassnet._support.errors import ArgumentError, MXNetError, not_supported_yet
from glassnet.ndarray.ndarray import NDArray
from glassnet.ndarray.sparse._arrays import retained
from glassnet.optimizer._base import Index, Optimizer
from glassnet.optimizer._updater import Updater

from ._base import KVStoreBase
from ._replicas import Replicas


class KVStore(KVStoreBase):
    """A store within one process. Make one with `create`.

    A key is a number or a name, and goes with an array or with a list of one from each device.
    Every method also takes a list of keys. Calls finish in order, so `priority` has no effect.
    """

    def __init__(self, handle: str = "local") -> None:
        self._type = handle
        self._stored: dict[Index, NDArray] = {}
        self._updater: Callable[[Any, Any, Any], object] | None = None

    @property
    def type(self) -> str:
        return self._type

    @property
    def rank(self) -> int:
        return 0

    @property
    def num_workers(self) -> int:
        return 1

    def is_capable(self, capability: str) -> bool:
        require_capability(capability)
        return True

    def init(self, key: Any, value: Any) -> None:
        """Store a copy of the first value of each new key."""
        values = by_key(key, value)
        for each in values:
            if each in self._stored:
                raise MXNetError(f"the key {each!r} is in the kvstore already")
        self._stored.update((each, arrays[0].copy()) for each, arrays in values.items())

    def push(self, key: Any, value: Any, priority: int = 0) -> None:
        """Sum each key's values, and store the sum or give it to the updater."""
        self._receive({k: self._sum(k, parts) for k, parts in self._matched(key, value).items()})

    def _sum(self, key: Index, parts: Sequence[NDArray]) -> NDArray:
        """On the device of the stored array."""
        context = self._stored[key].context
        return functools.reduce(operator.add, (each.as_in_context(context) for each in parts))

    def _receive(self, sums: dict[Index, NDArray]) -> None:
        if isinstance(self._updater, Updater):
            self._updater(list(sums), list(sums.values()), [self._stored[key] for key in sums])
            return
        for key, total in sums.items():
            if self._updater is None:
                total.copyto(self._stored[key])
            else:
                self._updater(key, total, self._stored[key])

    def pull(
        self, key: Any, out: Any = None, priority: int = 0, ignore_sparse: bool = True
    ) -> None:
        """Copy each key's array into `out`. With `ignore_sparse`, sparse targets are skipped."""
        for each, targets in self._matched(key, out).items():
            for target in targets:
                if target.stype == "default" or not ignore_sparse:
                    self._stored[each].copyto(target)

    def row_sparse_pull(
        self, key: Any, out: Any = None, priority: int = 0, row_ids: Any = None
    ) -> None:
        """Copy the rows `row_ids`, one array for all targets or one for each, into `out`."""
        targets = [(k, array) for k, arrays in self._matched(key, out).items() for array in arrays]
        wanted = row_ids if isinstance(row_ids, (list, tuple)) else [row_ids] * len(targets)
        wanted = [
            x for each in wanted for x in (each if isinstance(each, (list, tuple)) else [each])
        ]
        if row_ids is None or len(wanted) != len(targets):
            raise ArgumentError(f"row_ids must be an array, or a list of {len(targets)}")
        for (each, target), rows in zip(targets, wanted):
            if target.stype != "row_sparse":
                raise ArgumentError(f"row_sparse_pull needs row_sparse arrays, not {target.stype}")
            retained(self._stored[each], rows).copyto(target)

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        self.push(key, value)
        self.pull(key, value if out is None else out)

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        self.init(key, value)
        self.pull(key, out)

    def set_optimizer(self, optimizer: Optimizer) -> None:
        self._set_updater(Updater(optimizer))

    def _set_updater(self, updater: Callable[[Any, Any, Any], object]) -> None:
        """Have `push` call `updater(key, sum, stored)`, which changes `stored`."""
        self._updater = updater

    def save_optimizer_states(self, fname: files.FileName, dump_optimizer: bool = False) -> None:
        self._require_optimizer()._save(fname, dump_optimizer)

    def load_optimizer_states(self, fname: files.FileName) -> None:
        self._require_optimizer()._load(fname)

    def _barrier(self) -> None:
        """Wait for the other workers, of which there are none."""

    def _new_replicas(self) -> Replicas | None:
        """What keeps a model equal to the other workers' copies, if the store has such workers."""
        return None

    set_gradient_compression = not_supported_yet(
        "set_gradient_compression", "gradients are summed exactly"
    )

    def _require_optimizer(self) -> Updater:
        if not isinstance(self._updater, Updater):
            raise MXNetError("this kvstore has no optimizer states; call set_optimizer first")
        return self._updater

    def _matched(self, key: Any, value: Any) -> dict[Index, list[NDArray]]:
        """`by_key`, for arrays that must be like the stored ones."""
        values = by_key(key, value)
        for each, arrays in values.items():
            if each not in self._stored:
                raise MXNetError(f"the key {each!r} is not in the kvstore; call init first")
            shape = self._stored[each].shape
            for array in arrays:
                if array.shape != shape:
                    raise MXNetError(f"the key {each!r} has shape {shape}, not {array.shape}")
        return values


def require_capability(name: str) -> None:
    if name.lower() != KVStoreBase.OPTIMIZER:
        raise ArgumentError(f"the only capability is {KVStoreBase.OPTIMIZER!r}, not {name!r}")


def by_key(key: Any, value: Any) -> dict[Index, list[NDArray]]:
    keys, values = (key, value) if isinstance(key, (list, tuple)) else ([key], [value])
    if not isinstance(values, (list, tuple)) or len(keys) != len(values):
        raise ArgumentError(f"{len(keys)} keys need a list of as many values")
    grouped: dict[Index, list[NDArray]] = {}
    for each, given in zip(keys, values):
        arrays = given if isinstance(given, (list, tuple)) else [given]
        if not arrays or not all(isinstance(array, NDArray) for array in arrays):
            raise TypeError(f"the key {each!r} needs an NDArray or a list of them")
        name = each if isinstance(each, str) else operator.index(each)
        grouped.setdefault(name, []).extend(arrays)
    return grouped

"""`mx.kv`: a table of arrays, which sums what several devices push and hands the result back."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from glassnet import _files
from glassnet._errors import ArgumentError, not_supported_yet
from glassnet.graph.errors import MXNetError
from glassnet.ndarray.ndarray import NDArray
from glassnet.optimizer._base import Index, Optimizer
from glassnet.optimizer._updater import Updater
from glassnet.registry import _Registry

__all__ = ["KVStore", "KVStoreBase", "create"]

_Class = TypeVar("_Class", bound="type[KVStoreBase]")

_ONE_MACHINE = (
    "local", "device", "local_update_cpu", "local_allreduce_cpu", "local_allreduce_device"
)  # fmt: skip


class KVStoreBase:
    """What a store must offer. `register` lets `create` find a subclass by its name."""

    OPTIMIZER = "optimizer"
    kv_registry: ClassVar[dict[str, Any]]

    @staticmethod
    def register(klass: _Class) -> _Class:
        return _registry.register(klass)

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        """Give every array in `out` the first worker's `value`."""
        raise NotImplementedError

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        """`push` the values, then `pull` into `out`, or else into the values."""
        raise NotImplementedError

    def set_optimizer(self, optimizer: Optimizer) -> None:
        """Take what is pushed for a gradient, with which `optimizer` updates the stored array."""
        raise NotImplementedError

    def is_capable(self, capability: str) -> bool:
        """Whether it has a capability. The only one is `OPTIMIZER`."""
        raise NotImplementedError

    def save_optimizer_states(self, fname: _files.FileName, dump_optimizer: bool = False) -> None:
        """Save the optimizer's states, and with `dump_optimizer` its settings."""
        raise NotImplementedError

    def load_optimizer_states(self, fname: _files.FileName) -> None:
        """Load what `save_optimizer_states` saved, here or in MXNet."""
        raise NotImplementedError

    @property
    def type(self) -> str:
        """The name that it was created by."""
        raise NotImplementedError

    @property
    def rank(self) -> int:
        """This process's number among the workers."""
        raise NotImplementedError

    @property
    def num_workers(self) -> int:
        raise NotImplementedError


_registry = _Registry(KVStoreBase, "kvstore")
KVStoreBase.kv_registry = _registry.classes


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
        if capability.lower() != self.OPTIMIZER:
            raise ArgumentError(f"the only capability is {self.OPTIMIZER!r}, not {capability!r}")
        return True

    def init(self, key: Any, value: Any) -> None:
        """Store a copy of the first value of each new key."""
        values = _by_key(key, value)
        for each in values:
            if each in self._stored:
                raise MXNetError(f"the key {each!r} is in the kvstore already")
        self._stored.update((each, arrays[0].copy()) for each, arrays in values.items())

    def push(self, key: Any, value: Any, priority: int = 0) -> None:
        """Sum each key's values, and store the sum or give it to the updater."""
        values = self._matched(key, value)
        keys, stored = list(values), [self._stored[each] for each in values]
        sums = [functools.reduce(operator.add, arrays) for arrays in values.values()]
        if isinstance(self._updater, Updater):
            self._updater(keys, sums, stored)
        elif self._updater is not None:
            for each in zip(keys, sums, stored):
                self._updater(*each)
        else:
            for total, array in zip(sums, stored):
                total.copyto(array)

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
        if row_ids is None or len(wanted) != len(targets):
            raise ArgumentError(f"row_ids must be an array, or a list of {len(targets)}")
        for (each, target), rows in zip(targets, wanted):
            if target.stype != "row_sparse":
                raise ArgumentError(f"row_sparse_pull needs row_sparse arrays, not {target.stype}")
            self._stored[each].tostype("row_sparse").retain(rows).copyto(target)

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

    def save_optimizer_states(self, fname: _files.FileName, dump_optimizer: bool = False) -> None:
        self._require_optimizer()._save(fname, dump_optimizer)

    def load_optimizer_states(self, fname: _files.FileName) -> None:
        self._require_optimizer()._load(fname)

    def _barrier(self) -> None:
        """Wait for the other workers, of which there are none."""

    set_gradient_compression = not_supported_yet(
        "set_gradient_compression", "gradients are summed exactly"
    )

    def _require_optimizer(self) -> Updater:
        if not isinstance(self._updater, Updater):
            raise MXNetError("this kvstore has no optimizer states; call set_optimizer first")
        return self._updater

    def _matched(self, key: Any, value: Any) -> dict[Index, list[NDArray]]:
        """`_by_key`, for arrays that must be like the stored ones."""
        values = _by_key(key, value)
        for each, arrays in values.items():
            if each not in self._stored:
                raise MXNetError(f"the key {each!r} is not in the kvstore; call init first")
            shape = self._stored[each].shape
            for array in arrays:
                if array.shape != shape:
                    raise MXNetError(f"the key {each!r} has shape {shape}, not {array.shape}")
        return values


def create(name: str = "local") -> Any:
    """A store: `local` or `device`, which work alike, or one of a registered class."""
    if not isinstance(name, str):
        raise TypeError(f"a kvstore is created by its name, not by {name!r}")
    kind = name.lower()
    if kind in _registry.classes:
        return _registry.classes[kind]()
    if kind in _ONE_MACHINE:
        return KVStore(kind)
    if kind.startswith("dist") or kind in ("nccl", "horovod", "byteps"):
        raise MXNetError(f"the kvstore {name!r} is not supported yet; use 'local' or 'device'")
    raise ArgumentError(f"there is no kvstore {name!r}; use 'local' or 'device'")


def _by_key(key: Any, value: Any) -> dict[Index, list[NDArray]]:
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

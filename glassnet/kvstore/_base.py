"""The interface of a store, and the registry of users' own."""

from __future__ import annotations

from typing import Any, ClassVar, TypeVar

from glassnet._formats import files
from glassnet.optimizer._base import Optimizer
from glassnet.registry import _Registry

_Class = TypeVar("_Class", bound="type[KVStoreBase]")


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

    def save_optimizer_states(self, fname: files.FileName, dump_optimizer: bool = False) -> None:
        """Save the optimizer's states, and with `dump_optimizer` its settings."""
        raise NotImplementedError

    def load_optimizer_states(self, fname: files.FileName) -> None:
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

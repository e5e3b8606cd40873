"""`mx.kv`: a table of arrays, which sums what devices and ranks push and hands the result back."""

from __future__ import annotations

from typing import Any

from glassnet._support.errors import ArgumentError, MXNetError

from ._base import KVStoreBase
from ._distributed import DistributedKVStore as _Distributed
from ._example import TestStore
from ._local import KVStore

__all__ = ["KVStore", "KVStoreBase", "TestStore", "create"]

_ONE_PROCESS = (
    "local", "device", "local_update_cpu", "local_allreduce_cpu", "local_allreduce_device"
)  # fmt: skip
_SYNCHRONOUS = ("dist_sync", "dist_device_sync", "dist_sync_device")
_CHOICES = "use 'local' or 'device', or 'dist_sync' under mpirun"


def create(name: str = "local") -> Any:
    """A store of a registered class, or a built-in one.

    `local` and `device` serve one process. `dist_sync` and `dist_device_sync` serve the ranks that
    `mpirun` has started, and wait until all of those have created theirs.
    """
    if not isinstance(name, str):
        raise TypeError(f"a kvstore is created by its name, not by {name!r}")
    kind = name.lower()
    if kind in KVStoreBase.kv_registry:
        return KVStoreBase.kv_registry[kind]()
    if kind in _ONE_PROCESS:
        return KVStore(kind)
    if kind in _SYNCHRONOUS:
        return _Distributed(kind)
    if kind.startswith("dist") and "async" in kind:
        problem = "there is no parameter server, and all ranks step together"
        raise MXNetError(f"the kvstore {name!r} is not supported: {problem}; use 'dist_sync'")
    if kind in ("nccl", "horovod", "byteps"):
        raise MXNetError(f"the kvstore {name!r} is not supported yet; {_CHOICES}")
    raise ArgumentError(f"there is no kvstore {name!r}; {_CHOICES}")

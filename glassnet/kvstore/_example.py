"""The smallest store, against which a program can try its use of a registered one."""

from __future__ import annotations

import functools
import operator
from typing import Any

from ._base import KVStoreBase
from ._local import by_key, require_capability


@KVStoreBase.register
class TestStore(KVStoreBase):
    """A store of one process that keeps nothing: it copies and sums what it is given."""

    __test__ = False  # pytest would collect it for its name

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        firsts = {each: arrays[0] for each, arrays in by_key(key, value).items()}
        for each, targets in by_key(key, out).items():
            for target in targets:
                firsts[each].copyto(target)

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        sums = {
            each: functools.reduce(operator.add, (x.as_in_context(parts[0].context) for x in parts))
            for each, parts in by_key(key, value).items()
        }
        for each, targets in by_key(key, value if out is None else out).items():
            for target in targets:
                sums[each].copyto(target)

    @staticmethod
    def is_capable(capability: str) -> bool:
        require_capability(capability)
        return False

    @property
    def type(self) -> str:
        return "teststore"

    @property
    def rank(self) -> int:
        return 0

    @property
    def num_workers(self) -> int:
        return 1

"""Private names of MXNet's Module that programs read. They only show what a module has anyway."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import glassnet as mx

if TYPE_CHECKING:
    from glassnet.module._binder import Binder
    from glassnet.module._executor_group import ExecutorGroup
    from glassnet.module._optimization import Optimization


class ModuleNames:
    """For training loops that step or save for themselves, and for MXNet's own tests."""

    _bound: tuple[Binder, ExecutorGroup] | None
    _optimization: Optimization | None

    @property
    def _optimizer(self) -> Any:
        return self._optimization and self._optimization.optimizer

    @property
    def _updater(self) -> Any:
        return self._optimization and self._optimization.updater

    @property
    def _kvstore(self) -> Any:
        """The store that was given. Else, for several contexts, one that holds their weights."""
        if self._optimization is None or self._bound is None:
            return None
        group, given = self._bound[1], self._optimization._store
        if given is not None or len(group.execs) == 1:
            return given
        store = mx.kv.create()
        store._stored.update(enumerate(arrays[0] for arrays in group.param_arrays))
        store._set_updater(self._updater)
        return store

    @property
    def _grad_req(self) -> str | dict[str, str] | None:
        """What becomes of the gradients: one word if it is the same for all."""
        if self._bound is None:
            return None
        requests = dict(self._bound[0].requests)
        return requests if len({*requests.values()}) > 1 else next(iter(requests.values()), "null")

    @property
    def _total_exec_bytes(self) -> int:
        """The memory that the executors' passes need, as their `debug_str` tells it."""
        texts = (each.debug_str() for each in (self._bound[1].execs if self._bound else ()))
        return sum(int(text.splitlines()[-2].split()[1]) for text in texts) * 2**20

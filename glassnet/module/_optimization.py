"""Applies an optimizer to the parameters of one module, or of several that share them."""

from __future__ import annotations

import itertools
import math
import warnings
import weakref
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import glassnet as mx  # imports `mx.optimizer` on first use, which inference never comes to
from glassnet._formats.files import FileName, file_name
from glassnet._support.errors import ArgumentError, MXNetError, listing
from glassnet.module._executor_group import ExecutorGroup
from glassnet.ndarray import NDArray

if TYPE_CHECKING:
    from glassnet.kvstore._replicas import Parameters, Replicas
    from glassnet.optimizer import Optimizer


class _PendingUpdate(NamedTuple):
    """The arrays of a group's trained parameters, which no change of shape replaces."""

    names: list[str]
    keys: list[int | str]
    weights: list[NDArray]
    """The first context's, which are the ones that the optimizer updates."""
    totals: list[NDArray]
    gradients: list[list[NDArray]]
    """Each context's gradients, or nothing if `totals` are the only ones."""
    copies: list[list[NDArray]]
    """The other contexts' weights."""

    def only(self, names: Collection[str]) -> _PendingUpdate:
        fields: Sequence[list[Any]] = self
        is_kept = [name in names for name in self.names]
        return _PendingUpdate(*(list(itertools.compress(each, is_kept)) for each in fields))


class Optimization:
    """One optimizer and one set of states, however many contexts there are.

    The optimizer knows a parameter by its position, or by its name if a KVStore object is given.
    """

    def __init__(
        self,
        group: ExecutorGroup,
        kvstore: Any,
        optimizer: Any,
        options: dict[str, Any],
        compression: Any,
    ) -> None:
        names = group.param_names
        store = _store(kvstore)
        is_built_in = isinstance(store, mx.kv.KVStore)
        self._is_foreign = store is not None and not is_built_in
        # A built-in store that the caller cannot see would only add up, which `update` does itself.
        self._store: Any = None if is_built_in and isinstance(kvstore, str) else store
        self._replicas: Replicas | None = store._new_replicas() if is_built_in else None
        if compression and store and (self._store or self._replicas or len(group.execs) > 1):
            store.set_gradient_compression(compression)
        examples = self._meet_workers(group)
        self.updater = mx.optimizer.get_updater(_optimizer(optimizer, options, group, examples))
        self._keys: dict[str, int | str] = {
            name: name if self._store else index for index, name in enumerate(names)
        }
        self._trained = {
            index: group.arrays(name)[0].shape
            for index, name in enumerate(names)
            if group.gradients(name)[0] is not None
        }
        self._steps: weakref.WeakKeyDictionary[ExecutorGroup, _PendingUpdate] = (
            weakref.WeakKeyDictionary()
        )
        if self._is_foreign:
            for name, arrays in zip(names, group.param_arrays):
                store.broadcast(name, arrays[0], arrays)
        elif self._store is not None:
            self._store._set_updater(self.updater)
        self.lend_weights(group)

    def lend_weights(self, group: ExecutorGroup) -> None:
        """A store holds the very weights, so that pulling and `set_params` cannot disagree."""
        if self._store is not None and not self._is_foreign:
            self._store._stored.update((name, group.arrays(name)[0]) for name in group.param_names)

    def __getstate__(self) -> dict[str, Any]:
        if self._replicas is not None:
            raise MXNetError("a module that trains on several ranks is saved with save_checkpoint")
        return {name: value for name, value in vars(self).items() if name != "_steps"}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state, _steps=weakref.WeakKeyDictionary())

    @property
    def optimizer(self) -> Optimizer:
        return self.updater.optimizer

    def update(self, group: ExecutorGroup, whole: ExecutorGroup) -> None:
        """Step `group`'s parameters, and those of `whole` that other ranks' buckets have used."""
        if self._replicas is None:
            self._apply(self._added_up(group))
            return
        step, gradients = self._added_up(whole), whole._executors[0]._gradients
        added = {name for name in step.names if gradients[name].request == "add"}
        due = self._replicas.sum(dict(zip(step.names, step.totals)), {*group.param_names}, added)
        with self._replicas.stepping(self.updater, _parameters(whole)):
            self._apply(step.only({*due}))

    def end_epoch(self, epoch: int) -> None:
        if self._replicas is not None:
            self._replicas.job.agree(f"the end of epoch {epoch}")

    def _meet_workers(self, group: ExecutorGroup) -> int:
        """Take rank 0's parameters if there are ranks, and count the examples of a whole step."""
        own = group.batch_size or 1
        if self._replicas is None:
            return own * int(self._store.num_workers if self._store else 1)
        self._replicas.align(_parameters(group))
        return sum(self._replicas.job.gather("the optimizer's creation", own))

    def _added_up(self, group: ExecutorGroup) -> _PendingUpdate:
        """The step of `group`, with the contexts' gradients in its totals."""
        step = self._steps.get(group) or self._steps.setdefault(group, self._step(group))
        for key, parts, total in zip(step.keys, step.gradients, step.totals):
            if self._is_foreign:
                self._store.pushpull(key, parts, out=total)
            else:
                mx.nd.add_n(*(part.as_in_context(total.context) for part in parts), out=total)
        return step

    def _apply(self, step: _PendingUpdate) -> None:
        self.updater(step.keys, step.totals, step.weights)
        for weight, copies in zip(step.weights, step.copies):
            for copy in copies:
                weight.copyto(copy)

    def save(self, path: FileName) -> None:
        self.updater._save(path, False)

    def load(self, path: FileName) -> None:
        """Read states that are kept by position or by name, whichever way this one keeps them."""
        from glassnet.optimizer import _replicas

        updater = self.updater
        optimizer, before = updater.optimizer, updater.get_states()
        updater._load(path)
        if updater.optimizer is optimizer:  # a saved optimizer would count steps under the old keys
            updater._adopt(_replicas.merged(updater.states, self._trained), optimizer)
        own: dict[Any, int | str] = dict(enumerate(self._keys.values()))
        own.update(self._keys)
        if unknown := [repr(key) for key in updater.states if key not in own]:
            updater.optimizer = optimizer
            updater.set_states(before)
            problem = f"it has states of the parameters {listing(unknown)}, which the module lacks"
            raise MXNetError(f"cannot load {file_name(path)}: {problem}")
        updater._rekey(own)
        self._steps.clear()

    def _step(self, group: ExecutorGroup) -> _PendingUpdate:
        if unknown := [name for name in group.param_names if name not in self._keys]:
            raise MXNetError(f"the optimizer is of a module that lacks {listing(unknown)}")
        self.updater._move_to(group.execs[0]._ctx)
        names = [name for name in group.param_names if group.gradients(name)[0] is not None]
        keys = [self._keys[name] for name in names]
        arrays, gradients = list(map(group.arrays, names)), list(map(group.gradients, names))
        weights = [each[0] for each in arrays]
        if len(group.execs) == 1 and not self._is_foreign:
            return _PendingUpdate(names, keys, weights, [each[0] for each in gradients], [], [])
        totals = [first.copy() for first, *_ in gradients]
        return _PendingUpdate(names, keys, weights, totals, gradients, [x[1:] for x in arrays])


def _store(given: Any) -> Any:
    if isinstance(given, str):
        return mx.kv.create(given)
    if not (given is None or isinstance(given, mx.kv.KVStoreBase)):
        raise ArgumentError(f"kvstore must be a KVStore, a name or None, not {given!r}")
    return given


def _parameters(group: ExecutorGroup) -> Parameters:
    return {name: group.arrays(name) for name in (*group.param_names, *group.aux_names)}


def _optimizer(
    given: Any, options: Mapping[str, Any], group: ExecutorGroup, examples: int
) -> Optimizer:
    names = dict(enumerate(group.param_names))
    if isinstance(given, str):
        known = {"sym": group.execs[0]._symbol, "param_idx2name": names}
        return mx.optimizer.create(given, **{"rescale_grad": 1 / examples, **known, **options})
    if not isinstance(given, mx.optimizer.Optimizer):
        raise ArgumentError(f"optimizer must be an Optimizer or a name, not {given!r}")
    if not math.isclose(given.rescale_grad, 1 / examples):
        warnings.warn(
            f"the optimizer's rescale_grad is {given.rescale_grad}, and not one over the batch "
            f"size, which is {1 / examples:g}",
            stacklevel=4,
        )
    given.idx2name = given.idx2name or names
    return given

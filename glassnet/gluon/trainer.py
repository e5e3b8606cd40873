"""Applies an optimizer to a block's parameters."""

from __future__ import annotations

import contextlib
import copy
import functools
import operator
from collections.abc import Mapping
from typing import Any

from glassnet import autograd
from glassnet import kvstore as kvstores
from glassnet import optimizer as optimizers
from glassnet._formats import files
from glassnet._support.errors import BlockError, MXNetError, listing
from glassnet.kvstore._distributed import DistributedKVStore
from glassnet.optimizer._base import Optimizer
from glassnet.optimizer._updater import Updater

from ._for_libraries import TrainerNames
from ._ranks import Ranks
from .parameter import Parameter, ParameterDict

__all__ = ["Trainer"]


class Trainer(TrainerNames):
    """Updates all parameters that have gradients, in one plan.

    Args:
        params: a ParameterDict, or a dict or a list of parameters.
        optimizer: an optimizer, or the name of one to make from `optimizer_params`.
        kvstore: with one, the gradients of several contexts are summed. With None they are not.
            With `dist_sync` so are those of all ranks, which start from rank 0's parameters.
            A store of a registered class is asked to `broadcast` and `pushpull`.
        update_on_kvstore: if false, each context takes its own step. Otherwise the first does, and
            the others copy the result.
    """

    _amp_loss_scaler: Any = None
    """Set by `mx.contrib.amp`. It has a step skipped if a gradient has overflowed."""

    def __init__(
        self,
        params: Any,
        optimizer: Optimizer | str,
        optimizer_params: Mapping[str, Any] | None = None,
        kvstore: Any = "device",
        compression_params: Any = None,
        update_on_kvstore: bool | None = None,
    ) -> None:
        self._params = _listed(params)
        if compression_params:
            raise MXNetError("gradient compression is not supported: gradients are summed exactly")
        store = kvstores.create(kvstore) if isinstance(kvstore, str) else kvstore
        if not (store is None or isinstance(store, kvstores.KVStoreBase)):
            raise BlockError(f"kvstore must be a KVStore, a name or None, not {store!r}")
        self._store: Any = store
        self._update_on_kvstore = update_on_kvstore
        if self._is_foreign:
            self._update_on_kvstore = bool(update_on_kvstore)
        is_distributed = type(store) is DistributedKVStore
        is_shared = store is not None and self._update_on_kvstore is not False
        self._is_copied = is_distributed or is_shared
        """Whether only the first context takes a step."""
        numbered = dict(enumerate(self._params))
        if isinstance(optimizer, Optimizer):
            if optimizer_params:
                raise BlockError("optimizer_params go with an optimizer's name, not with an object")
            optimizer.param_dict = numbered
        else:
            optimizer = optimizers.create(
                optimizer, param_dict=numbered, **(optimizer_params or {})
            )
        self._optimizer, self._scale = optimizer, optimizer.rescale_grad
        self._contexts = self._check_contexts()
        self._updaters, self._unseen = [Updater(optimizer)], self._params
        self._ranks = Ranks(self._params) if is_distributed else None

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        """Saved pickles have the store under MXNet's name for it."""
        vars(self).update({"_store" if key == "_kvstore" else key: x for key, x in state.items()})

    @property
    def _is_foreign(self) -> bool:
        """Whether the store is of a user's class, whose own methods must sum the gradients."""
        return type(self._store) not in (type(None), kvstores.KVStore, DistributedKVStore)

    def _check_contexts(self) -> list[Any]:
        contexts = self._params[0].list_ctx() if self._params else []
        for each in self._params:
            if each.list_ctx() != contexts:
                raise BlockError(
                    f"all parameters must be on the same contexts, but {each.name!r} is on "
                    f"{each.list_ctx()} and {self._params[0].name!r} on {contexts}"
                )
        return contexts

    @property
    def optimizer(self) -> Optimizer:
        return self._optimizer

    @property
    def learning_rate(self) -> float:
        return self._optimizer.learning_rate

    def set_learning_rate(self, lr: float) -> None:
        """Change the learning rate of an optimizer that has no scheduler."""
        self._optimizer.set_learning_rate(lr)

    def step(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """Sum the gradients over the contexts and ranks, divide them by `batch_size`, and update.

        A gradient that backward has not filled since the last step is an error, or with
        `ignore_stale_grad` a reason to leave its parameter alone.
        """
        due = self._due(ignore_stale_grad)
        self._allreduce_grads()
        self._apply(due if self._ranks is None else self._due(True), batch_size)

    def allreduce_grads(self) -> None:
        """The first half of `step`: give each context the sum of all contexts' gradients."""
        self._require_halves("allreduce_grads")
        self._allreduce_grads()

    def update(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """The second half of `step`, for gradients that were changed after `allreduce_grads`."""
        self._require_halves("update")
        self._apply(self._due(ignore_stale_grad), batch_size)

    def _require_halves(self, name: str) -> None:
        if self._store is not None and self._update_on_kvstore:
            raise BlockError(f"{name} needs a Trainer with update_on_kvstore=False")

    def _allreduce_grads(self) -> None:
        if self._store is not None:
            self._init_kvstore()
            self._sum_over_contexts()
        if self._ranks is not None:
            self._ranks.sum_gradients()

    def _init_kvstore(self) -> None:
        """At a parameter's first step, all contexts take the first one's value, as in MXNet."""
        if self._is_foreign and self._update_on_kvstore:
            kind = type(self._store).__name__
            raise BlockError(f"updates on a {kind} are not supported; leave out update_on_kvstore")
        waiting, self._unseen = set(self._unseen), [p for p in self._unseen if p._data is None]
        for index, parameter in enumerate(self._params) if waiting else ():
            if parameter in waiting and (arrays := parameter._data):
                with autograd.pause():
                    if self._is_foreign:
                        self._store.broadcast(index, arrays[0], arrays)
                    for each in arrays[1:]:
                        arrays[0].copyto(each)

    def _sum_over_contexts(self) -> None:
        least = 1 if self._is_foreign else 2
        shared = {
            i: p for i, p in enumerate(self._params) if p._data and len(p._grad or ()) >= least
        }
        if not shared:
            return
        with autograd.pause():
            for index, parameter in shared.items():
                # The buffer of a context that took no part still holds the sum of the last step.
                fresh = [each.grad for each in parameter.list_data() if each._fresh_grad]
                if self._is_foreign:  # whose other workers wait for every gradient
                    own = fresh or [parameter.list_grad()[0].zeros_like()]
                    self._store.pushpull(index, own, out=parameter.list_grad(), priority=-index)
                elif fresh:
                    parts = (each.as_in_context(fresh[0].context) for each in fresh)
                    total = functools.reduce(operator.add, parts)
                    for gradient in parameter.list_grad():
                        total.copyto(gradient)

    def _due(self, ignore_stale_grad: bool) -> dict[int, Parameter]:
        """The parameters to update, by index."""
        due, stale = {}, []
        for index, parameter in enumerate(self._params):
            if parameter._grad_req == "null" or (ignore_stale_grad and parameter._deferred_init):
                continue
            fresh = [each._fresh_grad for each in parameter._arrays()]
            if any(fresh):
                due[index] = parameter
            if not all(fresh):
                stale.append(parameter.name)
        if stale and not ignore_stale_grad:
            raise UserWarning(
                f"backward has not computed the gradient of {listing(stale)} on every context "
                "since the last step; if that is intended, pass ignore_stale_grad=True"
            )
        return due

    def _apply(self, due: Mapping[int, Parameter], batch_size: float) -> None:
        if self._amp_loss_scaler and self._amp_loss_scaler.has_overflow(list(due.values())):
            for each in (array for parameter in due.values() for array in parameter._arrays()):
                each._fresh_grad = False
            return
        self._optimizer.rescale_grad = self._scale / batch_size
        if self._params and self._params[0].list_ctx() != self._contexts:  # by reset_ctx
            self._spread_states()
        with self._ranks.stepping(self._updaters[0]) if self._ranks else contextlib.nullcontext():
            self._step_contexts(due)

    def _step_contexts(self, due: Mapping[int, Parameter]) -> None:
        replicas = {index: parameter._arrays() for index, parameter in due.items()}
        is_summed, is_copied = self._store is not None, self._is_copied
        with autograd.pause():
            for place in range(1 if is_copied else max(map(len, replicas.values()), default=0)):
                weights = {
                    i: a[place] for i, a in replicas.items() if is_summed or a[place]._fresh_grad
                }
                arrays = list(weights.values())
                self._updater(place)(list(weights), [each.grad for each in arrays], arrays)
            for first, *others in replicas.values():
                first._fresh_grad = False
                for each in others:
                    each._fresh_grad = False
                    if is_copied:
                        first.copyto(each)

    def _updater(self, place: int) -> Updater:
        if place == len(self._updaters):
            self._updaters.append(Updater(self._optimizer))
        return self._updaters[place]

    def save_states(self, fname: files.FileName) -> None:
        """Save the optimizer with its states and step counts."""
        self._updaters[0]._save(fname, dump_optimizer=True)

    def load_states(self, fname: files.FileName) -> None:
        """Go on from what `save_states` saved, here or in MXNet. It replaces the optimizer."""
        self._updaters[0]._load(fname)
        self._spread_states()

    def _spread_states(self) -> None:
        """Have the parameters' present contexts go on from the first updater's states."""
        self._contexts, updater = self._check_contexts(), self._updaters[0]
        self._optimizer, self._updaters = updater.optimizer, [updater]
        updater.states_synced.clear()
        counts = self._optimizer._all_index_update_counts
        furthest = max(counts.values(), key=lambda table: sum(table.values()))
        for context in self._contexts:
            counts[context.device_id] = dict(furthest)
        for place in range(1, 1 if self._is_copied else len(self._contexts)):
            self._updater(place)._adopt(copy.deepcopy(updater.states), self._optimizer)


def _listed(params: Any) -> list[Parameter]:
    """In the order of their names, which is how files of states number them."""
    if isinstance(params, (Mapping, ParameterDict)):
        params = [params[name] for name in sorted(params.keys())]
    if not isinstance(params, (list, tuple)):
        raise ValueError(f"a Trainer takes a dict or a list of parameters, not {params!r}")
    for each in params:
        if not isinstance(each, Parameter):
            raise ValueError(f"a Trainer takes parameters, not {type(each).__name__}")
    return list(dict.fromkeys(params))

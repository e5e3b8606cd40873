"""What all optimizers share: step counts, learning rates, weight decay and mixed precision."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np

from glassnet._support.errors import ArgumentError
from glassnet.ndarray.ndarray import NDArray
from glassnet.registry import _Registry

Index: TypeAlias = int | str
"""What a parameter is known by: its position, or its name."""

_Class = TypeVar("_Class", bound="type[Optimizer]")


class Optimizer:
    """The base of all optimizers. A subclass defines `create_state` and `update`.

    Args:
        rescale_grad: multiplies each gradient; usually 1 / batch size.
        param_idx2name: the name of each index. Of these, only weights and gammas get `wd`.
        wd: the weight decay.
        clip_gradient: the largest size of a gradient's element, after rescaling.
        learning_rate: 0.01 by default. With `lr_scheduler`, it replaces that one's `base_lr`.
        lr_scheduler: gives the learning rate, from the number of updates.
        sym: a symbol whose variables carry `lr_mult` and `wd_mult`.
        begin_num_update: the number of updates made earlier.
        multi_precision: step a float32 copy of each float16 weight.
        param_dict: for each index, an object with `lr_mult` and `wd_mult`, which override others.
    """

    opt_registry: ClassVar[dict[str, type[Optimizer]]]

    _DECAYED: ClassVar[tuple[str, ...]] = ("_weight", "_gamma")
    _PROGRESS: ClassVar[tuple[str, ...]] = ()
    """The attributes, beside the counts, that change as it trains. State files hold them."""

    def __init__(
        self,
        rescale_grad: float = 1.0,
        param_idx2name: Mapping[Any, str] | None = None,
        wd: float = 0.0,
        clip_gradient: float | None = None,
        learning_rate: float | None = None,
        lr_scheduler: Any = None,
        sym: Any = None,
        begin_num_update: int = 0,
        multi_precision: bool = False,
        param_dict: Mapping[Any, Any] | None = None,
    ) -> None:
        if not isinstance(param_idx2name, (Mapping, type(None))):
            raise ArgumentError(f"param_idx2name is a dict of names, not {param_idx2name!r}")
        self.rescale_grad, self.wd, self.clip_gradient = rescale_grad, wd, clip_gradient
        self.lr_scheduler = lr_scheduler
        self.lr: Any = 0.01 if learning_rate is None and lr_scheduler is None else learning_rate
        if lr_scheduler is not None and learning_rate is not None:
            if getattr(lr_scheduler, "base_lr", learning_rate) != learning_rate:
                logging.info("learning_rate=%s replaces the scheduler's base_lr", learning_rate)
            lr_scheduler.base_lr = learning_rate
        self.num_update = self.begin_num_update = begin_num_update
        self._all_index_update_counts: dict[int, dict[Index, int]] = {0: {}}
        self._index_update_count = self._all_index_update_counts[0]
        self.multi_precision, self.aggregate_num = multi_precision, 0
        self.idx2name = dict(param_idx2name or {})
        self.sym_info: Any = () if sym is None else (sym.attr_dict(), sym.list_arguments())
        self.param_dict = param_dict or {}
        self.allow_np_array = False
        self.set_lr_mult({})
        self.set_wd_mult({})

    @staticmethod
    def register(klass: _Class) -> _Class:
        """Let `create` find a subclass by its name, in any letter case."""
        return _registry.register(klass)

    @staticmethod
    def create_optimizer(name: str, **kwargs: Any) -> Optimizer:
        """The registered optimizer `name`, made with `kwargs`."""
        return _registry.instantiate(name, **kwargs)

    def create_state(self, index: Index, weight: NDArray) -> Any:
        """What `update` keeps for a parameter from step to step: arrays, maybe in tuples."""

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        """Take one step: overwrite `weight` and `state`."""
        raise NotImplementedError(f"{type(self).__name__} must define update")

    def create_state_multi_precision(self, index: Index, weight: NDArray) -> Any:
        """`create_state`; under mixed precision, paired with the weight's float32 copy."""
        if self._is_mixed(weight):
            wide = weight.astype(np.float32)
            return self._in_saved_order(wide, self.create_state(index, wide))
        if weight.dtype == np.float16:
            warnings.warn(
                "small steps are lost when they are added to float16 weights; "
                "multi_precision=True keeps them",
                stacklevel=2,
            )
        return self.create_state(index, weight)

    def update_multi_precision(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        """`update`, with a state from `create_state_multi_precision`."""
        if self._is_mixed(weight):
            wide, state = self._in_saved_order(*state)
            self.update(index, wide, grad.astype(np.float32), state)
            wide.copyto(weight)
        else:
            self.update(index, weight, grad, state)

    def _check_state(self, index: Index, weight: NDArray, state: Any) -> None:
        """Refuse a loaded state that `update` cannot use, if that can be told."""

    def _is_mixed(self, weight: NDArray) -> bool:
        return self.multi_precision and weight.dtype == np.float16

    @staticmethod
    def _in_saved_order(wide: Any, state: Any) -> tuple[Any, Any]:
        """A float32 copy and a state, as MXNet pairs them. It is its own inverse."""
        return wide, state

    @property
    def learning_rate(self) -> float:
        """The present learning rate, before any parameter's multiplier."""
        rate: float = self.lr if self.lr_scheduler is None else self.lr_scheduler(self.num_update)
        return rate

    def set_learning_rate(self, lr: float) -> None:
        """Change the learning rate of an optimizer that has no scheduler."""
        if self.lr_scheduler is not None:
            raise UserWarning("this optimizer's learning rate comes from its lr_scheduler")
        self.lr = lr

    def set_lr_scale(self, args_lrscale: Any) -> None:
        """Gone from MXNet too, which raises the same."""
        raise DeprecationWarning("set_lr_scale is gone; use set_lr_mult")

    def set_lr_mult(self, args_lr_mult: Mapping[Any, float]) -> None:
        """Scale the learning rate of parameters, by name or index. It replaces earlier calls."""
        self.lr_mult = {**self._declared("__lr_mult__"), **args_lr_mult}

    def set_wd_mult(self, args_wd_mult: Mapping[Any, float]) -> None:
        """Scale the weight decay of parameters, by name or index. It replaces earlier calls."""
        spared = {name: 0.0 for name in self.idx2name.values() if not name.endswith(self._DECAYED)}
        self.wd_mult = {**spared, **self._declared("__wd_mult__"), **args_wd_mult}

    def _declared(self, key: str) -> dict[Any, float]:
        attributes, names = self.sym_info or ({}, ())
        return {n: float(attributes[n][key]) for n in names if key in attributes.get(n, ())}

    def _set_current_context(self, device_id: int) -> None:
        """Count the following updates apart from those on other devices."""
        self._index_update_count = self._all_index_update_counts.setdefault(device_id, {})

    def _update_count(self, index: Index | Sequence[Index]) -> None:
        counts, latest = self._index_update_count, self.num_update
        for each in index if isinstance(index, (list, tuple)) else (index,):
            counts[each] = count = counts.get(each, self.begin_num_update) + 1
            if count > latest:
                latest = count
        self.num_update = latest

    def _get_lrs(self, indices: Sequence[Index]) -> list[float]:
        return self._scaled(self.learning_rate, "lr_mult", indices)

    def _get_lr(self, index: Index) -> float:
        return self._get_lrs([index])[0]

    def _get_wds(self, indices: Sequence[Index]) -> list[float]:
        return self._scaled(self.wd, "wd_mult", indices)

    def _get_wd(self, index: Index) -> float:
        return self._get_wds([index])[0]

    def _scaled(self, value: float, multiplier: str, indices: Sequence[Index]) -> list[float]:
        parameters, name_of = self.param_dict, self.idx2name.get
        given: Callable[[Any, float], float] = getattr(self, multiplier).get
        return [
            value * getattr(parameters[index], multiplier)
            if index in parameters
            else value * given(index, given(name_of(index), 1.0))
            for index in indices
        ]

    def _update_all(
        self,
        indices: Sequence[Index],
        weights: Sequence[NDArray],
        grads: Sequence[NDArray],
        states: Sequence[Any],
    ) -> None:
        """Update many parameters: singly, or in lists of `aggregate_num` that have one dtype."""
        if self.aggregate_num <= 0:
            for each in zip(indices, weights, grads, states):
                self.update_multi_precision(*each)
            return
        by_dtype: dict[type, list[tuple[Any, ...]]] = {}
        for each in zip(indices, weights, grads, states):
            by_dtype.setdefault(each[1].dtype, []).append(each)
        for group in by_dtype.values():
            for start in range(0, len(group), self.aggregate_num):
                some = group[start : start + self.aggregate_num]
                self.update_multi_precision(*map(list, zip(*some)))

    def __getstate__(self) -> dict[str, Any]:
        """The parameters in `param_dict` belong to the model, and are not saved."""
        return {name: value for name, value in vars(self).items() if name != "param_dict"}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state, param_dict={})


_registry = _Registry(Optimizer, "optimizer")
Optimizer.opt_registry = _registry.classes
register, create = Optimizer.register, Optimizer.create_optimizer

"""The base of the built-in optimizers, which describe a step and leave running it to a plan."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from glassnet import ndarray
from glassnet._support.errors import MXNetError
from glassnet.ndarray.ndarray import NDArray

from ._base import Index, Optimizer
from ._steps import Batch, Update

NO_LIMIT = -1.0
"""How update operators are told not to clip."""


class Compiled(Optimizer):
    """An optimizer that is defined by `_step`. Its methods take one parameter, or lists of them."""

    def _step(self, index: Index, weight: NDArray, state: Any, lr: float, wd: float) -> Update:
        """How a parameter is to be stepped. The update has been counted already."""
        raise NotImplementedError

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        self._update_impl(index, weight, grad, state)

    def update_multi_precision(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        if not _overrides(self, "update"):
            self._update_impl(index, weight, grad, state, multi_precision=self.multi_precision)
            return
        for each in zip(*_as_lists(index, weight, grad, state)):
            super().update_multi_precision(*each)

    def _update_all(
        self,
        indices: Sequence[Index],
        weights: Sequence[NDArray],
        grads: Sequence[NDArray],
        states: Sequence[Any],
    ) -> None:
        if _overrides(self, "update", "update_multi_precision", "_update_impl"):
            super()._update_all(indices, weights, grads, states)
        else:
            self._update_impl(indices, weights, grads, states, self.multi_precision)

    def _update_impl(
        self, indices: Any, weights: Any, grads: Any, states: Any, multi_precision: bool = False
    ) -> None:
        indices, weights, grads, states = _as_lists(indices, weights, grads, states)
        batch = Batch(rescale_grad=self.rescale_grad, clip_gradient=self.clip_gradient or NO_LIMIT)
        for (index, lr, wd), weight, grad, state in zip(
            self._counted(indices), weights, grads, states
        ):
            if grad.shape != weight.shape or grad.dtype != weight.dtype:
                raise MXNetError(
                    f"the parameter {self.idx2name.get(index, index)!r} is {_type_of(weight)}, "
                    f"but its gradient is {_type_of(grad)}"
                )
            wide = None
            if multi_precision and self._is_mixed(weight):
                wide, state = self._in_saved_order(*state)
            step = self._step(index, weight if wide is None else wide, state, lr, wd)
            is_lazy = grad.stype == "row_sparse" and self._is_lazy(weight, wd)
            (batch.add_rows if is_lazy else batch.add)(step, weight, grad, wide)
        batch.run()

    def _is_lazy(self, weight: NDArray, wd: float) -> bool:
        """Whether the rows that a row-sparse gradient lacks are left alone, or get zeros."""
        return getattr(self, "lazy_update", False)

    def _check_state(self, index: Index, weight: NDArray, state: Any) -> None:
        needed = self.create_state_multi_precision(index, weight)
        if not _is_like(state, needed):
            raise MXNetError(
                f"the loaded state of {self.idx2name.get(index, index)!r} is not the "
                f"{_type_of(needed)} that {type(self).__name__} needs; it was saved for another "
                "model, optimizer or setting"
            )

    def _counted(self, indices: Sequence[Index]) -> Iterable[tuple[Index, float, float]]:
        """Count an update of each parameter, and pair it with its learning rate and decay."""
        if _overrides(self, "_update_count", "_get_lr", "_get_lrs", "_get_wd", "_get_wds"):
            return self._counted_singly(indices)
        self._update_count(indices)
        return zip(indices, self._get_lrs(indices), self._get_wds(indices))

    def _counted_singly(self, indices: Sequence[Index]) -> Iterator[tuple[Index, float, float]]:
        for index in indices:
            self._update_count(index)
            yield index, self._get_lr(index), self._get_wd(index)


def zeros_like(weight: NDArray) -> NDArray:
    return ndarray.zeros(weight.shape, weight.context, weight.dtype)


def _overrides(optimizer: Compiled, *methods: str) -> bool:
    """Whether a subclass, or an assignment to the instance, has replaced any of `methods`."""
    for name in methods:
        if getattr(getattr(optimizer, name), "__func__", None) is not getattr(Compiled, name):
            return True
    return False


def _as_lists(index: Any, *others: Any) -> Sequence[Any]:
    if isinstance(index, (list, tuple)):
        return index, *others
    return [[each] for each in (index, *others)]


def _is_like(state: Any, model: Any) -> bool:
    if isinstance(model, (tuple, list)):
        same_length = isinstance(state, (tuple, list)) and len(state) == len(model)
        return same_length and all(map(_is_like, state, model))
    return not isinstance(state, (tuple, list)) and _type_of(state) == _type_of(model)


def _type_of(state: Any) -> str:
    if isinstance(state, (tuple, list)):
        return f"({', '.join(map(_type_of, state))})"
    if isinstance(state, NDArray):
        return f"{np.dtype(state.dtype)} {state.shape}"
    return "None" if state is None else type(state).__name__

"""`mx.optimizer.contrib`."""

from __future__ import annotations

from typing import Any

from glassnet import ndarray
from glassnet._support.errors import ArgumentError
from glassnet.ndarray.ndarray import NDArray

from ._base import Index, register
from ._compiled import Compiled
from ._steps import Update

__all__ = ["GroupAdaGrad"]


@register
class GroupAdaGrad(Compiled):
    """AdaGrad with one learning rate for each row of a matrix. It has no weight decay."""

    def __init__(self, eps: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def create_state(self, index: Index, weight: NDArray) -> Any:
        if weight.ndim != 2:
            raise ArgumentError(f"GroupAdaGrad updates matrices, not the shape {weight.shape}")
        return ndarray.zeros((len(weight), 1), weight.context, weight.dtype)

    def _is_lazy(self, weight: NDArray, wd: float) -> bool:
        return True

    def _step(self, index: Index, weight: NDArray, state: Any, lr: float, wd: float) -> Update:
        if wd:
            raise ArgumentError(f"GroupAdaGrad has no weight decay, but wd is {wd}")
        return "_group_adagrad_step", (state,), {"lr": lr, "epsilon": self.float_stable_eps}

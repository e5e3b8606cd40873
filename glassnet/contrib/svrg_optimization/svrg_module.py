"""A Module whose gradients are corrected by those of a snapshot of its weights."""

from __future__ import annotations

from typing import Any

from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.module import Module
from glassnet.ndarray import NDArray

__all__ = ["SVRGModule"]


class SVRGModule(Module):
    """Steps along a batch's gradient, less the snapshot's on that batch, plus its mean on all data.

    It takes the arguments of a Module. `fit` takes a new snapshot every `update_freq` epochs.
    """

    def __init__(self, *args: Any, update_freq: int | None = None, **kwargs: Any) -> None:
        if not isinstance(update_freq, int):
            raise TypeError(f"update_freq must be a number of epochs, not {update_freq!r}")
        if update_freq < 1:
            raise ArgumentError(f"update_freq must be at least 1, not {update_freq}")
        super().__init__(*args, **kwargs)
        self.update_freq, self._mod_aux = update_freq, Module(*args, **kwargs)
        self._means: list[NDArray] | None = None

    def bind(self, *args: Any, **kwargs: Any) -> None:
        super().bind(*args, **kwargs)
        if self.for_training:
            self._mod_aux.bind(self.data_shapes, self.label_shapes, force_rebind=True)

    def update_full_grads(self, train_data: Any) -> None:
        """Take a snapshot of the weights, and its mean gradient over a pass of `train_data`."""
        snapshot = self._mod_aux
        snapshot.set_params(*self.get_params())
        train_data.reset()
        sums, batches = [0] * len(_gradients(snapshot)), 0.0
        for batch in train_data:
            snapshot.forward_backward(batch)
            sums = [total + _dense(each) for total, each in zip(sums, _gradients(snapshot))]
            batches += 1 - (batch.pad or 0) / train_data.batch_size
        train_data.reset()
        if not batches:
            raise ArgumentError("train_data has no batch")
        # Each context and rank keeps its own share: the optimizer sums them with the gradients.
        self._means = [total / batches for total in sums]  # type: ignore[misc]

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        super().forward(data_batch, is_train)
        if self._means is not None and (self.for_training if is_train is None else is_train):
            self._mod_aux.forward(data_batch, is_train=True)

    def backward(self, out_grads: Any = None) -> None:
        super().backward(out_grads)
        if self._means is not None:
            self._mod_aux.backward(out_grads)

    def update(self) -> None:
        if self._means is None:
            raise MXNetError("an SVRGModule needs update_full_grads before its first update")
        for own, old, mean in zip(_gradients(self), _gradients(self._mod_aux), self._means):
            (_dense(own) - _dense(old) + mean).tostype(own.stype).copyto(own)
        super().update()

    def _begin_epoch(self, epoch: int, train_data: Any) -> None:
        if self._means is None or epoch % self.update_freq == 0:
            self.update_full_grads(train_data)


def _gradients(module: Module) -> list[NDArray]:
    group: Any = module._exec_group
    return [each for copies in group.grad_arrays for each in copies or () if each is not None]


def _dense(array: NDArray) -> Any:
    return array if array.stype == "default" else array.tostype("default")

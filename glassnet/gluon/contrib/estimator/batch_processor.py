"""What an Estimator does with one batch."""

from __future__ import annotations

from typing import Any, TypeAlias

from glassnet import autograd
from glassnet.gluon.utils import split_and_load
from glassnet.ndarray import NDArray

__all__ = ["BatchProcessor"]

_Parts: TypeAlias = list[NDArray]
"""An array for each context."""


class BatchProcessor:
    """Runs batches of data and labels. Subclass it for nets with other inputs or outputs."""

    def _get_data_and_label(
        self, batch: Any, ctx: Any, batch_axis: int = 0
    ) -> tuple[_Parts, _Parts]:
        return split_and_load(batch[0], ctx, batch_axis), split_and_load(batch[1], ctx, batch_axis)

    def evaluate_batch(
        self, estimator: Any, val_batch: Any, batch_axis: int = 0
    ) -> tuple[_Parts, _Parts, _Parts, _Parts]:
        """The data, the labels, the predictions and the losses."""
        data, labels = self._get_data_and_label(val_batch, estimator.context, batch_axis)
        predictions = list(map(estimator.val_net, data))
        return data, labels, predictions, list(map(estimator.val_loss, predictions, labels))

    def fit_batch(
        self, estimator: Any, train_batch: Any, batch_axis: int = 0
    ) -> tuple[_Parts, _Parts, _Parts, _Parts]:
        """As `evaluate_batch`, and computes the gradients too. A handler applies them."""
        data, labels = self._get_data_and_label(train_batch, estimator.context, batch_axis)
        with autograd.record():
            predictions = list(map(estimator.net, data))
            losses = list(map(estimator.loss, predictions, labels))
        autograd.backward(losses)
        return data, labels, predictions, losses

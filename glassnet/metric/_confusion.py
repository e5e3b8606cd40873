"""Metrics of the confusion matrix, which counts the samples of each label and predicted class."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from glassnet._support.errors import ArgumentError
from glassnet.graph.dtypes import Tensor

from ._base import EvalMetric, Names, pairs, register
from ._classification import classes


def _confusion(label: Tensor, chosen: Tensor, size: int) -> Tensor:
    counts = np.bincount(label * size + chosen, minlength=size * size)
    return counts.reshape(size, size).astype(np.float64)


def _correlation(matrix: Tensor) -> float:
    """Matthews's coefficient for any number of classes; NaN if either side never varies."""
    labels, chosen, total = matrix.sum(1), matrix.sum(0), matrix.sum()
    spread = (labels @ (total - labels)) * (chosen @ (total - chosen))
    covariance = total * matrix.trace() - labels @ chosen
    return float(covariance / math.sqrt(spread)) if spread else math.nan


class _Binary(EvalMetric):
    """A score of two classes: the mean over batches (`macro`), or that of all samples together."""

    def __init__(self, name: str, output_names: Names, label_names: Names, average: str) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True, average=average)
        self.average = average

    def _score(self, matrix: Tensor) -> float:
        raise NotImplementedError

    def update(self, labels: Any, preds: Any) -> None:
        matrix = np.zeros((2, 2))
        for label, pred in pairs(labels, preds):
            wanted = classes(label, len(pred))
            if len(found := np.unique(wanted)) > 2:
                raise ArgumentError(f"{self.name} is for two classes, but got {len(found)}")
            matrix += _confusion(wanted == 1, pred.argmax(1).ravel() == 1, 2)
        if self.average == "macro":
            self._add(self._score(matrix), 1)
            return
        self._local += matrix
        self._global += matrix
        self.num_inst, self.global_num_inst = int(self._local.sum()), int(self._global.sum())
        self.sum_metric = self._score(self._local) * self.num_inst
        self.global_sum_metric = self._score(self._global) * self.global_num_inst

    def reset(self) -> None:
        super().reset()
        self._local: Tensor = np.zeros((2, 2))
        self._global: Tensor = np.zeros((2, 2))

    def reset_local(self) -> None:
        super().reset_local()
        self._local = np.zeros((2, 2))


@register
class F1(_Binary):
    """The harmonic mean of the precision and the recall of class 1."""

    def __init__(
        self,
        name: str = "f1",
        output_names: Names = None,
        label_names: Names = None,
        average: str = "macro",
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def _score(self, matrix: Tensor) -> float:
        hits, errors = matrix[1, 1], matrix[0, 1] + matrix[1, 0]
        return float(2 * hits / (2 * hits + errors)) if hits else 0.0


@register
class MCC(_Binary):
    """Matthews's correlation coefficient of two classes. It is 0 if either side never varies."""

    def __init__(
        self,
        name: str = "mcc",
        output_names: Names = None,
        label_names: Names = None,
        average: str = "macro",
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def _score(self, matrix: Tensor) -> float:
        return float(np.nan_to_num(_correlation(matrix)))


@register
class PCC(EvalMetric):
    """Matthews's correlation coefficient for any number of classes, over all samples together."""

    def __init__(
        self,
        name: str = "pcc",
        output_names: Names = None,
        label_names: Names = None,
        has_global_stats: bool = True,
    ) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=has_global_stats)

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in pairs(labels, preds):
            chosen = pred if pred.shape == label.shape else pred.argmax(1)
            wanted, chosen = classes(label, chosen.size), classes(chosen, chosen.size)
            if min(wanted.min(initial=0), chosen.min(initial=0)) < 0:
                raise ArgumentError(f"{self.name}: a class cannot be negative")
            size = max(len(self.gcm), wanted.max(initial=0) + 1, chosen.max(initial=0) + 1)
            matrix = _confusion(wanted, chosen, size)
            self.lcm: Tensor = np.pad(self.lcm, (0, size - len(self.lcm))) + matrix
            self.gcm: Tensor = np.pad(self.gcm, (0, size - len(self.gcm))) + matrix
        self.num_inst += 1
        self.global_num_inst += 1
        self.sum_metric = _correlation(self.lcm) * self.num_inst
        self.global_sum_metric = _correlation(self.gcm) * self.global_num_inst

    def reset(self) -> None:
        super().reset()
        self.lcm, self.gcm = np.zeros((2, 2)), np.zeros((2, 2))

    def reset_local(self) -> None:
        super().reset_local()
        self.lcm = np.zeros_like(self.gcm)

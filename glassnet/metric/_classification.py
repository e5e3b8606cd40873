"""Metrics of the scores that a model gives to classes."""

from __future__ import annotations

from typing import Any

import numpy as np

from glassnet._support.errors import ArgumentError
from glassnet.graph.dtypes import Tensor

from ._base import EvalMetric, Names, alias, pairs, register


def classes(label: Tensor, count: int) -> Tensor:
    """The labels of `count` samples, as a vector of integers."""
    if label.size != count:
        raise ArgumentError(f"there are {label.size} labels for {count} predictions")
    return label.ravel().astype(np.int64)


def _rows(pred: Tensor, axis: int = -1) -> Tensor:
    """A row of scores for each sample."""
    return np.moveaxis(pred, axis, -1).reshape(-1, pred.shape[axis])


def _widened(chances: Tensor) -> Tensor:
    """Float16 would lose the floor under a probability. Float32 stays, and gives MXNet's bits."""
    return chances.astype(np.promote_types(chances.dtype, np.float32))


@register
@alias("acc")
class Accuracy(EvalMetric):
    """The share of samples whose best score along `axis` is their label's.

    Predictions that have the labels' shape are taken as classes.
    """

    def __init__(
        self,
        axis: int = 1,
        name: str = "accuracy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True, axis=axis)
        self.axis = axis

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in pairs(labels, preds):
            chosen = pred if pred.shape == label.shape else pred.argmax(self.axis)
            right = classes(label, chosen.size) == classes(chosen, chosen.size)
            self._add(np.count_nonzero(right), right.size)


@register
@alias("top_k_accuracy", "top_k_acc")
class TopKAccuracy(EvalMetric):
    """The share of samples whose label is among their `top_k` best scores."""

    def __init__(
        self,
        top_k: int = 1,
        name: str = "top_k_accuracy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        if top_k < 1:
            raise ArgumentError(f"top_k must be at least 1, not {top_k}")
        super().__init__(name, output_names, label_names, has_global_stats=True, top_k=top_k)
        self.top_k, self.name = top_k, f"{name}_{top_k}"

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in pairs(labels, preds):
            if pred.ndim != 2:
                raise ArgumentError(f"{self.name} takes a matrix of scores, not {pred.shape}")
            count = min(self.top_k, pred.shape[1])
            best = np.argpartition(pred.astype(np.float32), -count)[:, -count:]
            self._add(np.count_nonzero(best == classes(label, len(pred))[:, None]), len(pred))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "name": self.name.removesuffix(f"_{self.top_k}")}


@register
@alias("ce")
class CrossEntropy(EvalMetric):
    """The mean of `-log(p + eps)`, where `p` is the probability given to a sample's label."""

    def __init__(
        self,
        eps: float = 1e-12,
        name: str = "cross-entropy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True, eps=eps)
        self.eps = eps

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in pairs(labels, preds):
            wanted, width = classes(label, len(pred)), pred.shape[1]
            if (wrong := wanted[(wanted < -width) | (wanted >= width)]).size:
                raise ArgumentError(f"{self.name}: there are {width} classes, but no {wrong[0]}")
            chances = _widened(pred[np.arange(len(pred)), wanted])
            self._add(-float(np.log(chances + self.eps).sum()), len(pred))


@register
@alias("nll_loss")
class NegativeLogLikelihood(CrossEntropy):
    """`CrossEntropy`, under another name."""

    def __init__(
        self,
        eps: float = 1e-12,
        name: str = "nll-loss",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(eps, name, output_names, label_names)


@register
class Perplexity(EvalMetric):
    """`exp` of the cross-entropy, over the samples whose label is not `ignore_label`."""

    _LEAST_PROBABILITY = 1e-10

    def __init__(
        self,
        ignore_label: int | None,
        axis: int = -1,
        name: str = "perplexity",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        config = {"ignore_label": ignore_label, "axis": axis}
        super().__init__(name, output_names, label_names, has_global_stats=True, **config)
        self.ignore_label, self.axis = ignore_label, axis

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in pairs(labels, preds):
            rows = _rows(pred, self.axis)
            wanted = classes(label, len(rows))
            chances = rows[np.arange(len(rows)), wanted.clip(0, rows.shape[1] - 1)]
            if self.ignore_label is not None:
                chances = chances[wanted != self.ignore_label]
            floored = np.maximum(_widened(chances), self._LEAST_PROBABILITY)
            self._add(-float(np.log(floored).sum()), chances.size)

    def _value(self, total: Any, count: Any) -> Any:
        return float(np.exp(super()._value(total, count)))

"""Metrics of predictions that are numbers, and of losses that the model computes itself."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from glassnet._support.errors import ArgumentError
from glassnet.graph.dtypes import Tensor

from ._base import EvalMetric, Names, _listed, alias, as_numpy, check_label_shapes, pairs, register


class _Error(EvalMetric):
    """The mean, over batches, of some size of `label - pred`."""

    def _size(self, errors: Tensor) -> float:
        raise NotImplementedError

    def update(self, labels: Any, preds: Any) -> None:
        for pair in pairs(labels, preds):
            label, pred = (each[:, None] if each.ndim == 1 else each for each in pair)
            try:
                errors = np.subtract(label, pred, dtype=np.float64)
            except ValueError:
                shapes = f"the shapes {label.shape} and {pred.shape}"
                raise ArgumentError(f"{self.name}: labels and predictions have {shapes}") from None
            self._add(self._size(errors), 1)


@register
class MAE(_Error):
    """The mean absolute error."""

    def __init__(
        self, name: str = "mae", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def _size(self, errors: Tensor) -> float:
        return float(np.abs(errors).mean())


@register
class MSE(_Error):
    """The mean squared error."""

    def __init__(
        self, name: str = "mse", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def _size(self, errors: Tensor) -> float:
        return float(np.square(errors).mean())


@register
class RMSE(_Error):
    """The root of each batch's mean squared error, averaged over the batches."""

    def __init__(
        self, name: str = "rmse", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def _size(self, errors: Tensor) -> float:
        return math.sqrt(np.square(errors).mean())


class _Moments:
    """The means of two variables and the sums of their centred products, merged batch by batch."""

    def __init__(self) -> None:
        self._count = 0
        self._means: Tensor = np.zeros(2)
        self._products: Tensor = np.zeros((2, 2))

    def add(self, samples: Tensor) -> _Moments:
        means, count = samples.mean(1), samples.shape[1]
        centred, shift = samples - means[:, None], means - self._means
        share = count / (self._count + count)
        self._products += centred @ centred.T + np.outer(shift, shift) * self._count * share
        self._means += shift * share
        self._count += count
        return self

    def correlation(self) -> float:
        spread = self._products.diagonal().prod()
        return float(self._products[0, 1] / math.sqrt(spread)) if spread else math.nan


@register
@alias("pearsonr")
class PearsonCorrelation(EvalMetric):
    """Pearson's coefficient: the mean over batches (`macro`), or that of all samples together."""

    def __init__(
        self,
        name: str = "pearsonr",
        output_names: Names = None,
        label_names: Names = None,
        average: str = "macro",
    ) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True, average=average)
        self.average = average

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in pairs(labels, preds):
            check_label_shapes(label, pred, shape=True)
            samples = np.array([label.ravel(), pred.ravel()], np.float64)
            self._add(_Moments().add(samples).correlation(), 1)
            if self.average != "macro":
                self.sum_metric = self._local.add(samples).correlation() * self.num_inst
                self.global_sum_metric = (
                    self._global.add(samples).correlation() * self.global_num_inst
                )

    def reset(self) -> None:
        super().reset()
        self._local, self._global = _Moments(), _Moments()

    def reset_local(self) -> None:
        super().reset_local()
        self.reset_micro()

    def reset_micro(self) -> None:
        """Forget the samples that the local `micro` average is taken over."""
        self._local = _Moments()

    def update_variance(self, new_values: Any, *aggregate: float) -> tuple[float, float, float]:
        """`aggregate`, a count, a mean and a sum of squared deviations, with `new_values` added."""
        (count, mean, squares), values = aggregate, as_numpy(new_values).astype(np.float64)
        count += values.size
        moved = mean + (values - mean).sum() / count
        return count, moved, squares + ((values - mean) * (values - moved)).sum()


@register
class Loss(EvalMetric):
    """The mean of the outputs themselves. It takes no notice of labels."""

    def __init__(
        self, name: str = "loss", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def update(self, _: Any, preds: Any) -> None:
        for pred in map(as_numpy, _listed(preds)):
            self._add(float(pred.sum(dtype=np.float64)), pred.size)


@register
class Torch(Loss):
    """`Loss`, under the name that it had for Torch's criteria."""

    def __init__(
        self, name: str = "torch", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)


@register
class Caffe(Loss):
    """`Loss`, under the name that it had for Caffe's criteria."""

    def __init__(
        self, name: str = "caffe", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

"""Lists of metrics, and the watch for one that improves."""

from __future__ import annotations

import math
import warnings
from typing import Any

from glassnet._support.errors import ArgumentError
from glassnet.metric import CompositeEvalMetric, EvalMetric

_RISING = ("acc", "f1", "mcc", "pcc", "pearson")
"""Parts of the names of metrics for which more is better."""


def listed(metrics: Any) -> list[EvalMetric]:
    """The single metrics in none, one, a composite or a list."""
    if isinstance(metrics, CompositeEvalMetric):
        metrics = metrics.metrics
    if isinstance(metrics, (list, tuple)):
        return [each for part in metrics for each in listed(part)]
    if metrics is not None and not isinstance(metrics, EvalMetric):
        raise ArgumentError(f"a metric is an mx.metric.EvalMetric, not {metrics!r}")
    return [] if metrics is None else [metrics]


def summary(metrics: list[EvalMetric]) -> str:
    pairs = (pair for metric in metrics for pair in metric.get_name_value())
    return ", ".join(f"{name}: {value:.4f}" for name, value in pairs)


class Record:
    """The best value that a metric has had. It must be beaten by more than `margin`."""

    def __init__(self, metric: Any, mode: str, margin: float = 0) -> None:
        if not isinstance(metric, EvalMetric):
            raise ArgumentError(f"monitor is one of the estimator's metrics, not {metric!r}")
        if mode not in ("auto", "min", "max"):
            raise ArgumentError(f"mode is 'auto', 'min' or 'max', not {mode!r}")
        rises = any(part in metric.name.lower() for part in _RISING)
        self._sign = 1 if mode == "max" or (mode == "auto" and rises) else -1
        self._metric, self._margin = metric, abs(margin)
        self.restart()

    def restart(self, baseline: float | None = None) -> None:
        self.best = -self._sign * math.inf if baseline is None else baseline

    def is_broken(self) -> bool | None:
        """Whether the metric's value is a new best, which is then kept. None if it has no value."""
        name, value = self._metric.get()
        if math.isnan(value):
            warnings.warn(f"{name} has no value; does the estimator update it?", stacklevel=2)
            return None
        if self._sign * (value - self.best) <= self._margin:
            return False
        self.best = value
        return True

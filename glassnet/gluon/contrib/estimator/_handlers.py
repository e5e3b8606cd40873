"""The handlers that update, measure, validate and stop."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from glassnet.metric import EvalMetric, Loss

from . import _metrics
from ._events import BatchEnd, Counting, EpochBegin, EpochEnd, TrainBegin, TrainEnd, is_due


class GradientUpdateHandler(BatchEnd):
    """Takes the trainer's step, for as many examples as there are losses."""

    def __init__(self, priority: float = -2000) -> None:
        self.priority = priority

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        losses = kwargs["loss"]
        estimator.trainer.step(sum(map(len, losses)) if isinstance(losses, list) else len(losses))


class MetricHandler(EpochBegin, BatchEnd):
    """Resets `metrics` before each epoch, and updates them after each batch."""

    def __init__(self, metrics: Any, priority: float = -1000) -> None:
        self.metrics, self.priority = _metrics.listed(metrics), priority

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        for metric in self.metrics:
            metric.reset()

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        for metric in self.metrics:
            metric.update(kwargs["label"], kwargs["loss" if isinstance(metric, Loss) else "pred"])


class ValidationHandler(Counting):
    """Calls `eval_fn`, such as `Estimator.evaluate`, after every so many epochs or batches."""

    def __init__(
        self,
        val_data: Any,
        eval_fn: Callable[..., Any],
        epoch_period: int | None = 1,
        batch_period: int | None = None,
        priority: float = -1000,
        event_handlers: Any = None,
    ) -> None:
        self.val_data, self.eval_fn, self.event_handlers = val_data, eval_fn, event_handlers
        self.epoch_period, self.batch_period, self.priority = epoch_period, batch_period, priority

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.current_batch += 1
        if is_due(self.current_batch, self.batch_period):
            self._validate(estimator)

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.current_epoch += 1
        if is_due(self.current_epoch, self.epoch_period):
            self._validate(estimator)

    def _validate(self, estimator: Any) -> None:
        axis, handlers = estimator.batch_axis, self.event_handlers
        self.eval_fn(val_data=self.val_data, batch_axis=axis, event_handlers=handlers)


class StoppingHandler(Counting):
    """Ends the training at the estimator's `max_epoch` or `max_batch`, which replace its own."""

    def __init__(self, max_epoch: int | None = None, max_batch: int | None = None) -> None:
        self.max_epoch, self.max_batch, self.stop_training = max_epoch, max_batch, False

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        super().train_begin(estimator)
        self.max_epoch, self.max_batch = estimator.max_epoch, estimator.max_batch
        self.stop_training = False

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> bool:
        self.current_batch += 1
        self.stop_training |= self.current_batch == self.max_batch
        return self.stop_training

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> bool:
        self.current_epoch += 1
        self.stop_training |= self.current_epoch == self.max_epoch
        return self.stop_training


class EarlyStoppingHandler(TrainBegin, EpochEnd, TrainEnd):
    """Ends the training when the metric `monitor` has not improved for `patience` epochs.

    Args:
        min_delta: a smaller gain is no improvement.
        mode: whether `min` or `max` is best. `auto` tells by the metric's name.
        baseline: the value to beat at first.
    """

    def __init__(
        self,
        monitor: EvalMetric,
        min_delta: float = 0,
        patience: int = 0,
        mode: str = "auto",
        baseline: float | None = None,
    ) -> None:
        self._record = _metrics.Record(monitor, mode, min_delta)
        self.monitor, self.patience, self.baseline = monitor, patience, baseline
        self.train_begin(None)

    @property
    def best(self) -> float:
        return self._record.best

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self._record.restart(self.baseline)
        self.wait = self.stopped_epoch = self.current_epoch = 0
        self.stop_training = False

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> bool:
        if (has_improved := self._record.is_broken()) is not None:
            self.wait = 0 if has_improved else self.wait + 1
            if self.wait >= max(self.patience, 1):
                self.stopped_epoch, self.stop_training = self.current_epoch, True
        self.current_epoch += 1
        return self.stop_training

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if self.stop_training:
            message = "[Epoch %d] Stopped early, as %s does not improve"
            estimator.logger.info(message, self.stopped_epoch, self.monitor.name)

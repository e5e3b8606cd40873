"""The training loop."""

from __future__ import annotations

import copy
import logging
import sys
import warnings
from collections.abc import Callable
from typing import Any

from glassnet import context as contexts
from glassnet import metric
from glassnet._support.errors import ArgumentError
from glassnet.gluon import Block, Trainer
from glassnet.gluon.data import DataLoader
from glassnet.gluon.loss import Loss, SoftmaxCrossEntropyLoss

from . import _metrics
from ._events import Audience, EventHandler, by_event, with_defaults
from ._handlers import GradientUpdateHandler, MetricHandler, StoppingHandler, ValidationHandler
from ._logging import LoggingHandler
from .batch_processor import BatchProcessor

__all__ = ["Estimator"]

_TRAINING, _VALIDATION = "training ", "validation "


class Estimator:
    """Trains and evaluates `net`, and tells handlers of each event.

    Args:
        train_metrics: by default the loss, and for softmax cross-entropy the accuracy.
        val_metrics: by default copies of `train_metrics`.
        initializer: initializes the net, even if it has been initialized before.
        trainer: by default SGD, with a learning rate of 0.001.
        context: those that share each batch; by default the first GPU, or else the CPU.
        val_net, val_loss: take the place of `net` and `loss` in evaluation.
    """

    logger: Any = None

    def __init__(
        self,
        net: Block,
        loss: Loss,
        train_metrics: Any = None,
        val_metrics: Any = None,
        initializer: Any = None,
        trainer: Trainer | None = None,
        context: contexts._Spec = None,
        val_net: Block | None = None,
        val_loss: Loss | None = None,
        batch_processor: BatchProcessor | None = None,
    ) -> None:
        self.net, self.val_net = net, net if val_net is None else val_net
        self.loss = _required("loss", loss, Loss)
        self.val_loss = _required("val_loss", val_loss or loss, Loss)
        processor = batch_processor or BatchProcessor()
        self.batch_processor = _required("batch_processor", processor, BatchProcessor)

        training = _metrics.listed(train_metrics) or _suggested_metrics(loss)
        validation = _metrics.listed(val_metrics) or copy.deepcopy(training)
        self._train_metrics = _named(training, _TRAINING)
        self._val_metrics = _named(validation, _VALIDATION)

        self.logger = logging.Logger("Estimator", logging.INFO)
        self.logger.addHandler(logging.StreamHandler(sys.stdout))
        default = contexts.gpu() if context is None and contexts.num_gpus() else contexts.cpu()
        self.context = contexts._parse_all(context or default)
        self._initialize(initializer)
        if trainer is None:
            warnings.warn("No trainer specified: SGD steps with a rate of 0.001", stacklevel=2)
            trainer = Trainer(net.collect_params(), "sgd", {"learning_rate": 0.001})
        self.trainer = _required("trainer", trainer, Trainer)
        self.max_epoch: int | None = None
        self.max_batch: int | None = None
        self.batch_axis = 0

    def _initialize(self, initializer: Any) -> None:
        if initializer is not None:
            self.net.initialize(initializer, self.context, force_reinit=True)
        for parameter in self.net.collect_params().values():
            if parameter._data is None and not parameter._deferred_init:
                parameter.initialize(ctx=self.context)

    @property
    def train_metrics(self) -> list[metric.EvalMetric]:
        return self._train_metrics

    @property
    def val_metrics(self) -> list[metric.EvalMetric]:
        return self._val_metrics

    def evaluate(
        self, val_data: DataLoader, batch_axis: int = 0, event_handlers: Any = None
    ) -> None:
        """Measure `val_metrics` over one epoch. The handlers cannot cut it short."""
        _required("val_data", val_data, DataLoader)
        metrics = self.val_metrics
        defaults = MetricHandler(metrics), LoggingHandler(metrics=metrics)
        audience = Audience(
            self, self._categorize_handlers(with_defaults(event_handlers, *defaults))
        )
        for each in metrics:
            each.reset()
        audience.announce("epoch_begin")
        for batch in val_data:
            self._run(self.batch_processor.evaluate_batch, batch, batch_axis, audience)
        audience.announce("epoch_end")

    def fit(
        self,
        train_data: DataLoader,
        val_data: DataLoader | None = None,
        epochs: int | None = None,
        event_handlers: Any = None,
        batches: int | None = None,
        batch_axis: int = 0,
    ) -> None:
        """Train for so many `epochs`, or so many `batches`.

        A handler that updates, measures, validates, logs or stops replaces the default of its kind.
        """
        if not len(_required("train_data", train_data, DataLoader)):
            raise ArgumentError("train_data has no batches")
        limits = [each for each in (epochs, batches) if each]
        if len(limits) != 1 or limits[0] < 1 or limits[0] % 1:
            raise ArgumentError(f"fit needs a count of either {epochs=} or {batches=}")
        self.max_epoch, self.max_batch, self.batch_axis = (
            epochs or None,
            batches or None,
            batch_axis,
        )
        handlers = self._prepare_default_handlers(val_data, event_handlers)
        audience = Audience(self, self._categorize_handlers(handlers))
        audience.announce("train_begin")
        while True:
            audience.announce("epoch_begin")
            for batch in train_data:
                if self._run(self.batch_processor.fit_batch, batch, batch_axis, audience):
                    break
            if audience.announce("epoch_end"):
                break
        audience.announce("train_end")

    # A subclass that has its own loop, or other defaults, uses these two by MXNet's names.

    _categorize_handlers = staticmethod(by_event)

    def _prepare_default_handlers(self, val_data: Any, event_handlers: Any) -> list[EventHandler]:
        handlers = with_defaults(
            event_handlers,
            StoppingHandler(),
            GradientUpdateHandler(),
            MetricHandler(self.train_metrics),
            *([] if val_data is None else [ValidationHandler(val_data, self.evaluate)]),
            LoggingHandler(metrics=self.train_metrics),
        )
        _require_measured(handlers, [*self.train_metrics, *self.val_metrics])
        return handlers

    def _run(self, process: Callable[..., Any], batch: Any, axis: int, audience: Audience) -> bool:
        """Returns whether a handler asks to end the epoch."""
        audience.announce("batch_begin", batch=batch)
        _, label, pred, loss = process(self, batch, axis)
        return audience.announce("batch_end", batch=batch, pred=pred, label=label, loss=loss)


def _required(name: str, value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise ArgumentError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")
    return value


def _require_measured(handlers: list[EventHandler], own: list[metric.EvalMetric]) -> None:
    """Refuse to log a metric that nothing updates, which would be NaN for the whole training."""
    if any(not type(each).__module__.startswith("glassnet.") for each in handlers):
        return  # a user's handler may update anything
    others = (x for each in handlers if isinstance(each, MetricHandler) for x in each.metrics)
    logged = (x for each in handlers if isinstance(each, LoggingHandler) for x in each.metrics)
    measured = {*own, *others}
    if strangers := [each.name for each in logged if each not in measured]:
        raise ArgumentError(
            f"nothing updates the metric {strangers[0]!r}; "
            "log the estimator's train_metrics or val_metrics"
        )


def _suggested_metrics(loss: Loss) -> list[metric.EvalMetric]:
    accuracy = [metric.Accuracy()] if isinstance(loss, SoftmaxCrossEntropyLoss) else []
    return [*accuracy, metric.Loss(loss.name.rstrip("0123456789"))]


def _named(metrics: list[metric.EvalMetric], phase: str) -> list[metric.EvalMetric]:
    for each in metrics:
        each.name = phase + each.name.removeprefix(_TRAINING).removeprefix(_VALIDATION)
    return metrics

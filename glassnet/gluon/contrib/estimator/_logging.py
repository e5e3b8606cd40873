"""The handler that reports progress."""

from __future__ import annotations

import math
import time
from typing import Any

from glassnet._support.errors import ArgumentError

from . import _metrics
from ._events import BatchBegin, BatchEnd, EpochBegin, EpochEnd, TrainBegin, TrainEnd


class LoggingHandler(TrainBegin, TrainEnd, EpochBegin, EpochEnd, BatchBegin, BatchEnd):
    """Logs `metrics` after each epoch and, if `log_interval` is a number, every so many batches."""

    def __init__(
        self, log_interval: int | str = "epoch", metrics: Any = None, priority: float = math.inf
    ) -> None:
        if log_interval != "epoch" and not (isinstance(log_interval, int) and log_interval > 0):
            raise ArgumentError(f"log_interval is 'epoch' or a count, not {log_interval!r}")
        self.log_interval, self.priority = log_interval, priority
        self.metrics = _metrics.listed(metrics)
        self.batch_index = self.current_epoch = self.processed_samples = 0
        self._busy = self._train_start = self._epoch_start = self._batch_start = 0.0

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.batch_index = self.current_epoch = self.processed_samples = 0
        self._train_start, self._busy = time.perf_counter(), 0.0
        epochs, batches = estimator.max_epoch, estimator.max_batch
        length = f"{batches} batches" if epochs is None else f"{epochs} epochs"
        estimator.logger.info(
            "Training %s with %s", length, type(estimator.trainer.optimizer).__name__
        )

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        seconds = time.perf_counter() - self._train_start
        self._report(estimator, f"Trained {self.current_epoch} epochs in {seconds:.0f}s")

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self._epoch_start, self.batch_index = time.perf_counter(), 0

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        seconds = time.perf_counter() - self._epoch_start
        self._report(estimator, f"[Epoch {self.current_epoch}] {seconds:.3f}s")
        self.current_epoch, self.batch_index = self.current_epoch + 1, 0

    def batch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self._batch_start = time.perf_counter()

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if isinstance(self.log_interval, int):
            self._busy += time.perf_counter() - self._batch_start
            self.processed_samples += len(kwargs["batch"][0])
            if self.batch_index % self.log_interval == 0:
                place = f"[Epoch {self.current_epoch}][Batch {self.batch_index}]"
                samples = f"[Samples {self.processed_samples}]"
                self._report(estimator, f"{place}{samples} time/interval: {self._busy:.3f}s")
                self._busy = 0.0
        self.batch_index += 1

    def _report(self, estimator: Any, heading: str) -> None:
        estimator.logger.info("%s", f"{heading} {_metrics.summary(self.metrics)}".rstrip())

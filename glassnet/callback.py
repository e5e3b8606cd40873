"""`mx.callback`: what `fit` can call at the end of a batch or an epoch.

Log lines have MXNet's layout, which users' scripts parse.
"""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable
from typing import Any

from glassnet._formats.files import FileName
from glassnet._models import checkpoints
from glassnet._models.checkpoints import BatchEndParam
from glassnet._support.errors import ArgumentError

__all__ = [
    "LogValidationMetricsCallback", "ProgressBar", "Speedometer", "do_checkpoint",
    "log_train_metric", "module_checkpoint",
]  # fmt: skip


def do_checkpoint(prefix: FileName, period: int = 1) -> Callable[..., None]:
    """An epoch's callback that saves the symbol and the parameters after every `period` epochs."""

    def save(iter_no: int, sym: Any, arg: Any, aux: Any) -> None:
        if _is_due(iter_no, period):
            checkpoints.save_checkpoint(prefix, iter_no + 1, sym, arg, aux)

    return save


def module_checkpoint(
    mod: Any, prefix: FileName, period: int = 1, save_optimizer_states: bool = False
) -> Callable[..., None]:
    """An epoch's callback that has `mod` save a checkpoint after every `period` epochs."""

    def save(iter_no: int, sym: Any = None, arg: Any = None, aux: Any = None) -> None:
        if _is_due(iter_no, period):
            mod.save_checkpoint(prefix, iter_no + 1, save_optimizer_states)

    return save


def _is_due(epoch: int, period: int) -> bool:
    return (epoch + 1) % int(max(period, 1)) == 0


def log_train_metric(period: int, auto_reset: bool = False) -> Callable[[BatchEndParam], None]:
    """A batch's callback that logs the metric every `period` batches, and may then restart it."""
    _require_positive("period", period)

    def log(param: BatchEndParam) -> None:
        if param.nbatch % period or param.eval_metric is None:
            return
        for name, value in param.eval_metric.get_name_value():
            logging.info("Iter[%d] Batch[%d] Train-%s=%f", param.epoch, param.nbatch, name, value)
        if auto_reset:
            param.eval_metric.reset_local()

    return log


class Speedometer:
    """Logs the speed and the metric every `frequent` batches. `auto_reset` restarts the metric."""

    def __init__(self, batch_size: int, frequent: int = 50, auto_reset: bool = True) -> None:
        _require_positive("frequent", frequent)
        self.batch_size, self.frequent, self.auto_reset = batch_size, frequent, auto_reset
        self.init, self.tic, self.last_count = False, 0.0, 0
        self._timed_from = 0

    def __call__(self, param: BatchEndParam) -> None:
        count = param.nbatch
        running = self.init and count >= self.last_count  # a lower count starts a new epoch
        self.init, self.last_count = True, count
        if running:
            if count % self.frequent:
                return
            seconds, samples = time.time() - self.tic, (count - self._timed_from) * self.batch_size
            self._log(param, samples / seconds if seconds > 0 else math.inf)
        self.tic, self._timed_from = time.time(), count

    def _log(self, param: BatchEndParam, speed: float) -> None:
        epoch, count, metric = param.epoch, param.nbatch, param.eval_metric
        if metric is None:
            logging.info("Iter[%d] Batch [%d]\tSpeed: %.2f samples/sec", epoch, count, speed)
            return
        values = "".join(f"\t{name}={float(value):f}" for name, value in metric.get_name_value())
        if self.auto_reset:
            metric.reset_local()
        first = count - self.frequent if self.auto_reset else 0
        logging.info(
            "Epoch[%d] Batch [%d-%d]\tSpeed: %.2f samples/sec%s", epoch, first, count, speed, values
        )


class ProgressBar:
    """Logs a bar of `length` characters, which is full after `total` batches."""

    def __init__(self, total: int, length: int = 80) -> None:
        _require_positive("total", total)
        self.total, self.bar_len = total, length

    def __call__(self, param: BatchEndParam) -> None:
        bar = "=" * round(self.bar_len * param.nbatch / self.total)
        percent = math.ceil(100 * param.nbatch / self.total)
        logging.info("[%s] %d%%\r", bar.ljust(self.bar_len, "-"), percent)


class LogValidationMetricsCallback:
    """Logs the metric at the end of an evaluation."""

    def __call__(self, param: BatchEndParam) -> None:
        for name, value in param.eval_metric.get_name_value() if param.eval_metric else ():
            logging.info("Epoch[%d] Validation-%s=%f", param.epoch, name, value)


def _require_positive(name: str, value: int) -> None:
    if value <= 0:
        raise ArgumentError(f"{name} must be positive, not {value}")

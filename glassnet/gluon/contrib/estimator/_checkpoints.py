"""The handler that saves a training, and resumes it."""

from __future__ import annotations

import os
import re
from typing import Any

from glassnet._formats import files
from glassnet._support.errors import ArgumentError
from glassnet.metric import EvalMetric

from . import _metrics
from ._events import Counting, is_due


class CheckpointHandler(Counting):
    """Saves `<model_prefix>-epoch<E>batch<B>.params` and `.states`, and a hybridized net's symbol.

    `E` counts from 0. `B` is the number of batches done at an epoch's end, and one less within it.

    Args:
        save_best: also keep `<model_prefix>-best`, from when the metric `monitor` was best.
        mode: whether `min` or `max` is best. `auto` tells by the metric's name.
        max_checkpoints: how many of those that it saves it keeps, besides the best.
        resume_from_checkpoint: start from the latest one in `model_dir`, with the next epoch, and
            count what is done towards `fit`'s `epochs` or `batches`.
    """

    def __init__(
        self,
        model_dir: files.FileName,
        model_prefix: str = "model",
        monitor: EvalMetric | None = None,
        verbose: int = 0,
        save_best: bool = False,
        mode: str = "auto",
        epoch_period: int | None = 1,
        batch_period: int | None = None,
        max_checkpoints: int = 5,
        resume_from_checkpoint: bool = False,
    ) -> None:
        self._record = _metrics.Record(monitor, mode) if save_best else None
        self.model_dir, self.model_prefix = files.file_name(model_dir), model_prefix
        self.monitor, self.verbose, self.save_best = monitor, verbose, save_best
        self.epoch_period, self.batch_period = epoch_period, batch_period
        self.max_checkpoints, self.resume_from_checkpoint = max_checkpoints, resume_from_checkpoint
        self.saved_checkpoints: list[str] = []
        os.makedirs(self.model_dir, exist_ok=True)

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        super().train_begin(estimator)
        if self._record:
            self._record.restart()
        if self.resume_from_checkpoint:
            self._resume(estimator)

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if is_due(self.current_batch + 1, self.batch_period):
            self._checkpoint(estimator)
        self.current_batch += 1

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if is_due(self.current_epoch + 1, self.epoch_period):
            self._checkpoint(estimator)
        self.current_epoch += 1

    def _path(self, name: str) -> str:
        return os.path.join(self.model_dir, f"{self.model_prefix}-{name}")

    def _checkpoint(self, estimator: Any) -> None:
        self._save(estimator, name := f"epoch{self.current_epoch}batch{self.current_batch}")
        if name not in self.saved_checkpoints:
            self.saved_checkpoints.append(name)
        while len(self.saved_checkpoints) > self.max_checkpoints:
            oldest = self._path(self.saved_checkpoints.pop(0))
            os.remove(f"{oldest}.params")
            os.remove(f"{oldest}.states")
        if self._record and self._record.is_broken():
            self._save(estimator, "best")

    def _save(self, estimator: Any, name: str) -> None:
        with files.saved_together():
            if graph := getattr(estimator.net, "_cached_graph", None):
                graph[1].save(self._path("symbol.json"))
            estimator.trainer.save_states(self._path(f"{name}.states"))
            # Resuming looks for parameters, so they come last and stand for a whole checkpoint.
            estimator.net.save_parameters(self._path(f"{name}.params"))
        if self.verbose:
            estimator.logger.info("Saved %s", self._path(name))

    def _resume(self, estimator: Any) -> None:
        pattern = re.compile(re.escape(self.model_prefix) + r"-epoch(\d+)batch(\d+)\.params")
        matches = filter(None, map(pattern.fullmatch, os.listdir(self.model_dir)))
        if not (found := [(int(each[1]), int(each[2])) for each in matches]):
            return
        epoch, batch = max(found)
        path = self._path(f"epoch{epoch}batch{batch}")
        done = {"max_epoch": epoch + 1, "max_batch": batch + is_due(batch + 1, self.batch_period)}
        for limit, count in done.items():
            if (wanted := getattr(estimator, limit)) is not None:
                if wanted <= count:
                    raise ArgumentError(
                        f"{path} has reached {limit}={wanted}: nothing is left to do"
                    )
                setattr(estimator, limit, wanted - count)
        estimator.net.load_parameters(f"{path}.params", ctx=estimator.context)
        estimator.trainer.load_states(f"{path}.states")
        self.current_epoch, self.current_batch = done.values()
        estimator.logger.info("Resumed from %s", path)

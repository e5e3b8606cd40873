"""A callback that logs to TensorBoard."""

from __future__ import annotations

import importlib
from typing import Any

from glassnet._support.errors import MXNetError

__all__ = ["LogMetricsCallback"]


class LogMetricsCallback:
    """Writes the metrics of `fit`, by epoch, as events in `logging_dir`. It needs `mxboard`."""

    def __init__(self, logging_dir: str, prefix: str | None = None) -> None:
        try:
            mxboard = importlib.import_module("mxboard")
        except ModuleNotFoundError as error:
            raise MXNetError(f"logging to TensorBoard needs mxboard: {error}") from None
        self.prefix, self.summary_writer = prefix, mxboard.SummaryWriter(logging_dir)

    def __call__(self, param: Any) -> None:
        for name, value in param.eval_metric.get_name_value() if param.eval_metric else ():
            tag = name if self.prefix is None else f"{self.prefix}-{name}"
            self.summary_writer.add_scalar(tag, value, global_step=param.epoch)

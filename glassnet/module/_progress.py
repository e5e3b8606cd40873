"""The progress bar that `fit` draws on a terminal."""

from __future__ import annotations

import contextlib
import logging
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def epoch_progress(epoch: int, total: int | None, metric: Any) -> Iterator[Callable[[], None]]:
    """Gives a function to call after each batch. Where no one is watching, it does nothing."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda: None
        return
    from tqdm import tqdm
    from tqdm.contrib.logging import logging_redirect_tqdm

    def show_metric() -> None:
        bar.set_postfix_str(", ".join(f"{n}={v:.4g}" for n, v in metric.get_global_name_value()))

    def advance() -> None:
        if bar.update():  # true only a few times a second, when the bar was redrawn
            show_metric()

    # Callbacks log while the bar is drawn, and their lines must go above it.
    streams = [getattr(handler, "stream", None) for handler in logging.getLogger().handlers]
    loggers = [logging.getLogger()] if sys.stderr in streams or sys.stdout in streams else []
    with (
        logging_redirect_tqdm(loggers),
        tqdm(desc=f"Epoch {epoch}", total=total, unit="batch") as bar,
    ):
        yield advance
        bar.total = bar.n
        show_metric()


def expected_batches(data: Any) -> int | None:
    """How long an iterator's epoch is, if it tells."""
    examples, batch_size = getattr(data, "num_data", None), getattr(data, "batch_size", None)
    return math.ceil(examples / batch_size) if examples and batch_size else None

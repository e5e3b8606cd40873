"""The six events of a training loop. A handler inherits from those that it wants to hear of."""

from __future__ import annotations

from typing import Any

from glassnet._support.errors import ArgumentError


class EventHandler:
    """Handlers hear of an event in the rising order of their `priority`, which defaults to 0."""


class TrainBegin(EventHandler):
    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called before the first epoch."""


class TrainEnd(EventHandler):
    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called after the last epoch."""


class EpochBegin(EventHandler):
    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called before each pass over the data."""


class EpochEnd(EventHandler):
    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called after each pass over the data. A true result ends the training."""


class BatchBegin(EventHandler):
    def batch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called with the keyword `batch`."""


class BatchEnd(EventHandler):
    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called with `batch`, `pred`, `label` and `loss`. A true result ends the epoch."""


_EVENTS = {
    "train_begin": TrainBegin, "train_end": TrainEnd, "epoch_begin": EpochBegin,
    "epoch_end": EpochEnd, "batch_begin": BatchBegin, "batch_end": BatchEnd,
}  # fmt: skip


class Audience:
    """The handlers of one loop: the user's, and each default of a kind that is not among those."""

    def __init__(self, estimator: Any, given: Any, *defaults: EventHandler) -> None:
        own = list(given) if isinstance(given, (list, tuple)) else [given] if given else []
        for handler in own:
            if not isinstance(handler, EventHandler):
                kinds = ", ".join(kind.__name__ for kind in _EVENTS.values())
                raise ArgumentError(f"a handler inherits from any of {kinds}, unlike {handler!r}")
        added = [each for each in defaults if not any(isinstance(h, type(each)) for h in own)]
        self._estimator = estimator
        self._handlers = sorted(own + added, key=lambda each: getattr(each, "priority", 0))

    def announce(self, event: str, **details: Any) -> bool:
        """Tell all that want to hear of `event`. Returns whether any of them asks to stop."""
        hearers = [each for each in self._handlers if isinstance(each, _EVENTS[event])]
        answers = [getattr(each, event)(self._estimator, **details) for each in hearers]
        return any(answers)


class Counting(TrainBegin, BatchEnd, EpochEnd):
    """A handler that counts the batches and the epochs of a training."""

    current_batch = current_epoch = 0

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.current_batch = self.current_epoch = 0


def is_due(count: int, period: int | None) -> bool:
    return period is not None and period > 0 and count % period == 0

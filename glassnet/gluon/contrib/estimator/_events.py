"""The six events of a training loop. A handler inherits from those that it wants to hear of."""

from __future__ import annotations

from collections.abc import Sequence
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
    "train_begin": TrainBegin, "epoch_begin": EpochBegin, "batch_begin": BatchBegin,
    "batch_end": BatchEnd, "epoch_end": EpochEnd, "train_end": TrainEnd,
}  # fmt: skip


def with_defaults(given: Any, *defaults: EventHandler) -> list[EventHandler]:
    """The user's handlers, and each default of a kind that is not among those, by priority."""
    own = list(given) if isinstance(given, (list, tuple)) else [given] if given else []
    for handler in own:
        if not isinstance(handler, EventHandler):
            kinds = ", ".join(kind.__name__ for kind in _EVENTS.values())
            raise ArgumentError(f"a handler inherits from any of {kinds}, unlike {handler!r}")
    added = [each for each in defaults if not any(isinstance(h, type(each)) for h in own)]
    return sorted(own + added, key=lambda each: getattr(each, "priority", 0))


def by_event(handlers: Sequence[EventHandler]) -> list[list[EventHandler]]:
    """Those that want to hear of each event, in the order of the events."""
    return [[each for each in handlers if isinstance(each, kind)] for kind in _EVENTS.values()]


class Audience:
    """The handlers of one loop, as `by_event` lists them."""

    def __init__(self, estimator: Any, hearers: Sequence[Sequence[EventHandler]]) -> None:
        self._estimator, self._hearers = estimator, dict(zip(_EVENTS, hearers))

    def announce(self, event: str, **details: Any) -> bool:
        """Tell all that want to hear of `event`. Returns whether any of them asks to stop."""
        answers = [
            getattr(each, event)(self._estimator, **details) for each in self._hearers[event]
        ]
        return any(answers)


class Counting(TrainBegin, BatchEnd, EpochEnd):
    """A handler that counts the batches and the epochs of a training."""

    current_batch = current_epoch = 0

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.current_batch = self.current_epoch = 0


def is_due(count: int, period: int | None) -> bool:
    return period is not None and period > 0 and count % period == 0

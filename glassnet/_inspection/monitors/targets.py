"""Lends a debugging monitor to an executor or a module for the length of a `with` block."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

from glassnet._support.errors import ArgumentError
from glassnet.executor import Executor
from glassnet.executor._programs import Observer, SharedState
from glassnet.graph.network.sources import Watch
from glassnet.module import BaseModule, BucketingModule, SequentialModule
from glassnet.runtime.plans.reports import Statistics

Target = Executor | BaseModule


@contextlib.contextmanager
def statistics(
    target: Target, pattern: str = "", monitor_all: bool = False
) -> Iterator[list[Statistics]]:
    """Give a list that receives the statistics of each tensor that `target` computes.

    They are computed inside the plan, and change no bit of any result.

    Args:
        target: an executor, or a bound module.
        pattern: a regular expression that must match from the start of a tensor's name.
        monitor_all: summarise the operators' inputs and weights as well as their outputs.
    """
    rows: list[Statistics] = []
    watch = Watch(regular_expression(pattern).match, bool(monitor_all), summarize=True)
    with watching(target, lambda: Observer(lambda _, row: rows.append(row), watch)):
        yield rows


def regular_expression(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, TypeError) as error:
        raise ArgumentError(f"{pattern!r} is not a regular expression: {error}") from None


class _Loan:
    """Stands in for a monitor, and remembers whom it displaces."""

    def __init__(self, make_observer: Callable[[], Observer]) -> None:
        self._make_observer = make_observer
        self._displaced: dict[SharedState, Observer | None] = {}

    def install(self, executor: Executor) -> None:
        shared = executor._shared
        if shared in self._displaced:
            return
        if shared.is_debugged:
            raise ArgumentError("debugging monitors do not nest: use one after the other")
        self._displaced[shared] = shared.observer
        shared.observer, shared.is_debugged = self._make_observer(), True

    def end(self) -> None:
        for shared, observer in self._displaced.items():
            shared.observer, shared.is_debugged = observer, False


@contextlib.contextmanager
def watching(target: Target, make_observer: Callable[[], Observer]) -> Iterator[None]:
    """Give each executor of `target` an observer. The user's own monitor rests meanwhile."""
    if not isinstance(target, (Executor, BaseModule)):
        raise ArgumentError(f"expected an executor or a module, not {type(target).__name__}")
    loan: Any = _Loan(make_observer)
    monitors = {module: getattr(module, "_monitor", None) for module in _modules(target)}
    try:
        if isinstance(target, Executor):
            loan.install(target)
        else:
            target.install_monitor(loan)
        yield
    finally:
        loan.end()
        _restore(target, loan, monitors, None)


def _parts(target: Target) -> list[Any]:
    if isinstance(target, BucketingModule):
        return list(target._buckets.values())
    return list(target._modules) if isinstance(target, SequentialModule) else []


def _modules(target: Target) -> Iterator[Target]:
    yield target
    for part in _parts(target):
        yield from _modules(part)


def _restore(module: Any, loan: _Loan, monitors: dict[Target, Any], inherited: Any) -> None:
    """Put back the monitors that modules pass on to new executors. New buckets get theirs now."""
    monitor = monitors.get(module, inherited)
    if getattr(module, "_monitor", None) is loan:
        module._monitor = monitor
        if module not in monitors and monitor is not None:
            module.install_monitor(monitor)
    for part in _parts(module):
        _restore(part, loan, monitors, monitor)

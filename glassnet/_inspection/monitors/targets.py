"""Lends a debugging monitor to whatever runs a network, for the length of a `with` block."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

from glassnet._inspection.monitors import blocks
from glassnet._models.predictor import Predictor
from glassnet._support.errors import ArgumentError
from glassnet.context import cpu
from glassnet.executor import Executor
from glassnet.executor._programs import Observer, SharedState
from glassnet.gluon import Block
from glassnet.graph.network.nodes import Tap
from glassnet.graph.network.sources import Watch
from glassnet.module import BaseModule, BucketingModule, SequentialModule
from glassnet.ndarray import NDArray
from glassnet.runtime.plans.reports import Report, Statistics

Target = Executor | BaseModule | Predictor | Block

_NO_NESTING = "debugging monitors do not nest: use one after the other"


@contextlib.contextmanager
def statistics(
    target: Target, pattern: str = "", monitor_all: bool = False, inside_loops: bool = False
) -> Iterator[list[Statistics]]:
    """Give a list that receives the statistics of each tensor that `target` computes.

    They are computed inside the plan, and change no bit of any result.

    Args:
        target: a loaded model, a Gluon block, an executor, or a bound module.
        pattern: a regular expression that must match from the start of a tensor's name.
        monitor_all: summarise the operators' inputs and weights as well as their outputs.
        inside_loops: also summarise what each step of a loop, and a branch, computes.
    """
    rows: list[Statistics] = []
    watch = Watch(
        regular_expression(pattern).match, bool(monitor_all), summarize=True, real=True,
        inside_loops=bool(inside_loops),
    )  # fmt: skip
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
            raise ArgumentError(_NO_NESTING)
        self._displaced[shared] = shared.observer
        shared.observer, shared.is_debugged = self._make_observer(), True

    def end(self) -> None:
        for shared, observer in self._displaced.items():
            shared.observer, shared.is_debugged = observer, False


def watching(
    target: Target, make_observer: Callable[[], Observer]
) -> contextlib.AbstractContextManager[None]:
    """Have an observer hear of the runs of `target`. The user's own monitor rests meanwhile."""
    if isinstance(target, (Executor, BaseModule)):
        return _watching_executors(target, make_observer)
    if isinstance(target, (Predictor, Block)):
        return _watching_calls(target, make_observer())
    kinds = "a loaded model, a Gluon block, an executor or a module"
    raise ArgumentError(f"expected {kinds}, not {type(target).__name__}")


@contextlib.contextmanager
def _watching_calls(target: Predictor | Block, observer: Observer) -> Iterator[None]:
    networks = [target] if isinstance(target, Predictor) else blocks.compiled_parts(target)
    if any(each._listener for each in networks):
        raise ArgumentError(_NO_NESTING)
    starts_run: Callable[[Any], object] = observer.joins
    watch, is_listening = observer.watch, True

    def report(tap: Tap, heard: Any) -> None:
        if is_listening:  # a backward pass may come after the block
            observer.report(tap, heard if watch.summarize else NDArray._wrap(heard, cpu()))

    def listen() -> tuple[Watch, Report]:
        starts_run(target)
        return watch, report

    with contextlib.ExitStack() as stack:
        if isinstance(target, Block):
            stack.enter_context(blocks.borders_reported(target, listen))
        try:
            for each in networks:
                each._listener = listen
            yield
        finally:
            is_listening = False
            for each in networks:
                vars(each).pop("_listener", None)


@contextlib.contextmanager
def _watching_executors(
    target: Executor | BaseModule, make_observer: Callable[[], Observer]
) -> Iterator[None]:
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


def _parts(target: object) -> list[Any]:
    if isinstance(target, BucketingModule):
        return list(target._buckets.values())
    return list(target._modules) if isinstance(target, SequentialModule) else []


def _modules(target: object) -> Iterator[object]:
    yield target
    for part in _parts(target):
        yield from _modules(part)


def _restore(module: Any, loan: _Loan, monitors: dict[object, Any], inherited: Any) -> None:
    """Put back the monitors that modules pass on to new executors. New buckets get theirs now."""
    monitor = monitors.get(module, inherited)
    if getattr(module, "_monitor", None) is loan:
        module._monitor = monitor
        if module not in monitors and monitor is not None:
            module.install_monitor(monitor)
    for part in _parts(module):
        _restore(part, loan, monitors, monitor)

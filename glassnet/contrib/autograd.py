"""The forerunner of `mx.autograd`, in which training and recording are one mode."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from glassnet import autograd
from glassnet.autograd import mark_variables
from glassnet.ndarray import NDArray, _tape, zeros_like

__all__ = [
    "TrainingStateScope", "backward", "compute_gradient", "grad", "grad_and_loss", "mark_variables",
    "set_is_training", "test_section", "train_section",
]  # fmt: skip


def set_is_training(is_train: bool) -> bool:
    """Start or stop both training and recording. Returns the setting before."""
    autograd.set_recording(is_train)
    return autograd.set_training(is_train)


class TrainingStateScope(_tape.ModeChange):
    """A `with` block that trains and records, or does neither."""

    def __init__(self, enter_state: bool) -> None:
        super().__init__(enter_state, enter_state)


def train_section() -> AbstractContextManager[Any]:
    return TrainingStateScope(True)


def test_section() -> AbstractContextManager[Any]:
    return TrainingStateScope(False)


def backward(outputs: Sequence[NDArray], out_grads: Any = None, retain_graph: bool = False) -> None:
    """Fill the gradients of the marked variables."""
    autograd.backward(outputs, out_grads, retain_graph)


def compute_gradient(outputs: Sequence[NDArray]) -> None:
    backward(outputs)


def grad_and_loss(
    func: Callable[..., Any], argnum: int | Sequence[int] | None = None
) -> Callable[..., tuple[list[NDArray], Any]]:
    """A function that gives the gradients of all arguments or those at `argnum`, and the result."""
    chosen = [argnum] if isinstance(argnum, int) else argnum

    @functools.wraps(func)
    def differentiated(*args: Any) -> tuple[list[NDArray], Any]:
        variables = list(args) if chosen is None else [args[position] for position in chosen]
        gradients = [zeros_like(each) for each in variables]
        mark_variables(variables, gradients)
        with train_section():
            result = func(*args)
        backward(result)
        return gradients, result

    return differentiated


def grad(
    func: Callable[..., Any], argnum: int | Sequence[int] | None = None
) -> Callable[..., list[NDArray]]:
    """`grad_and_loss`, without the result."""
    both = grad_and_loss(func, argnum)
    return functools.wraps(func)(lambda *args: both(*args)[0])

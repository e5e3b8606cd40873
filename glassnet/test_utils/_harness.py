"""What surrounds a test: its context, environment, repetitions and input."""

from __future__ import annotations

import contextlib
import functools
import os
import platform
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from glassnet import context, util
from glassnet._support.errors import ArgumentError
from glassnet.context import Context
from glassnet.io import DataBatch, DataIter

__all__ = [
    "DummyIter", "assert_exception", "default_context", "default_dtype", "discard_stderr",
    "environment", "has_tvm_ops", "is_aarch64_run", "is_cd_run", "is_op_runnable", "list_gpus",
    "retry", "set_default_context",
]  # fmt: skip


def default_context() -> Context:
    return context.current_context()


def set_default_context(ctx: context._Spec) -> None:
    Context.default_ctx = ctx


def default_dtype() -> type[np.float32]:
    return np.float32


def list_gpus() -> range:
    """The numbers of the GPUs that can be used."""
    return range(context.num_gpus())


def is_aarch64_run() -> bool:
    return platform.machine() == "aarch64"


def is_cd_run() -> bool:
    """Whether `CD_JOB` says that this is a delivery pipeline's run."""
    return os.environ.get("CD_JOB") == "1"


def has_tvm_ops() -> bool:
    """Whether some operators come from TVM, which none does."""
    return False


def is_op_runnable() -> bool:
    """Whether the operators that MXNet may take from TVM run here, which all do."""
    return True


class DummyIter(DataIter):
    """The first batch of `real_iter` for ever, to time a network without its input."""

    def __init__(self, real_iter: Any) -> None:
        super().__init__(real_iter.batch_size)
        self.real_iter = real_iter
        self.provide_data, self.provide_label = real_iter.provide_data, real_iter.provide_label
        try:
            self.the_batch: DataBatch = next(real_iter)
        except StopIteration:
            raise ArgumentError("the iterator has no batch left to repeat") from None

    def next(self) -> DataBatch:
        return self.the_batch


def assert_exception(
    f: Callable[..., object], exception_type: type[BaseException], *args: Any, **kwargs: Any
) -> None:
    """Fail unless `f(*args, **kwargs)` raises `exception_type`."""
    try:
        f(*args, **kwargs)
    except exception_type:
        return
    raise AssertionError(f"{f} did not raise {exception_type}")


def retry(n: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator that gives a test with random input `n` attempts to pass its assertions."""
    if n < 1:
        raise ArgumentError(f"a test needs at least one attempt, not {n}")

    def decorate(test: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(test)
        def attempt(*args: Any, **kwargs: Any) -> Any:
            for _ in range(n - 1):
                with contextlib.suppress(AssertionError):
                    return test(*args, **kwargs)
            return test(*args, **kwargs)

        return attempt

    return decorate


@contextlib.contextmanager
def environment(*args: Any) -> Iterator[None]:
    """Set variables for a while, given a name and a value or a dictionary. None removes one."""
    if len(args) not in (1, 2):
        raise ArgumentError("environment takes a name and a value, or a dictionary of them")
    wanted = {args[0]: args[1]} if len(args) == 2 else dict(args[0])
    earlier = {name: util.getenv(name) for name in wanted}
    try:
        for name, value in wanted.items():
            util.setenv(name, value)
        yield
    finally:
        for name, value in earlier.items():
            util.setenv(name, value)


@contextlib.contextmanager
def discard_stderr() -> Iterator[None]:
    """Silence `sys.stderr` for a while."""
    with open(os.devnull, "w", encoding="utf-8") as nowhere, contextlib.redirect_stderr(nowhere):
        yield

"""Odds and ends that libraries import. NumPy semantics can be asked about, but not turned on."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from glassnet import context
from glassnet._support.errors import not_supported_yet

__all__ = [
    "get_gpu_count", "get_gpu_memory", "getenv", "is_np_array", "is_np_shape", "makedirs",
    "np_array", "np_shape", "reset_np", "set_module", "set_np", "set_np_shape", "setenv", "use_np",
    "use_np_array", "use_np_shape",
]  # fmt: skip

_T = TypeVar("_T")

_turn_on = not_supported_yet("NumPy semantics (mx.np, mx.npx)", "use mx.nd and mx.sym")


def makedirs(d: str) -> None:
    """Make a folder and its parents, unless they exist."""
    os.makedirs(os.path.expanduser(d), exist_ok=True)


def get_gpu_count() -> int:
    return context.num_gpus()


def get_gpu_memory(gpu_dev_id: int) -> tuple[int, int]:
    """The free and the total bytes of a GPU."""
    return context.gpu_memory_info(gpu_dev_id)


def getenv(name: str) -> str | None:
    return os.environ.get(name)


def setenv(name: str, value: str | None) -> None:
    """Set an environment variable, or remove it with None."""
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def set_module(module: str | None) -> Callable[[_T], _T]:
    """A decorator that has a function or class name `module` as its home."""

    def decorate(definition: _T) -> _T:
        definition.__module__ = module or definition.__module__
        return definition

    return decorate


def is_np_shape() -> bool:
    """Whether shapes follow NumPy's rules, which they never do."""
    return False


def is_np_array() -> bool:
    """Whether Gluon makes `mx.np` arrays, which it never does."""
    return False


def set_np(shape: bool = True, array: bool = True) -> None:
    """Not supported yet, unless it turns both off."""
    if shape or array:
        _turn_on()


def reset_np() -> None:
    """Turn NumPy semantics off."""
    set_np(shape=False, array=False)


def set_np_shape(active: bool) -> bool:
    """Not supported yet, unless `active` is false. Returns the earlier setting."""
    set_np(shape=active, array=False)
    return is_np_shape()


@contextlib.contextmanager
def np_shape(active: bool = True) -> Iterator[None]:
    """Not supported yet, unless `active` is false."""
    set_np(shape=active, array=False)
    yield


@contextlib.contextmanager
def np_array(active: bool = True) -> Iterator[None]:
    """Not supported yet, unless `active` is false."""
    set_np(shape=False, array=active)
    yield


def use_np(func: Any) -> Any:
    """Not supported yet. What it decorates says so on use, so that a library still imports."""
    if isinstance(func, type):
        func.__init__ = use_np(func.__init__)  # type: ignore[misc]
        return func
    return functools.wraps(func)(lambda *args, **kwargs: _turn_on())


use_np_array = use_np_shape = use_np

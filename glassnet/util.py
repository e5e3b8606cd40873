"""The switches for NumPy's semantics, and odds and ends that libraries import."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar, cast

from glassnet import context
from glassnet._support.semantics import Semantics, semantics

__all__ = [
    "get_gpu_count", "get_gpu_memory", "getenv", "is_np_array", "is_np_shape", "makedirs",
    "np_array", "np_shape", "reset_np", "set_module", "set_np", "set_np_shape", "setenv", "use_np",
    "use_np_array", "use_np_shape",
]  # fmt: skip

_T = TypeVar("_T")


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
    """Whether shapes follow NumPy's rules: `()` is a scalar's, and an unknown size is -1."""
    return semantics.shape


def is_np_array() -> bool:
    """Whether Gluon, its loaders and `mx.image` make `mx.np` arrays."""
    return semantics.array


def set_np(shape: bool = True, array: bool = True) -> None:
    """Turn NumPy's shapes and arrays on or off, for this thread."""
    if array and not shape:
        raise ValueError("mx.np arrays need NumPy's shapes: array=True goes with shape=True")
    semantics.array = bool(array)
    set_np_shape(shape)


def reset_np() -> None:
    """Turn NumPy's shapes and arrays off."""
    set_np(shape=False, array=False)


def set_np_shape(active: bool | int) -> bool:
    """Turn NumPy's shapes on or off; with 2, on for all threads. Returns the earlier setting."""
    if semantics.array and not active:
        raise ValueError("mx.np arrays need NumPy's shapes; reset_np() turns both off")
    before, semantics.shape = semantics.shape, bool(active)
    if active != 1:
        Semantics.shape = bool(active)
    return before


class _Scope:
    """Changes one of this thread's `semantics` for a `with` block."""

    def __init__(self, flag: str, active: bool) -> None:
        self._flag, self._active = flag, bool(active)
        self._before: list[bool] = []

    def __enter__(self) -> _Scope:
        self._before.append(getattr(semantics, self._flag))
        setattr(semantics, self._flag, self._active)
        return self

    def __exit__(self, *exception: object) -> None:
        setattr(semantics, self._flag, self._before.pop())


class _NumpyArrayScope(_Scope):
    """MXNet's own tests know it by this name."""

    def __init__(self, is_np_array: bool) -> None:
        super().__init__("array", is_np_array)
        self._is_np_array = is_np_array


def np_shape(active: bool = True) -> _Scope:
    """A `with` block in which shapes follow NumPy's rules, or do not."""
    return _Scope("shape", active)


def np_array(active: bool = True) -> _Scope:
    """A `with` block in which Gluon makes `mx.np` arrays, or does not."""
    return _NumpyArrayScope(active)


def use_np_shape(func: _T) -> _T:
    """Have a function, or every method of a class, run inside `np_shape()`."""
    return cast("_T", _inside(np_shape, func))


def use_np_array(func: _T) -> _T:
    """Have a function, or every method of a class, run inside `np_array()`."""
    return cast("_T", _inside(np_array, func))


def use_np(func: _T) -> _T:
    """`use_np_shape` and `use_np_array` together."""
    return use_np_shape(use_np_array(func))


def _inside(scope: Callable[[], _Scope], definition: Any) -> Any:
    if isinstance(definition, type):
        for name in dir(definition):
            member = inspect.getattr_static(definition, name, None)
            if isinstance(member, (FunctionType, property, staticmethod, classmethod)):
                setattr(definition, name, _inside(scope, member))
        return definition
    if isinstance(definition, property):
        return definition.getter(_inside(scope, definition.fget))
    if isinstance(definition, (staticmethod, classmethod)):
        return type(definition)(_inside(scope, definition.__func__))
    if not callable(definition):
        raise TypeError(f"this decorates a function or a class, not {type(definition).__name__}")

    @functools.wraps(definition)
    def scoped(*args: Any, **kwargs: Any) -> Any:
        with scope():
            return definition(*args, **kwargs)

    return scoped

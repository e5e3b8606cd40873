"""Optimizers and schedulers in saved files, where they are a class's name and some attributes.

Only a subclass that the program has defined already can be named. Nothing is imported or called.
"""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.lr_scheduler import LRScheduler
from glassnet.ndarray.ndarray import NDArray

from ._base import Optimizer

KINDS = Optimizer, LRScheduler
_BUILT_IN = "glassnet"


def class_name(klass: type) -> tuple[str, str]:
    """A class's module and name. Built-in ones share a module, so that they are free to move."""
    built_in = klass.__module__.partition(".")[0] == _BUILT_IN
    return _BUILT_IN if built_in else klass.__module__, klass.__qualname__


def attributes_of(instance: Optimizer | LRScheduler) -> dict[str, Any]:
    return instance.__getstate__() if isinstance(instance, Optimizer) else vars(instance)


def find_class(module: str, name: str) -> type:
    wanted = (_BUILT_IN if module.partition(".")[0] == "mxnet" else module), name
    found = [klass for kind in KINDS for klass in _family(kind) if class_name(klass) == wanted]
    if not found:
        raise MXNetError(
            f"it holds a {f'{module}.{name}'[:200]!r}, which is not allowed: only arrays, plain "
            "values, and optimizers and schedulers that this program has defined are read"
        )
    return found[-1]  # the latest, if it was defined again


def rebuild(klass: type, attributes: Mapping[str, Any]) -> Any:
    instance: Any = object.__new__(klass)
    # Older files lack some attributes.
    usual = _built_in(klass)() if issubclass(klass, Optimizer) else LRScheduler()
    vars(instance).update(vars(usual) | dict(attributes))
    return instance


def require_usable(optimizer: Optimizer) -> None:
    """Refuse what would fail at the first update. MXNet's files have no checksum to show damage."""
    tables = optimizer._index_update_count, *optimizer._all_index_update_counts.values()
    counts = optimizer.num_update, *(count for table in tables for count in table.values())
    if not all(isinstance(count, numbers.Real) and not count < 0 for count in counts):
        raise MXNetError("it is damaged: a count of updates is negative, or not a number")
    if not ((scheduler := optimizer.lr_scheduler) is None or callable(scheduler)):
        raise MXNetError("it is damaged: its scheduler cannot be called")
    for instance in optimizer, scheduler:
        if (klass := type(instance)) is _built_in(klass):
            _require_like(instance, _default_like(instance))


def _default_like(instance: Any) -> Any:
    """A new instance with the same required arguments, which its constructor checks."""
    parameters = inspect.signature(type(instance)).parameters.values()
    required = (p for p in parameters if p.default is p.empty and p.kind is not p.VAR_KEYWORD)
    try:
        return type(instance)(**{each.name: getattr(instance, each.name) for each in required})
    except MXNetError as error:
        raise MXNetError(f"it is damaged: {error}") from None


def _require_like(instance: Any, model: Any) -> None:
    for name, usual in vars(model).items():
        value = getattr(instance, name)
        for kinds in (dict,), (numbers.Real, np.bool_, NDArray, type(None)):
            if usual is not None and isinstance(usual, kinds) and not isinstance(value, kinds):
                raise MXNetError(f"it is damaged: its {name} is a {type(value).__name__}")


def _built_in(klass: type) -> Any:
    """The nearest of its bases that is glassnet's own, if any."""
    return next((base for base in klass.__mro__ if class_name(base)[0] == _BUILT_IN), None)


def _family(klass: type[object]) -> Iterator[type]:
    yield klass
    for child in klass.__subclasses__():
        yield from _family(child)

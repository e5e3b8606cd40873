"""Optimizers and schedulers in saved files, where they are a class's name and some attributes.

Only a subclass that the program has defined already can be named. Nothing is imported or called.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from glassnet.graph.errors import MXNetError
from glassnet.lr_scheduler import LRScheduler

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
    if issubclass(klass, Optimizer):  # older files lack some attributes
        built_in = next(base for base in klass.__mro__ if class_name(base)[0] == _BUILT_IN)
        vars(instance).update(vars(built_in()))
    vars(instance).update(attributes)
    return instance


def _family(klass: type[object]) -> Iterator[type]:
    yield klass
    for child in klass.__subclasses__():
        yield from _family(child)

"""Lets a process fork at any moment, whatever its other threads are doing.

Only the forking thread lives on in the child, so a lock that another one held would stay held for
good. Beside glassnet's own, Python has such locks for imports and for cached properties.
"""

from __future__ import annotations

import _imp
import functools
import importlib
import logging  # noqa: F401  an import may need its lock, so it must take that after `_settle` ran
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any

_LONGEST_WAIT = 60
"""Seconds. The forking thread may itself be what an import is waiting for."""

_locks: weakref.WeakSet[Any] = weakref.WeakSet()

register: Callable[..., None] = getattr(os, "register_at_fork", lambda **hooks: None)
"""`os.register_at_fork`, which has nothing to do on a system that cannot fork."""


def lock() -> threading.RLock:
    """A reentrant lock that no other thread holds in a child. Its work must bear being redone."""
    _locks.add(made := threading.RLock())
    return made


def _is_own(module: str) -> bool:
    return module.partition(".")[0] == "glassnet"


def _settle() -> None:
    """Wait until none of glassnet's modules is half imported, and let no new import start."""
    deadline = time.monotonic() + _LONGEST_WAIT
    _imp.acquire_lock()
    while _is_importing() and time.monotonic() < deadline:
        _imp.release_lock()
        try:
            time.sleep(0.001)
        finally:
            _imp.acquire_lock()


def _is_importing() -> bool:
    under_way = getattr(importlib._bootstrap, "_module_locks", {}).copy()
    found = (reference() for name, reference in under_way.items() if _is_own(name))
    return any(each is not None and each.owner != threading.get_ident() for each in found)


def _property_locks() -> Iterator[Any]:
    """Before Python 3.12, all instances of a class share a lock for each cached property."""
    for name, module in list(sys.modules.items()) if sys.version_info < (3, 12) else ():
        for klass in vars(module).values() if _is_own(name) else ():
            for member in vars(klass).values() if isinstance(klass, type) else ():
                if isinstance(member, functools.cached_property):
                    yield vars(member)["lock"]


def _free_locks() -> None:
    _imp.release_lock()
    for each in (*_locks, *_property_locks()):
        if each.acquire(blocking=False):
            each.release()
        else:
            each._at_fork_reinit()


register(before=_settle, after_in_parent=_imp.release_lock, after_in_child=_free_locks)

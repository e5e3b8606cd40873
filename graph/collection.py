"""Keeps Python's cycle collector out of work that makes many objects and frees few."""

from __future__ import annotations

import contextlib
import gc
import os
from collections.abc import Iterator

_MANY = 10_000
_is_paused = False


@contextlib.contextmanager
def without_collections() -> Iterator[None]:
    """Also a decorator. The collector would only scan the growing graph again and again."""
    global _is_paused
    if not gc.isenabled():  # by the user, or by a call that will enable it again
        yield
        return
    try:
        _is_paused = True
        gc.disable()
        yield
        if gc.get_count()[0] > _MANY:
            gc.collect(1)  # one scan makes them old, which would otherwise take two
    finally:
        _resume()


def _resume() -> None:
    global _is_paused
    gc.enable()
    _is_paused = False


# The thread that would have resumed it does not live on in a forked child.
os.register_at_fork(after_in_child=lambda: _resume() if _is_paused else None)

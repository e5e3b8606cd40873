"""Keeps Python's cycle collector out of work that makes many objects and frees few."""

from __future__ import annotations

import contextlib
import gc
import sys
from collections.abc import Iterator

from glassnet._support import forking

_MANY = 10_000
_FEWEST_PAUSES = 8
"""Between full collections. One graph needs several, and all that they make lives on."""
_is_paused = False
_budget, _spent = 200_000, 0
"""How many objects may grow old between full collections, and how many have."""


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
            _make_old()
    finally:
        _resume()


def _make_old() -> None:
    """Move the new objects to the oldest generation, which would otherwise take two scans.

    The collector does not count them towards its next full collection, so that is done here.
    """
    global _budget, _spent
    if gc.get_freeze_count() > _MANY:  # what the user has frozen must stay so
        return
    _spent += min(gc.get_count()[0], _budget // _FEWEST_PAUSES)
    if _spent > _budget:
        gc.collect()
        _budget, _spent = sys.getallocatedblocks() // 4, 0
    else:
        gc.freeze()
        gc.unfreeze()


def _resume() -> None:
    global _is_paused
    gc.enable()
    _is_paused = False


# The thread that would have resumed it does not live on in a forked child.
forking.register(after_in_child=lambda: _resume() if _is_paused else None)

"""Keeps Python's cycle collector out of work that makes many objects and frees few."""

from __future__ import annotations

import contextlib
import gc
import os
import sys
from collections.abc import Iterator

_MANY = 10_000
_is_paused = False
_unscanned = 0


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
    """Move the new objects to the oldest generation without a scan, as few of them are in cycles.

    The collector does not count them towards its next full collection. So one is made here, once
    they outnumber all that is alive: by then most have gone, and the scan is short.
    """
    global _unscanned
    _unscanned += gc.get_count()[0]
    if gc.get_freeze_count() > _MANY:  # what the user has frozen must stay so
        return
    if _unscanned > sys.getallocatedblocks():
        _unscanned = 0
        gc.collect()
    else:
        gc.freeze()
        gc.unfreeze()


def _resume() -> None:
    global _is_paused
    gc.enable()
    _is_paused = False


# The thread that would have resumed it does not live on in a forked child.
os.register_at_fork(after_in_child=lambda: _resume() if _is_paused else None)

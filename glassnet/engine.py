"""MXNet's hints on how to queue operators. glassnet runs each at once, so they change nothing."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

__all__ = ["bulk", "set_bulk_size"]

_bulk_size = 0


def set_bulk_size(size: int) -> int:
    """Note how many operators may be queued as one, and return the earlier number."""
    global _bulk_size
    earlier, _bulk_size = _bulk_size, size
    return earlier


@contextlib.contextmanager
def bulk(size: int) -> Iterator[None]:
    """`set_bulk_size` for the length of a `with` block."""
    earlier = set_bulk_size(size)
    try:
        yield
    finally:
        set_bulk_size(earlier)

"""Whether a thread has asked for NumPy's shapes, and for `mx.np` arrays from Gluon."""

from __future__ import annotations

import threading
from typing import Any, TypeVar

T = TypeVar("T")


class Semantics(threading.local):
    """The class's own attributes are what a thread starts with."""

    shape = False
    array = False


semantics = Semantics()


def as_asked(value: T) -> T:
    """An NDArray or a Symbol, in the class of `mx.np` if this thread has asked for that."""
    tensor: Any = value
    return tensor.as_np_ndarray() if semantics.array else value

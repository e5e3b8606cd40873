"""Sparse arrays, which are not supported yet. `mx.nd.load` reads saved ones as dense arrays."""

from typing import NoReturn


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"mx.nd.sparse.{name}: sparse arrays are not supported yet")

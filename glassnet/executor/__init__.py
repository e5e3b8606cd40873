"""Executors: a symbol bound to arrays."""

from ._executor import Executor

__all__ = ["Executor"]

"""Automatic names for symbols."""

from __future__ import annotations

import threading

__all__ = ["NameManager", "Prefix"]


class _HasCurrent(type):
    @property
    def current(cls) -> NameManager:
        """The manager that names this thread's new symbols."""
        return _scope.managers[-1]

    @current.setter
    def current(cls, manager: NameManager) -> None:
        _scope.managers[-1] = manager


class NameManager(metaclass=_HasCurrent):
    """Numbers unnamed symbols by kind: `relu0`, `relu1`. Each `with` block counts afresh."""

    def __init__(self) -> None:
        self._counter: dict[str, int] = {}

    def get(self, name: str | None, hint: str) -> str:
        """`name` if there is one, or else the next name that starts with `hint`."""
        if name:
            return name
        number = self._counter.get(hint, 0)
        self._counter[hint] = number + 1
        return f"{hint}{number}"

    def __enter__(self) -> NameManager:
        _scope.managers.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _scope.managers.pop()


class Prefix(NameManager):
    """Puts `prefix` before the name, given or automatic, of each operator made in its block."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix

    def get(self, name: str | None, hint: str) -> str:
        return self._prefix + super().get(name, hint)


class _Managers(threading.local):
    def __init__(self) -> None:
        self.managers = [NameManager()]


_scope = _Managers()

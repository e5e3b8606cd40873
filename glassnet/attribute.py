"""Attributes that apply to every symbol made in a block."""

from __future__ import annotations

import threading
from collections.abc import Mapping

from glassnet._support.errors import ArgumentError

__all__ = ["AttrScope"]


class _HasCurrent(type):
    @property
    def current(cls) -> AttrScope:
        """The attributes of all the blocks that this thread is in."""
        return _scope.nested[-1]

    @current.setter
    def current(cls, scope: AttrScope) -> None:
        _scope.nested[-1] = scope


class AttrScope(metaclass=_HasCurrent):
    """Symbols made inside `with AttrScope(lr_mult="0.1"):` get these attributes.

    Inner blocks override outer ones, and a symbol's own attributes override both.
    """

    def __init__(self, **kwargs: str) -> None:
        self._attr = _require_text(kwargs)

    def get(self, attr: Mapping[str, str] | None) -> dict[str, str]:
        """This scope's attributes, overridden by `attr`."""
        return {**self._attr, **(attr or {})}

    def __enter__(self) -> AttrScope:
        _scope.nested.append(AttrScope(**AttrScope.current.get(self._attr)))
        return self

    def __exit__(self, *exception: object) -> None:
        _scope.nested.pop()


def _require_text(attributes: dict[str, str]) -> dict[str, str]:
    for key, value in attributes.items():
        if not isinstance(value, str):
            raise ArgumentError(f"the attribute {key} must be text, not {type(value).__name__}")
    return attributes


class _Attributes(threading.local):
    def __init__(self) -> None:
        self.nested = [AttrScope()]


_scope = _Attributes()

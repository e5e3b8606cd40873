"""Gives blocks their prefixes."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

from glassnet.name import NameManager, Prefix

from .parameter import ParameterDict


class NameScope:
    """Inside it, new blocks and symbols get a block's prefix, and blocks are numbered afresh."""

    def __init__(self, prefix: str, params: ParameterDict, is_transparent: bool) -> None:
        self.prefix, self.params, self._is_transparent = prefix, params, is_transparent
        self.numbers = NameManager()

    def __enter__(self) -> NameScope:
        if not self._is_transparent:
            _open.scopes.append((self, Prefix(self.prefix).__enter__()))
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._is_transparent:
            _open.scopes.pop()[1].__exit__()


def place(prefix: str | None, shared: ParameterDict | None, hint: str) -> tuple[str, ParameterDict]:
    """The whole prefix of a block that is made now, and its empty table of parameters."""
    outer = _open.scopes[-1][0] if _open.scopes else None
    if prefix is None:
        prefix = (outer.numbers if outer else NameManager.current).get(None, hint) + "_"
    if shared is not None:
        params = ParameterDict(shared.prefix, shared)
    elif outer is not None:
        params = ParameterDict(outer.params.prefix + prefix, outer.params._shared)
    else:
        params = ParameterDict(prefix)
    return (outer.prefix if outer else "") + prefix, params


@contextlib.contextmanager
def one_graph() -> Iterator[None]:
    """All symbols that are made in this block belong together."""
    outer, _open.graph = _open.graph, object()
    try:
        yield
    finally:
        _open.graph = outer


def current_graph() -> object:
    """Stands for the graph being built. Outside `one_graph`, each name manager has its own."""
    return _open.graph or NameManager.current


class _Open(threading.local):
    def __init__(self) -> None:
        self.scopes: list[tuple[NameScope, NameManager]] = []
        self.graph: object = None


_open = _Open()

"""`mx.sym.np` and `mx.sym.npx`, which are the functions of `mx.np` and `mx.npx` on symbols."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from glassnet.name import NameManager
from glassnet.symbol import Symbol
from glassnet.symbol.symbol import _apply


class _Symbol(Symbol):
    """A symbol with NumPy's operators and methods."""

    __module__ = "glassnet.numpy"
    _is_numpy = True
    __hash__ = object.__hash__

    def __getitem__(self, key: Any) -> Any:
        """Of several outputs, some. Of one, a part, by integers, slices and None as in NumPy."""
        if len(self) > 1 or isinstance(key, str):
            return super().__getitem__(key)
        items = list(key) if isinstance(key, tuple) else [key]
        if items and items[-1] is ...:
            items.pop()
        if not all(x is None or isinstance(x, slice) or hasattr(x, "__index__") for x in items):
            raise IndexError(f"a symbol is indexed by integers, slices and None, not by {key!r}")
        result: Any = self
        if selecting := [each for each in items if each is not None]:
            parts = [x if isinstance(x, slice) else slice(x, x + 1 or None) for x in selecting]
            begin, end, step = zip(*((part.start, part.stop, part.step) for part in parts))
            result = _apply("slice", result, begin=begin, end=end, step=step)
        if not all(isinstance(each, slice) for each in selecting):
            codes = [-2 if isinstance(each, slice) else -3 for each in selecting]
            result = _apply("_npx_reshape", result, newshape=(*codes, -4))
        for axis, item in enumerate(x for x in items if x is None or isinstance(x, slice)):
            if item is None:
                result = _apply("expand_dims", result, axis=axis)
        return result


class _Caller(threading.local):
    wants_symbols = False
    """Whether a function was called through `mx.sym`. Only one without inputs has to ask."""


caller = _Caller()


def namespace(module: ModuleType) -> ModuleType:
    """A module like `module`, whose functions give symbols."""

    def find(name: str) -> Any:
        member = getattr(module, name)
        if name.startswith("__"):
            return member
        if isinstance(member, ModuleType):
            member = namespace(member)
        elif inspect.isfunction(member):
            member = _giving_symbols(member)
        return vars(made).setdefault(name, member)

    made = ModuleType(module.__name__.replace("glassnet.", "glassnet.symbol."), module.__doc__)
    vars(made).update(__getattr__=find, __dir__=lambda: dir(module))
    return made


def _giving_symbols(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def symbolic(*args: Any, **kwargs: Any) -> Any:
        name, before, caller.wants_symbols = kwargs.pop("name", None), caller.wants_symbols, True
        try:
            result = function(*args, **kwargs)
        finally:
            caller.wants_symbols = before
        if name is not None:
            last = result[0] if isinstance(result, (list, tuple)) else result
            last._heads[0].node.name = NameManager.current.get(name, "")
        return result

    return symbolic

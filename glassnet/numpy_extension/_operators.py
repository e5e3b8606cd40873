"""Operators as functions of `mx.np` arrays or symbols."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from glassnet._operators import documentation, functions
from glassnet.ndarray import NDArray, _eager, _functions
from glassnet.numpy._calling import is_symbolic
from glassnet.symbol import Symbol
from glassnet.symbol.symbol import _apply


def function(name: str, spelling: str) -> Callable[..., Any]:
    """The function `name`, which takes what the operator's function in `mx.nd` does."""

    def converted(value: Any) -> Any:
        return value.as_np_ndarray() if isinstance(value, (NDArray, Symbol)) else value

    def call(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = tuple(map(converted, args)), {k: converted(v) for k, v in kwargs.items()}
        if is_symbolic(*args, *kwargs.values()):
            return _apply(spelling, *args, _hint=name, **kwargs).as_np_ndarray()
        kwargs.pop("name", None)
        return _functions.call(spelling, *args, **kwargs)

    operator = _eager.operator_named(spelling)
    call.__name__ = call.__qualname__ = name
    call.__doc__ = documentation.text(operator)
    vars(call)["__signature__"] = functions.signature(operator, ("out", "name"))
    return call

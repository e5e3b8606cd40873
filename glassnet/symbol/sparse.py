"""`mx.sym.sparse`. These are the ordinary operators: formats follow from the bound arrays."""

from typing import Any as _Any

from glassnet._operators import functions
from glassnet.symbol import _constructors, op

_own, __dir__ = _constructors.namespace(globals(), "sparse")


def __getattr__(name: str) -> _Any:
    is_own = name.startswith("_") or name in functions.spellings("sparse")
    return _own(name) if is_own else getattr(op, name)

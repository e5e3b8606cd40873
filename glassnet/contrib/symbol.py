"""An older name of `mx.sym.contrib`."""

from typing import Any

from glassnet.symbol import contrib as _contrib


def __getattr__(name: str) -> Any:
    return getattr(_contrib, name)


def __dir__() -> list[str]:
    return dir(_contrib)

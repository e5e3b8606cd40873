"""What MXNet kept outside its stable interface: `mx.contrib`. Each part is imported on use."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

__all__ = [
    "amp", "autograd", "io", "nd", "ndarray", "onnx", "quant", "quantization", "svrg_optimization",
    "sym", "symbol", "tensorboard", "text",
]  # fmt: skip

_SHORT_NAMES = {"nd": "ndarray", "sym": "symbol", "quant": "quantization"}


def _resolve(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{_SHORT_NAMES.get(name, name)}")


def __dir__() -> list[str]:
    return __all__


if TYPE_CHECKING:
    from . import (
        amp,
        autograd,
        io,
        ndarray,
        onnx,
        quantization,
        svrg_optimization,
        symbol,
        tensorboard,
        text,
    )  # fmt: skip

    nd, sym, quant = ndarray, symbol, quantization
else:  # a type checker would take any misspelt name for a valid one
    __getattr__ = _resolve

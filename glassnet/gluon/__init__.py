"""Networks as Python objects that own their parameters: `mx.gluon`."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from . import block, parameter, trainer, utils
from .block import Block, HybridBlock, SymbolBlock
from .parameter import Constant, DeferredInitializationError, Parameter, ParameterDict, tensor_types
from .trainer import Trainer

__all__ = [
    "Block", "Constant", "DeferredInitializationError", "HybridBlock", "Parameter", "ParameterDict",
    "SymbolBlock", "Trainer", "block", "parameter", "tensor_types", "trainer", "utils",
]  # fmt: skip

_IMPORTED_ON_USE = ("contrib", "data", "loss", "model_zoo", "nn", "rnn")


def _resolve(name: str) -> object:
    if name not in _IMPORTED_ON_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")


def __dir__() -> list[str]:
    return [*__all__, *_IMPORTED_ON_USE]


if not TYPE_CHECKING:  # a type checker would take any misspelt name for a valid one
    __getattr__ = _resolve

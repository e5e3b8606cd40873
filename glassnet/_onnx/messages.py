"""ONNX's message classes, without the rest of its package, whose import can take 0.7 s."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import sys
from types import ModuleType
from typing import TYPE_CHECKING

from glassnet._onnx import MISSING
from glassnet._support.errors import MXNetError

__all__ = [
    "AttributeProto",
    "FunctionProto",
    "GraphProto",
    "ModelProto",
    "NodeProto",
    "OperatorSetIdProto",
    "TensorProto",
    "ValueInfoProto",
]


def _generated() -> ModuleType:
    """The module that protoc wrote. All copies of it define the same classes."""
    if imported := sys.modules.get("onnx"):
        return imported
    package = importlib.util.find_spec("onnx")
    folders = package and package.submodule_search_locations
    spec = folders and importlib.machinery.PathFinder.find_spec("onnx.onnx_ml_pb2", folders)
    if not (spec and spec.loader):
        raise MXNetError(MISSING)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


if TYPE_CHECKING:
    from onnx import (
        AttributeProto,
        FunctionProto,
        GraphProto,
        ModelProto,
        NodeProto,
        OperatorSetIdProto,
        TensorProto,
        ValueInfoProto,
    )
else:
    _module = _generated()
    globals().update((name, getattr(_module, name)) for name in __all__)

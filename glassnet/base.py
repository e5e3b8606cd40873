"""The names that programs import from `mxnet.base`."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from glassnet._support.errors import MXNetError

__all__ = [
    "MXNetError",
    "NDArrayHandle",
    "NotImplementedForSymbol",
    "NotSupportedForSparseNDArray",
    "data_dir",
    "data_dir_default",
    "integer_types",
    "mx_real_t",
    "numeric_types",
    "py_str",
    "string_types",
]

NDArrayHandle = ctypes.c_void_p
mx_real_t = np.float32
numeric_types = (float, int, np.generic)
integer_types = (int, np.integer)
string_types = (str,)


class NotImplementedForSymbol(MXNetError):
    """A symbol was asked for what only an array can do: `function`, or the operator `alias`."""

    def __init__(self, function: Callable[..., object], alias: str | None, *args: object) -> None:
        super().__init__(function, alias, *args)

    def __str__(self) -> str:
        function, alias, *_ = self.args
        return f"{alias or function.__name__} needs an NDArray; a Symbol has no values yet"


class NotSupportedForSparseNDArray(MXNetError):
    """A sparse array was asked for what only a dense one can do."""

    def __init__(self, function: Callable[..., object], alias: str | None, *args: object) -> None:
        super().__init__(function, alias, *args)

    def __str__(self) -> str:
        function, alias, *_ = self.args
        return f"{alias or function.__name__} needs a dense array; use tostype('default')"


def _as_list(obj: Any) -> Any:
    """A list or a tuple as it is, and anything else in a list. MXNet's own tests import it."""
    return obj if isinstance(obj, (list, tuple)) else [obj]


def py_str(x: str | bytes) -> str:
    """A name as `str`. MXNet gave callbacks bytes; glassnet gives them text already."""
    return x.decode() if isinstance(x, bytes) else x


def data_dir_default() -> str:
    """Where MXNet keeps downloaded models and data sets unless it is told otherwise."""
    if sys.platform == "win32":
        return os.path.join(os.environ["APPDATA"], "mxnet")
    return os.path.expanduser("~/.mxnet")


def data_dir() -> str:
    """The folder for models and data sets: `MXNET_HOME`, or else the default one."""
    return os.environ.get("MXNET_HOME") or data_dir_default()

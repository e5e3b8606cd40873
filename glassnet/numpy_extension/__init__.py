"""`mx.npx`: the operators of deep learning for `mx.np` arrays, and the switch to those."""

from __future__ import annotations

from typing import Any

from glassnet import ndarray as _nd
from glassnet._support.errors import did_you_mean as _did_you_mean
from glassnet.context import (
    Context,
    cpu,
    cpu_pinned,
    current_context,
    gpu,
    gpu_memory_info,
    num_gpus,
)
from glassnet.graph.operators.numpy.spellings import EXTENSIONS as _EXTENSIONS
from glassnet.ndarray import waitall
from glassnet.util import is_np_array, is_np_shape, np_shape, reset_np, set_np, use_np

from . import _operators, image, random

__all__ = [
    "Context", "cpu", "cpu_pinned", "current_context", "gpu", "gpu_memory_info", "image",
    "is_np_array", "is_np_shape", "load", "num_gpus", "random", "reset_np", "save", "set_np",
    "use_np", "waitall",
]  # fmt: skip
__all__ += _EXTENSIONS


def save(file: Any, arr: Any) -> None:
    """Save an array, or a list or a dict of them, as MXNet does with NumPy's shapes."""
    with np_shape():
        _nd.save(file, arr)


def load(file: Any) -> Any:
    """The arrays in a parameter file: a dict if they have names, or else a list."""
    found = _nd.load(file)
    if isinstance(found, dict):
        return {name: each.as_np_ndarray() for name, each in found.items()}
    return [each.as_np_ndarray() for each in found]


def __getattr__(name: str) -> Any:
    if name not in _EXTENSIONS:
        raise AttributeError(f"mx.npx has no attribute {name!r}{_did_you_mean(name, __all__)}")
    return globals().setdefault(name, _operators.function(name, _EXTENSIONS[name]))


def __dir__() -> list[str]:
    return __all__

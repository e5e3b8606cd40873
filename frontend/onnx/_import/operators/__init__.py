"""The converters of ONNX's operators. `registry` explains their form."""

from . import (
    elementwise,
    indexing,
    layers,
    quantization,
    recurrent,
    reductions,
    resize,
    shapes,
    windows,
)

__all__ = [
    "elementwise", "indexing", "layers", "quantization", "recurrent", "reductions", "resize",
    "shapes", "windows",
]  # fmt: skip

"""The table of converters, each a typed function from an ONNX operator's inputs to its outputs.

Positional parameters are the inputs, with None for those left out. Keyword parameters are the
attributes under ONNX's names, and `opset` and `outputs` (how many are used) if it asks for them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

from glassnet._support.errors import MXNetError

from .tensors import Tensor

Converter: TypeAlias = Callable[..., Tensor | Sequence[Tensor]]
C = TypeVar("C", bound=Converter)

OPSETS = range(11, 30)
"""A later opset may give an operator a new meaning, so it is refused until it has been read."""

CONVERTERS: dict[str, Converter] = {}

EXPANDED = frozenset(
    """
    Attention BlackmanWindow Celu CenterCropPad DynamicQuantizeLinear GeGLU HammingWindow HannWindow
    Mish NegativeLogLikelihoodLoss RotaryEmbedding Shrink SoftmaxCrossEntropyLoss SwiGLU Swish
    ThresholdedRelu
    """.split()  # noqa: SIM905
)
"""The operators that are imported as the function bodies with which ONNX defines them."""


def converts(*names: str) -> Callable[[C], C]:
    def register(converter: C) -> C:
        CONVERTERS.update(dict.fromkeys(names, converter))
        return converter

    return register


def unsupported(what: str) -> MXNetError:
    return MXNetError(f"{what} is unsupported")

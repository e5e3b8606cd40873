"""The table of converters, each a typed function from an ONNX operator's inputs to its outputs.

Positional parameters are the inputs, with None for those left out. Keyword parameters are the
attributes under ONNX's names, and `opset` and `outputs` (how many are used) if it asks for them.
An attribute that is a graph arrives as a `bodies.Body`. An output that is None is unsupported.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from glassnet._support.errors import MXNetError

if TYPE_CHECKING:
    from .sequences import Datum

Converter: TypeAlias = Callable[..., "Datum | Sequence[Datum | None]"]
C = TypeVar("C", bound=Converter)

OPSETS = range(7, 30)
"""A later opset may give an operator a new meaning, so it is refused until it has been read."""

CONVERTERS: dict[str, Converter] = {}
"""By name. Outside the default domain, that starts with the domain."""

FORMER_ATTRIBUTES = {
    "Clip": (11, ("min", "max")),
    "Pad": (11, ("pads", "value")),
    "Slice": (10, ("starts", "ends", "axes")),
    "TopK": (10, ("k",)),
    "Upsample": (9, ("scales",)),
}
"""The attributes that became the inputs after the first, with the opset in which they did."""

EXPANDED = frozenset(
    """
    Attention Bernoulli BlackmanWindow CausalConvWithState Celu CenterCropPad
    GeGLU GroupedMatMul HammingWindow HannWindow LinearAttention LogCumSumExp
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

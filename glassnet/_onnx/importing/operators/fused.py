"""The layers that ONNX Runtime's optimiser writes, but for attention, taken apart again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from glassnet._onnx.importing import functions as f
from glassnet._onnx.importing.operators import elementwise, indexing, layers, windows
from glassnet._onnx.importing.registry import CONVERTERS, converts, unsupported
from glassnet._onnx.importing.tensors import Tensor, emit, scalar
from glassnet.graph.dtypes import INT32

_ACTIVATIONS = {
    **dict.fromkeys(("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign"), ()),
    **dict.fromkeys(("LeakyRelu", "Elu"), ("alpha",)),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
}


def _activated(x: Tensor, name: str, **parameters: float | None) -> Tensor:
    if name not in _ACTIVATIONS:
        raise unsupported(f"the activation {name!r}")
    result = CONVERTERS[name](x, **{k: v for k, v in parameters.items() if v is not None})
    assert isinstance(result, Tensor)
    return result


def plus(x: Tensor, addend: Tensor | None) -> Tensor:
    return x if addend is None else x + addend


@converts("com.microsoft.FusedConv")
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **geometry: Any,
) -> Tensor:
    result = plus(windows.convolution(x, weight, bias, **geometry), residual)
    if activation == "Clip":
        return elementwise.clip(result, *(scalar(each, x.dtype) for each in activation_params))
    parameters = dict(zip(_ACTIVATIONS.get(activation, ()), activation_params))
    return _activated(result, activation, **parameters) if activation else result


@converts("com.microsoft.FusedGemm")
def general_product(
    *operands: Tensor,
    activation: str,
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    **form: Any,
) -> Tensor:
    parameters = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    return _activated(layers.general_product(*operands, **form), activation, **parameters)


@converts("com.microsoft.FusedMatMul")
def matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    def arranged(x: Tensor, has_rows_first: int, is_transposed: int) -> Tensor:
        x = f.move_axis(x, 0, -2) if has_rows_first else x
        return f.widen(f.move_axis(x, -1, -2) if is_transposed and x.ndim > 1 else x)

    product = f.matmul(arranged(a, transBatchA, transA), arranged(b, transBatchB, transB))
    return (product if alpha == 1 else product * alpha).astype(a.dtype)


@converts("com.microsoft.Gelu", "com.microsoft.BiasGelu")
def gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return elementwise.gelu(plus(x, bias))


@converts("com.microsoft.FastGelu")
def gelu_by_tanh(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return elementwise.gelu(plus(x, bias), approximate="tanh")


@converts("com.microsoft.QuickGelu")
def gelu_by_sigmoid(x: Tensor, *, alpha: float = 1.702) -> Tensor:
    wide = f.widen(x)
    return (wide * emit("sigmoid", wide * alpha)).astype(x.dtype)


@converts("com.microsoft.SkipLayerNormalization")
def skip_layer_norm(
    x: Tensor,
    skipped: Tensor,
    scale: Tensor,
    shift: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Tensor]:
    total = plus(x, bias) + skipped
    (result,) = layers.layer_norm(total, scale, shift, epsilon=epsilon, outputs=1)[:1]
    return [result, *layers.layer_norm(total, scale, epsilon=epsilon, outputs=3)[1:], total]


@converts("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_rms_norm(
    x: Tensor, skipped: Tensor, scale: Tensor, bias: Tensor | None = None, *, epsilon: float = 1e-12
) -> list[Tensor | None]:
    total = plus(x, bias) + skipped
    return [layers.rms_norm(total, scale, epsilon=epsilon), None, None, total]


@converts("com.microsoft.EmbedLayerNormalization")
def embedding_layer_norm(
    tokens: Tensor,
    segments: Tensor | None,
    of_tokens: Tensor,
    of_positions: Tensor,
    of_segments: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    mask: Tensor | None = None,
    positions: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[Tensor]:
    """The second output is the number of tokens that the mask keeps in each row."""
    positions = positions or f.iota(tokens.axes[1])
    total = indexing.gather(of_tokens, tokens) + indexing.gather(of_positions, positions)
    total = plus(total, of_segments and segments and indexing.gather(of_segments, segments))
    is_kept = mask.equals(1) if mask else emit("zeros_like", tokens)
    lengths = f.reduce("sum", is_kept.astype(INT32), [1], keepdims=False)
    return [layers.layer_norm(total, scale, shift, epsilon=epsilon, outputs=1)[0], lengths, total]

"""ONNX Runtime's operators on quantized tensors, as plain ones between conversions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from glassnet._onnx.importing import functions as f
from glassnet._onnx.importing.operators import attention, elementwise, fused, recurrent, windows
from glassnet._onnx.importing.operators.quantization import (
    dequantize,
    quantize,
    quantize_dynamically,
    quantized_convolution,
    scaled_matmul,
)
from glassnet._onnx.importing.registry import CONVERTERS, converts
from glassnet._onnx.importing.tensors import Tensor, emit, scalar
from glassnet.graph.dtypes import FLOAT32


def _like(x: Tensor, real: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
    """`real`, quantized to the dtype of `x`."""
    return quantize(real, scale, zero or scalar(0, x.dtype))


def _of_one(function: Callable[..., Tensor], *inputs: Any, **attributes: Any) -> Tensor:
    return _like(inputs[0], function(dequantize(*inputs[:3]), **attributes), *inputs[3:])


def _of_two(function: Callable[[Tensor, Tensor], Tensor], *inputs: Any) -> Tensor:
    return _like(
        inputs[0], function(dequantize(*inputs[:3]), dequantize(*inputs[3:6])), *inputs[6:]
    )


def _on_images(
    channels_last: int, function: Callable[..., Tensor], x: Tensor, *others: Any, **attributes: Any
) -> Tensor:
    if not channels_last:
        return function(x, *others, **attributes)
    return f.move_axis(function(f.move_axis(x, -1, 1), *others, **attributes), 1, -1)


@converts("com.microsoft.QLinearAdd")
def add(*inputs: Tensor) -> Tensor:
    return _of_two(Tensor.__add__, *inputs)


@converts("com.microsoft.QLinearMul")
def multiply(*inputs: Tensor) -> Tensor:
    return _of_two(Tensor.__mul__, *inputs)


@converts("com.microsoft.QLinearWhere")
def where(condition: Tensor, *inputs: Tensor) -> Tensor:
    return _of_two(lambda x, y: f.where(condition, x, y), *inputs)


@converts("com.microsoft.QLinearSigmoid")
def sigmoid(*inputs: Tensor) -> Tensor:
    return _of_one(lambda x: emit("sigmoid", x), *inputs)


@converts("com.microsoft.QLinearLeakyRelu")
def leaky_relu(*inputs: Tensor, alpha: float = 0.01) -> Tensor:
    return _of_one(elementwise.leaky_relu, *inputs, alpha=alpha)


@converts("com.microsoft.QLinearReduceMean")
def mean(*inputs: Tensor, axes: windows.Ints, keepdims: int) -> Tensor:
    return _of_one(lambda x: f.reduce("mean", x, axes, bool(keepdims)), *inputs)


@converts("com.microsoft.QLinearSoftmax")
def softmax(*inputs: Tensor, axis: int = -1, **attributes: int) -> Tensor:
    """The `opset` of its meaning is an attribute, where a parameter would get the model's."""
    function: Callable[..., Any] = CONVERTERS["Softmax"]
    return _of_one(function, *inputs, axis=axis, **attributes)


@converts("com.microsoft.QLinearConcat")
def concatenate(scale: Tensor, zero: Tensor, *parts: Tensor, axis: int) -> Tensor:
    reals = (dequantize(*parts[at : at + 3]) for at in range(0, len(parts), 3))
    return f.concatenate([quantize(each, scale, zero) for each in reals], axis)


@converts("com.microsoft.QLinearAveragePool")
def average_pool(*inputs: Tensor, channels_last: int = 0, **geometry: Any) -> Tensor:
    return _of_one(
        lambda x: _on_images(channels_last, windows.average_pool, x, **geometry), *inputs
    )


@converts("com.microsoft.QLinearGlobalAveragePool")
def global_average_pool(*inputs: Tensor, channels_last: int = 0) -> Tensor:
    return _of_one(lambda x: _on_images(channels_last, windows.global_average_pool, x), *inputs)


@converts("com.microsoft.QLinearConv")
def convolution(*inputs: Tensor, channels_last: int = 0, **geometry: Any) -> Tensor:
    return _on_images(channels_last, quantized_convolution, *inputs, **geometry)


@converts("com.microsoft.QGemm")
def general_product(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
    zero: Tensor | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    """The bias is in the units of the sums."""
    a, b = (f.transpose(x, 1, 0) if flag else x for x, flag in ((a, transA), (b, transB)))
    a_scale = a_scale if alpha == 1 else a_scale * alpha
    bias = bias and bias.astype(FLOAT32) * (a_scale * b_scale)
    result = real_matmul(a, b, a_scale, b_scale, a_zero, b_zero, bias)
    return _like(a, result, scale, zero) if scale else result


@converts("com.microsoft.MatMulIntegerToFloat")
def real_matmul(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    product = scaled_matmul(a, b, a_zero, b_zero, f.widen(a_scale) * f.widen(b_scale))
    return fused.plus(product, bias and f.widen(bias)).astype(a_scale.dtype)


@converts("com.microsoft.DynamicQuantizeMatMul")
def dynamic_matmul(
    a: Tensor, b: Tensor, scale: Tensor, zero: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    stored, a_scale, a_zero = quantize_dynamically(a)
    return real_matmul(stored, b, a_scale, scale, a_zero, zero, bias)


@converts("com.microsoft.QAttention")
def projected_attention(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask: Tensor | None = None,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    past: Tensor | None = None,
    *,
    outputs: int,
    **options: Any,
) -> list[Tensor]:
    x, weight = dequantize(x, x_scale, x_zero), dequantize(weight, weight_scale, weight_zero)
    return attention.projected_attention(x, weight, bias, mask, past, outputs=outputs, **options)


@converts("com.microsoft.QEmbedLayerNormalization")
def embedding_layer_norm(
    tokens: Tensor, segments: Tensor | None, *inputs: Any, epsilon: float = 1e-12
) -> list[Tensor]:
    """The inputs go on with three tables, a scale and a shift, a mask, and their conversions."""
    stored, mask, scales, zeros = inputs[:5], inputs[5], inputs[6:11], inputs[11:]
    reals: list[Any] = [x and dequantize(x, *rest) for x, *rest in zip(stored, scales, zeros)]
    reals.append(mask)
    return fused.embedding_layer_norm(tokens, segments, *reals, epsilon=epsilon)[:2]


@converts("com.microsoft.DynamicQuantizeLSTM")
def lstm(x: Tensor, weight: Tensor, hidden_weight: Tensor, *inputs: Tensor, **options: Any) -> Any:
    """Its weights are transposed, with scales by direction or by gate too. No data is rounded."""

    def real(stored: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
        scale, zero = (f.unsqueeze(each, *range(each.ndim, 3)) for each in (scale, zero))
        return (f.transpose(stored, 0, 2, 1).astype(FLOAT32) - zero.astype(FLOAT32)) * scale

    weights = real(weight, *inputs[5:7]), real(hidden_weight, *inputs[7:])
    return recurrent.lstm(x, *weights, *inputs[:5], **options)

"""Convolution and pooling."""

from __future__ import annotations

from typing import Any

from glassnet._onnx.importing import functions as f
from glassnet._onnx.importing.registry import converts, unsupported
from glassnet._onnx.importing.tensors import Tensor, emit

Ints = tuple[int, ...]

_PADDINGS = {
    "NOTSET": "explicit",
    "VALID": "explicit",
    "SAME_UPPER": "same_upper",
    "SAME_LOWER": "same_lower",
}


class _Geometry:
    """How a kernel slides, as the attributes of MXNet's operators or of glassnet's own."""

    def __init__(
        self, kernel: Ints, strides: Ints, dilations: Ints, pads: Ints, auto_pad: str
    ) -> None:
        if auto_pad not in _PADDINGS:
            raise unsupported(f"auto_pad={auto_pad!r}")
        rank = len(kernel)
        pads = pads if pads and auto_pad == "NOTSET" else (0,) * (2 * rank)
        self.kernel, self.stride, self.dilate = (
            kernel,
            strides or (1,) * rank,
            dilations or (1,) * rank,
        )
        self.before, self.after, self.padding = pads[:rank], pads[rank:], _PADDINGS[auto_pad]
        self.suits_mxnet = self.before == self.after and self.padding == "explicit" and rank <= 3

    def for_mxnet(self) -> dict[str, Any]:
        return {"kernel": self.kernel, "stride": self.stride, "pad": self.before}

    def in_full(self) -> dict[str, Any]:
        names = "kernel", "stride", "dilate", "before", "after", "padding"
        return {name: getattr(self, name) for name in names}


def _kernel(weight: Tensor) -> Ints:
    return tuple(weight.size(axis, "the kernel's shape") for axis in range(2, weight.ndim))


@converts("Conv")
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    geometry = _Geometry(kernel_shape or _kernel(weight), strides, dilations, pads, auto_pad)
    operands = (x, weight) if bias is None else (x, weight, bias)
    options: dict[str, Any] = {"num_group": group, "no_bias": bias is None}
    if not (geometry.suits_mxnet and weight.shape[0]):
        return emit("_onnx_convolution", *operands, **geometry.in_full(), **options)
    options |= {"dilate": geometry.dilate, "num_filter": weight.shape[0]}
    return emit("Convolution", *operands, **geometry.for_mxnet(), **options)


@converts("ConvTranspose")
def transposed_convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    if output_shape and auto_pad != "SAME_UPPER":
        auto_pad = "SAME_LOWER"  # the padding is then split the same way
    geometry = _Geometry(kernel_shape or _kernel(weight), strides, dilations, pads, auto_pad)
    operands = (x, weight) if bias is None else (x, weight, bias)
    options: dict[str, Any] = {"num_group": group, "no_bias": bias is None, "adj": output_padding}
    is_within_stride = all(extra < step for extra, step in zip(output_padding, geometry.stride))
    if geometry.suits_mxnet and is_within_stride and (filters := weight.shape[1]):
        options |= {"dilate": geometry.dilate, "num_filter": filters * group}
        return emit("Deconvolution", *operands, **geometry.for_mxnet(), **options)
    options["target_shape"] = output_shape[-len(geometry.kernel) :]
    return emit("_onnx_deconvolution", *operands, **geometry.in_full(), **options)


def _pool(x: Tensor, kind: str, geometry: _Geometry, ceil_mode: int, **counting: bool) -> Tensor:
    # MXNet keeps a window that starts in the padding, where ONNX drops it.
    axes = zip(geometry.before, geometry.stride, geometry.kernel)
    starts_inside = all(pad + (stride - 1) * ceil_mode < kernel for pad, stride, kernel in axes)
    if geometry.suits_mxnet and starts_inside and set(geometry.dilate) == {1}:
        options = {"pooling_convention": "full" if ceil_mode else "valid", **geometry.for_mxnet()}
        return emit("Pooling", x, pool_type=kind, **options, **counting)
    options = {"overhang": bool(ceil_mode), **geometry.in_full()}
    return emit("_onnx_pooling", x, pool_type=kind, **options, **counting)


@converts("MaxPool")
def max_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = (),
    pads: Ints = (),
    storage_order: int = 0,
    strides: Ints = (),
    outputs: int,
) -> list[Tensor]:
    geometry = _Geometry(kernel_shape, strides, dilations, pads, auto_pad)
    result = _pool(x, "max", geometry, ceil_mode)
    if outputs == 1:
        return [result]
    options = {"column_major": bool(storage_order), **geometry.in_full()}
    return [result, emit("_onnx_pooling_indices", x, result, **options)]


@converts("AveragePool")
def average_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    geometry = _Geometry(kernel_shape, strides, dilations, pads, auto_pad)
    return _pool(x, "avg", geometry, ceil_mode, count_include_pad=bool(count_include_pad))


@converts("LpPool")
def lp_pool(
    x: Tensor,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = (),
    p: int = 2,
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    geometry = _Geometry(kernel_shape, strides, dilations, pads, auto_pad)
    total = _pool(emit("abs", f.widen(x)) ** p, "sum", geometry, ceil_mode)
    return (total ** (1 / p)).astype(x.dtype)


@converts("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return f.reduce("mean", x, range(2, x.ndim))


@converts("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return f.reduce("max", x, range(2, x.ndim))


@converts("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: int = 2) -> Tensor:
    total = f.reduce("sum", emit("abs", f.widen(x)) ** p, range(2, x.ndim))
    return (total ** (1 / p)).astype(x.dtype)

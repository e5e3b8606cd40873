"""Convolution and pooling."""

from __future__ import annotations

import math
from typing import Any

from glassnet._onnx.importing import functions as f
from glassnet._onnx.importing.registry import converts, unsupported
from glassnet._onnx.importing.sizes import Sizes, formula, product
from glassnet._onnx.importing.tensors import Tensor, emit, from_elements, scalar
from glassnet.graph.dtypes import INT64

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


@converts("DeformConv")
def deformable_convolution(
    x: Tensor,
    weight: Tensor,
    offset: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    offset_group: int = 1,
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    geometry = _Geometry(kernel_shape or _kernel(weight), strides, dilations, pads, "NOTSET")
    if x.ndim != 4:
        raise unsupported(f"an input of {x.ndim} axes")
    options = geometry.for_mxnet() | {"dilate": geometry.dilate, "no_bias": bias is None}
    if not geometry.suits_mxnet:
        widths = {
            "before": Sizes([0, 0, *geometry.before]),
            "after": Sizes([0, 0, *geometry.after]),
        }
        x, options["pad"] = emit("_onnx_pad", x, scalar(0, x.dtype), **widths), ()
    mask = mask or emit("ones_like", f.part(offset, 1, 0, f.END, 2))
    return emit(
        "_contrib_ModulatedDeformableConvolution", x, offset, mask, weight, *filter(None, [bias]),
        num_filter=weight.size(0, "the number of filters"), num_group=group,
        num_deformable_group=offset_group, **options,
    )  # fmt: skip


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
    # MXNet keeps a window that starts in the padding, where ONNX drops it, and refuses an image
    # that is smaller than the kernel.
    axes = zip(geometry.before, geometry.stride, geometry.kernel)
    starts_inside = all(pad + (stride - 1) * ceil_mode < kernel for pad, stride, kernel in axes)
    sides = zip(x.shape[2:], geometry.before, geometry.kernel)
    fits = not ceil_mode or all((size or 0) + 2 * pad >= kernel for size, pad, kernel in sides)
    if geometry.suits_mxnet and starts_inside and fits and set(geometry.dilate) == {1}:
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


@converts("MaxUnpool")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    shape: Tensor | None = None,
    *,
    kernel_shape: Ints,
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    geometry = _Geometry(kernel_shape, strides, (), pads, "NOTSET")
    axes = zip(x.axes[2:], geometry.stride, kernel_shape, geometry.before, geometry.after)
    sides = [formula("(({} - 1) * {} + {} - {} - {})", *axis) for axis in axes]
    whole = [*x.axes[:2], *sides] if shape is None else f.measured(shape, "the shape")
    zeros = f.expand(scalar(0, x.dtype), [product(whole)])
    return f.reshape(emit("_onnx_scatter_elements", zeros, f.flatten(indices), f.flatten(x)), whole)


@converts("Col2Im")
def columns_to_image(
    x: Tensor,
    image: Tensor,
    block: Tensor,
    *,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Tensor:
    """Each column is added where its window lies in the padded image."""
    kernel, sides = tuple(block.numbers("block_shape")), f.measured(image, "image_shape")
    geometry, rank = _Geometry(kernel, strides, dilations, pads, "NOTSET"), len(kernel)
    padded = [
        formula("({} + {} + {})", *each) for each in zip(sides, geometry.before, geometry.after)
    ]
    places = scalar(0, INT64)
    for axis, (size, taps, stride, gap) in enumerate(
        zip(padded, kernel, geometry.stride, geometry.dilate, strict=True)
    ):
        steps = formula("(({} - {}) // {} + 1)", size, (taps - 1) * gap + 1, stride)
        offsets = f.along(f.iota(taps), axis, 2 * rank) * gap
        starts = f.along(f.iota(steps), rank + axis, 2 * rank) * stride
        places = places * from_elements(size, INT64) + offsets + starts
    planes = [x.axes[0], formula("({} // {})", x.axes[1], math.prod(kernel))]
    values = f.move_axis(f.reshape(x, [*planes, product(places.axes)]), 2, 0)
    zeros = f.expand(scalar(0, x.dtype), [product(padded), *planes])
    rows = f.unsqueeze(f.flatten(places), 1)
    sums = emit("_onnx_scatter_nd", zeros, rows, values, reduction="add")
    result = f.reshape(f.move_axis(sums, 0, 2), [*planes, *padded])
    for axis, (before, after) in enumerate(zip(geometry.before, geometry.after), 2):
        result = f.part(result, axis, before, -after or f.END)
    return result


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

"""Convolution layers."""

from __future__ import annotations

from typing import Literal

from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dims import Shape
from glassnet.graph.errors import MXNetError
from glassnet.graph.ir import Value
from glassnet.graph.operators.attributes import Ints
from glassnet.graph.operators.registry import Weight, operator

Layout = Literal["NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC"]
_TUNING = ("workspace", "cudnn_tune", "cudnn_off")


def per_axis(name: str, values: Ints, kernel: Ints, default: int) -> Ints:
    """An attribute with one value for each axis of the kernel."""
    if values and len(values) != len(kernel):
        raise MXNetError(f"{name} {values} does not have the {len(kernel)} axes of kernel {kernel}")
    if any(value < default for value in values):
        raise MXNetError(f"{name} {values} must be at least {default}")
    return values or (default,) * len(kernel)


def channel_axis(layout: Layout | None) -> int:
    return -1 if layout and layout.endswith("C") else 1


@operator(
    "Convolution", "Convolution_v1", optional={"bias": lambda no_bias: not no_bias}, ignored=_TUNING
)
def convolution(
    data: Value,
    weight: Weight,
    bias: Weight | None,
    *,
    kernel: Ints,
    stride: Ints = (),
    dilate: Ints = (),
    pad: Ints = (),
    num_filter: int,
    num_group: int = 1,
    no_bias: bool = False,
    layout: Layout | None = None,
) -> Value:
    """Correlate `data` with `num_filter` kernels over one to three spatial axes."""
    channels = channel_axis(layout)
    data, weight = p.move_axis(data, channels, 1), p.move_axis(weight, channels, 1)
    windows = map(
        p.Window.sliding,
        data.shape[2:],
        kernel,
        per_axis("stride", stride, kernel, 1),
        per_axis("pad", pad, kernel, 0),
        per_axis("dilate", dilate, kernel, 1),
    )
    result = p.convolve(data, weight, list(windows), num_group)
    if bias is not None:
        result += p.along(bias, 1, result.ndim)
    return p.move_axis(result, 1, channels)


@convolution.requires
def _(
    data: Shape, kernel: Ints, num_filter: int, num_group: int, layout: Layout | None
) -> dict[str, Shape]:
    if len(data) != len(kernel) + 2:
        raise MXNetError(f"kernel {kernel} needs data with {len(kernel) + 2} axes")
    if min(num_filter, num_group) < 1:
        raise MXNetError("num_filter and num_group must be positive")
    channels = data[channel_axis(layout)]
    each = channels // num_group
    sizes.require_equal(channels, each * num_group, f"{{}} channels do not form {num_group} groups")
    rest = (each, *kernel) if channel_axis(layout) == 1 else (*kernel, each)
    return {"weight": (num_filter, *rest), "bias": (num_filter,)}

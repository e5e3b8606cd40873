"""What layers share about their inputs' axes: layouts, ranks and sliding windows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.ir import Value
from glassnet.graph.operators.attributes import Ints

Layout = Literal["NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC"]


def channel_axis(layout: Layout | None) -> int:
    return -1 if layout and layout.endswith("C") else 1


def require_rank(name: str, shape: Shape, ndim: int, *, or_more: bool = False) -> None:
    if len(shape) < ndim or (len(shape) > ndim and not or_more):
        wanted = f"at least {ndim}" if or_more else ndim
        raise MXNetError(f"{name} should have {wanted} axes, but has shape {sizes.show(shape)}")


def require_positive(**attributes: float) -> None:
    for name, value in attributes.items():
        if not value > 0:
            raise MXNetError(f"{name} must be positive, not {value}")


def require_length(count: int, **attributes: Sequence[float]) -> None:
    for name, values in attributes.items():
        if len(values) != count:
            raise MXNetError(f"{name} {values} should have {count} values")


def require_spatial(shape: Shape, kernel: Ints, layout: Layout | None = None) -> None:
    """`shape` must have a batch axis, a channel axis and one for each axis of the kernel."""
    if not kernel or min(kernel) < 1:
        raise MXNetError(f"kernel {kernel} must have at least one axis, and positive sizes")
    if len(shape) != len(kernel) + 2:
        raise MXNetError(f"kernel {kernel} needs data with {len(kernel) + 2} axes")
    if layout and len(layout) != len(shape):
        raise MXNetError(f"layout {layout} does not describe data with {len(shape)} axes")


def per_axis(name: str, values: Ints, kernel: Ints, default: int) -> Ints:
    """An attribute with one value for each axis of the kernel, none of them below the default."""
    if values and len(values) != len(kernel):
        raise MXNetError(f"{name} {values} does not have the {len(kernel)} axes of kernel {kernel}")
    if any(value < default for value in values):
        raise MXNetError(f"{name} {values} must be at least {default}")
    return values or (default,) * len(kernel)


def sliding_windows(
    spatial: Shape, kernel: Ints, stride: Ints, pad: Ints, dilate: Ints = ()
) -> list[p.Window]:
    strides, pads = per_axis("stride", stride, kernel, 1), per_axis("pad", pad, kernel, 0)
    dilations = per_axis("dilate", dilate, kernel, 1)
    return list(map(p.Window.sliding, spatial, kernel, strides, pads, dilations))


def window_counts(data: Value, windows: Sequence[p.Window], padded: Shape | None) -> Value | int:
    """How many positions each window averages: those of the data, or of the `padded` axes."""
    counts: Value | int = 1
    for axis, (window, length) in enumerate(zip(windows, padded or data.shape[2:]), 2):
        window = window._replace(before=0) if padded else window
        if window.stays_inside(length):
            counts *= window.kernel
            continue
        starts = p.iota(window.steps) * window.stride - window.before
        if window.dilation == 1:
            inside = p.minimum(starts + window.kernel, length) - p.maximum(starts, 0)
        else:
            taps = starts.reshape(window.steps, 1) + p.iota(window.kernel) * window.dilation
            inside = ((taps >= 0) & (taps < length)).astype(starts.dtype).sum(1)
        counts *= p.along(p.maximum(inside, 1).astype(data.dtype), axis, data.ndim)
    return counts


def per_group(channels: Dim, groups: int) -> Dim:
    """The number of channels in each of `groups` equal groups."""
    if groups < 1:
        raise MXNetError(f"the number of groups must be positive, not {groups}")
    each = channels // groups
    sizes.require_equal(channels, each * groups, f"{{}} channels do not form {groups} groups")
    return each

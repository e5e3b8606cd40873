"""The layers that slide a window over one, two or three spatial axes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from glassnet._support.errors import ArgumentError
from glassnet.gluon.block import HybridBlock

from ._arguments import Init, Sizes, Tensor, filter_shape, image_layout, per_axis, per_group
from ._pooling import (
    AvgPool1D,
    AvgPool2D,
    AvgPool3D,
    GlobalAvgPool1D,
    GlobalAvgPool2D,
    GlobalAvgPool3D,
    GlobalMaxPool1D,
    GlobalMaxPool2D,
    GlobalMaxPool3D,
    MaxPool1D,
    MaxPool2D,
    MaxPool3D,
)  # fmt: skip
from .activations import Activation, _following

__all__ = [
    "AvgPool1D", "AvgPool2D", "AvgPool3D", "Conv1D", "Conv1DTranspose", "Conv2D",
    "Conv2DTranspose", "Conv3D", "Conv3DTranspose", "GlobalAvgPool1D", "GlobalAvgPool2D",
    "GlobalAvgPool3D", "GlobalMaxPool1D", "GlobalMaxPool2D", "GlobalMaxPool3D", "MaxPool1D",
    "MaxPool2D", "MaxPool3D", "ReflectionPad2D",
]  # fmt: skip


class _Conv(HybridBlock):
    """A convolution with `channels` results, then a bias, then an activation.

    Args:
        kernel_size, strides, padding, dilation: one number, or one for each spatial axis.
        groups: splits the channels into this many independent convolutions.
        layout: the order of the axes, such as "NCHW" or "NHWC". By default channels come first.
        in_channels: the input's channels. With 0, the first call decides.
    """

    _rank: int
    _op_name = "Convolution"

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        layout: str | None = None,
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Init = None,
        bias_initializer: Init = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._channels, self._in_channels = channels, in_channels
        self._kwargs = {
            **_window(self._rank, kernel_size, strides, padding, dilation, groups, layout),
            "num_filter": channels,
            "no_bias": not use_bias,
        }
        count, depth = self._filters(
            per_group("channels", channels, groups), per_group("in_channels", in_channels, groups)
        )
        shape = filter_shape(self._kwargs["layout"], count, depth, self._kwargs["kernel"])
        self.weight = self.params.get(
            "weight", shape=shape, init=weight_initializer, allow_deferred_init=True
        )
        self.bias = (
            self.params.get(
                "bias", shape=(channels,), init=bias_initializer, allow_deferred_init=True
            )
            if use_bias
            else None
        )
        self.act = _following(self, activation)

    def _alias(self) -> str:
        return "conv"

    def _filters(self, group_outputs: int, group_inputs: int) -> tuple[int, int]:
        """How many filters there are, and how many channels each has."""
        return self._channels, group_inputs

    def hybrid_forward(self, F: Any, x: Tensor, weight: Tensor, bias: Tensor = None) -> Tensor:
        y = getattr(F, self._op_name)(x, weight, bias, name="fwd", **self._kwargs)
        return y if self.act is None else self.act(y)

    def __repr__(self) -> str:
        return _describe(self, self.weight.shape, self._kwargs, self.act)


class _ConvTranspose(_Conv):
    """The gradient of a convolution as a layer. `output_padding` lengthens each axis at its end."""

    _op_name = "Deconvolution"

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        layout: str | None = None,
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Init = None,
        bias_initializer: Init = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            channels, kernel_size, strides, padding, dilation, groups, layout, activation,
            use_bias, weight_initializer, bias_initializer, in_channels, **kwargs,
        )  # fmt: skip
        self.outpad = self._kwargs["adj"] = per_axis("output_padding", output_padding, self._rank)

    def _filters(self, group_outputs: int, group_inputs: int) -> tuple[int, int]:
        return self._in_channels, group_outputs


class Conv1D(_Conv):
    """A convolution over sequences, in the layout "NCW" by default."""

    _rank = 1


class Conv2D(_Conv):
    """A convolution over images, in the layout "NCHW" by default."""

    _rank = 2


class Conv3D(_Conv):
    """A convolution over volumes, in the layout "NCDHW" by default."""

    _rank = 3


class Conv1DTranspose(_ConvTranspose):
    """The transpose of `Conv1D`, which enlarges where that shrinks."""

    _rank = 1


class Conv2DTranspose(_ConvTranspose):
    """The transpose of `Conv2D`, which enlarges where that shrinks."""

    _rank = 2


class Conv3DTranspose(_ConvTranspose):
    """The transpose of `Conv3D`, which enlarges where that shrinks."""

    _rank = 3


class ReflectionPad2D(HybridBlock):
    """Extends images by mirroring them at their edges.

    `padding` is the width at every edge, or eight widths: before and after each axis of "NCHW".
    """

    def __init__(self, padding: Sizes = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        widths = per_axis("padding", padding, 8)
        self._padding = widths if hasattr(padding, "__len__") else (0, 0, 0, 0, *widths[4:])
        if any(self._padding[:4]):
            raise ArgumentError(f"only height and width can be padded, but padding is {padding}")

    def hybrid_forward(self, F: Any, x: Tensor) -> Tensor:
        return F.pad(x, mode="reflect", pad_width=self._padding)


def _window(
    rank: int,
    kernel_size: Sizes,
    strides: Sizes,
    padding: Sizes,
    dilation: Sizes,
    groups: int,
    layout: str | None,
) -> dict[str, Any]:
    """A layer's arguments as the attributes of a convolution operator."""
    return {
        "kernel": per_axis("kernel_size", kernel_size, rank),
        "stride": per_axis("strides", strides, rank),
        "dilate": per_axis("dilation", dilation, rank),
        "pad": per_axis("padding", padding, rank),
        "num_group": groups,
        "layout": image_layout(layout, rank),
    }


def _describe(
    layer: HybridBlock, shape: tuple[int, ...], window: Mapping[str, Any], act: Activation | None
) -> str:
    """The `repr` of a convolution whose weight has `shape`. Plain settings are left out."""
    parts = {
        f"{shape[window['layout'].index('C')] or None} -> {shape[0]}": True,
        f"kernel_size={window['kernel']}, stride={window['stride']}": True,
        f"padding={window['pad']}": any(window["pad"]),
        f"dilation={window['dilate']}": set(window["dilate"]) != {1},
        f"groups={window['num_group']}": window["num_group"] != 1,
        "bias=False": window["no_bias"],
        repr(act): act is not None,
    }
    return f"{type(layer).__name__}({', '.join(text for text, shown in parts.items() if shown)})"

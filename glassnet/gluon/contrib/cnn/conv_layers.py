"""The layers of `gluon.contrib.cnn`."""

from __future__ import annotations

import math
from typing import Any

from glassnet._support.errors import ArgumentError
from glassnet.gluon.block import HybridBlock
from glassnet.gluon.nn._arguments import Init, Sizes, Tensor, one_of, per_group
from glassnet.gluon.nn.activations import _following
from glassnet.gluon.nn.conv_layers import _describe, _window
from glassnet.gluon.parameter import Parameter, ParameterDict


class DeformableConvolution(HybridBlock):
    """A `Conv2D` whose taps are moved by offsets that a second convolution predicts.

    The channels form `num_deformable_group` groups, each with offsets of its own.
    """

    _op_name, _predictions_per_tap = "DeformableConvolution", 2

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes = (1, 1),
        strides: Sizes = (1, 1),
        padding: Sizes = (0, 0),
        dilation: Sizes = (1, 1),
        groups: int = 1,
        num_deformable_group: int = 1,
        layout: str = "NCHW",
        use_bias: bool = True,
        in_channels: int = 0,
        activation: str | None = None,
        weight_initializer: Init = None,
        bias_initializer: Init = "zeros",
        offset_weight_initializer: Init = "zeros",
        offset_bias_initializer: Init = "zeros",
        offset_use_bias: bool = True,
        op_name: str | None = None,
        adj: Sizes | None = None,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        one_of("op_name", op_name or self._op_name, [self._op_name])
        if adj is not None:
            raise ArgumentError("adj belongs to transposed convolutions, which cannot be deformed")
        layout = one_of("layout", layout, ["NCHW"])
        window = _window(2, kernel_size, strides, padding, dilation, groups, layout)
        self._taps = math.prod(window["kernel"]) * num_deformable_group
        predictions = self._taps * self._predictions_per_tap
        self._kwargs_offset = {**window, "num_filter": predictions, "no_bias": not offset_use_bias}
        self._kwargs_deformable_conv = {
            **window,
            "num_filter": channels,
            "no_bias": not use_bias,
            "num_deformable_group": num_deformable_group,
        }

        def get(name: str, init: Init, *shape: int) -> Parameter:
            return self.params.get(name, shape=shape, init=init, allow_deferred_init=True)

        each = (per_group("in_channels", in_channels, groups), *window["kernel"])
        self.offset_weight = get("offset_weight", offset_weight_initializer, predictions, *each)
        self.offset_bias = (
            get("offset_bias", offset_bias_initializer, predictions) if offset_use_bias else None
        )
        self.deformable_conv_weight = get(
            "deformable_conv_weight", weight_initializer, channels, *each
        )
        self.deformable_conv_bias = (
            get("deformable_conv_bias", bias_initializer, channels) if use_bias else None
        )
        self.act = _following(self, activation)

    def _alias(self) -> str:
        return "deformable_conv"

    def _deformation(self, F: Any, predicted: Tensor) -> list[Tensor]:
        """The operator's inputs between the data and the weight."""
        return [predicted]

    def hybrid_forward(
        self,
        F: Any,
        x: Tensor,
        offset_weight: Tensor,
        deformable_conv_weight: Tensor,
        offset_bias: Tensor = None,
        deformable_conv_bias: Tensor = None,
    ) -> Tensor:
        predicted = F.Convolution(x, offset_weight, offset_bias, **self._kwargs_offset)
        inputs = (x, *self._deformation(F, predicted), deformable_conv_weight, deformable_conv_bias)
        y = getattr(F.contrib, self._op_name)(*inputs, name="fwd", **self._kwargs_deformable_conv)
        return y if self.act is None else self.act(y)

    def __repr__(self) -> str:
        shape = self.deformable_conv_weight.shape
        return _describe(self, shape, self._kwargs_deformable_conv, self.act)


class ModulatedDeformableConvolution(DeformableConvolution):
    """A `DeformableConvolution` that also predicts a factor between 0 and 2 for each tap."""

    _op_name, _predictions_per_tap = "ModulatedDeformableConvolution", 3

    def _alias(self) -> str:
        return "modulated_deformable_conv"

    def _deformation(self, F: Any, predicted: Tensor) -> list[Tensor]:
        offsets = F.slice_axis(predicted, axis=1, begin=0, end=2 * self._taps)
        logits = F.slice_axis(predicted, axis=1, begin=2 * self._taps, end=None)
        return [offsets, 2 * F.sigmoid(logits)]

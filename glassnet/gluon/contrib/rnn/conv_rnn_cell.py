"""Cells whose inputs and states are images, and whose products are convolutions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from glassnet._support.errors import ArgumentError
from glassnet.gluon.nn._arguments import Init, Sizes, Tensor, filter_shape, image_layout, per_axis
from glassnet.gluon.parameter import ParameterDict
from glassnet.gluon.rnn._base import StateInfo
from glassnet.gluon.rnn._dense import GatedCell
from glassnet.rnn._gates import Activation


class _ConvCell(GatedCell):
    """`input_shape` is that of one step, without the batch axis. By default channels come first."""

    _rank: int

    def __init__(
        self,
        input_shape: Sequence[int],
        hidden_channels: int,
        i2h_kernel: Sizes,
        h2h_kernel: Sizes,
        i2h_pad: Sizes = 0,
        i2h_dilate: Sizes = 1,
        h2h_dilate: Sizes = 1,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        conv_layout: str | None = None,
        activation: Activation = "tanh",
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        rank = self._rank
        self._conv_layout, self._activation = image_layout(conv_layout, rank), activation
        self._filters = self._num_gates * hidden_channels
        outer = {
            "kernel": per_axis("i2h_kernel", i2h_kernel, rank),
            "dilate": per_axis("i2h_dilate", i2h_dilate, rank),
            "pad": per_axis("i2h_pad", i2h_pad, rank),
        }
        kernel, dilate = (
            per_axis("h2h_kernel", h2h_kernel, rank),
            per_axis("h2h_dilate", h2h_dilate, rank),
        )
        if not all(size % 2 for size in kernel):
            raise ArgumentError(f"h2h_kernel must be odd to keep the state's size: {h2h_kernel}")
        pad = tuple(step * (size // 2) for size, step in zip(kernel, dilate))
        self._windows = {"i2h": outer, "h2h": {"kernel": kernel, "dilate": dilate, "pad": pad}}

        extents = list(per_axis("input_shape", input_shape, rank + 1))
        self._in_channels = extents.pop(self._channel_axis - 1)
        self._state_shape = [
            extent + 2 * margin - step * (size - 1)
            for extent, size, step, margin in zip(extents, *outer.values())
        ]
        self._state_shape.insert(self._channel_axis - 1, hidden_channels)

        def filters(name: str, depth: int) -> tuple[int, ...]:
            window = self._windows[name]["kernel"]
            return filter_shape(self._conv_layout, self._filters, depth, window)

        i2h, h2h = filters("i2h", self._in_channels), filters("h2h", hidden_channels)
        self.i2h_weight = self._declare("i2h_weight", i2h_weight_initializer, *i2h)
        self.h2h_weight = self._declare("h2h_weight", h2h_weight_initializer, *h2h)
        self.i2h_bias = self._declare("i2h_bias", i2h_bias_initializer, self._filters)
        self.h2h_bias = self._declare("h2h_bias", h2h_bias_initializer, self._filters)

    def _alias(self) -> str:
        return f"conv_{self._kind}"

    @property
    def _channel_axis(self) -> int:
        return self._conv_layout.index("C")

    def state_info(self, batch_size: int = 0) -> StateInfo:
        info = {"shape": (batch_size, *self._state_shape), "__layout__": self._conv_layout}
        return [dict(info) for _ in range(1 + (self._kind == "lstm"))]

    def _affine(self, F: Any, name: str, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        options = {"num_filter": self._filters, "layout": self._conv_layout, **self._windows[name]}
        return F.Convolution(x, weight, bias, name=name, **options)

    def __repr__(self) -> str:
        sizes = f"{self._in_channels or None} -> {self._filters}"
        return f"{type(self).__name__}({sizes}, {self._activation}, {self._conv_layout})"


class Conv1DRNNCell(_ConvCell):
    """`RNNCell` with one-dimensional convolutions."""

    _kind, _rank = "rnn", 1


class Conv2DRNNCell(_ConvCell):
    """`RNNCell` with two-dimensional convolutions."""

    _kind, _rank = "rnn", 2


class Conv3DRNNCell(_ConvCell):
    """`RNNCell` with three-dimensional convolutions."""

    _kind, _rank = "rnn", 3


class Conv1DLSTMCell(_ConvCell):
    """`LSTMCell` with one-dimensional convolutions."""

    _kind, _rank = "lstm", 1


class Conv2DLSTMCell(_ConvCell):
    """`LSTMCell` with two-dimensional convolutions."""

    _kind, _rank = "lstm", 2


class Conv3DLSTMCell(_ConvCell):
    """`LSTMCell` with three-dimensional convolutions."""

    _kind, _rank = "lstm", 3


class Conv1DGRUCell(_ConvCell):
    """`GRUCell` with one-dimensional convolutions."""

    _kind, _rank = "gru", 1


class Conv2DGRUCell(_ConvCell):
    """`GRUCell` with two-dimensional convolutions."""

    _kind, _rank = "gru", 2


class Conv3DGRUCell(_ConvCell):
    """`GRUCell` with three-dimensional convolutions."""

    _kind, _rank = "gru", 3

"""Cells whose inputs and states are images, and whose products are convolutions."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from glassnet import symbol as sym
from glassnet._support.errors import ArgumentError
from glassnet.symbol import Symbol

from . import _gates
from ._base import Activation, BaseRNNCell, CellResult, RNNParams, StateInfo

_LEAKY = functools.partial(sym.LeakyReLU, act_type="leaky", slope=0.2)


class BaseConvRNNCell(BaseRNNCell):
    """The convolutions of a cell: `i2h` of its input, and `h2h` of its state.

    `input_shape` is that of one step, with the batch axis. `num_hidden` counts a state's channels.
    """

    _num_states = 1

    def __init__(
        self,
        input_shape: Sequence[int],
        num_hidden: int,
        h2h_kernel: Sequence[int],
        h2h_dilate: Sequence[int],
        i2h_kernel: Sequence[int],
        i2h_stride: Sequence[int],
        i2h_pad: Sequence[int],
        i2h_dilate: Sequence[int],
        i2h_weight_initializer: Any,
        h2h_weight_initializer: Any,
        i2h_bias_initializer: Any,
        h2h_bias_initializer: Any,
        activation: Activation,
        prefix: str = "",
        params: RNNParams | None = None,
        conv_layout: str = "NCHW",
    ) -> None:
        super().__init__(prefix, params)
        if not all(size % 2 for size in h2h_kernel):
            raise ArgumentError(f"h2h_kernel must be odd to keep the state's size: {h2h_kernel}")
        self._num_hidden, self._activation, self._conv_layout = num_hidden, activation, conv_layout
        self._channel_axis = conv_layout.find("C")
        self._i2h = {
            "kernel": i2h_kernel,
            "stride": i2h_stride,
            "pad": i2h_pad,
            "dilate": i2h_dilate,
            "layout": conv_layout,
        }
        self._h2h = {
            "kernel": h2h_kernel,
            "stride": (1,) * len(h2h_kernel),
            "pad": tuple(step * (size // 2) for size, step in zip(h2h_kernel, h2h_dilate)),
            "dilate": h2h_dilate,
            "layout": conv_layout,
        }
        probe = sym.Convolution(sym.var("data"), num_filter=num_hidden, name="i2h", **self._i2h)
        self._state_shape = (0, *probe.infer_shape_partial(data=tuple(input_shape))[1][0][1:])
        self._iW = self.params.get("i2h_weight", init=i2h_weight_initializer)
        self._hW = self.params.get("h2h_weight", init=h2h_weight_initializer)
        self._iB = self.params.get("i2h_bias", init=i2h_bias_initializer)
        self._hB = self.params.get("h2h_bias", init=h2h_bias_initializer)

    @property
    def state_info(self) -> StateInfo:
        info = {"shape": self._state_shape, "__layout__": self._conv_layout}
        return [dict(info) for _ in range(self._num_states)]

    def _conv_forward(
        self, inputs: Symbol, states: Sequence[Symbol], name: str
    ) -> tuple[Symbol, Symbol]:
        filters = self._num_hidden * len(self._gate_names)
        convolve = functools.partial(sym.Convolution, num_filter=filters)
        return (
            convolve(inputs, self._iW, self._iB, name=f"{name}i2h", **self._i2h),
            convolve(states[0], self._hW, self._hB, name=f"{name}h2h", **self._h2h),
        )


class _ConvCell(BaseConvRNNCell):
    """The defaults that the three kinds share."""

    _default_prefix: str

    def __init__(
        self,
        input_shape: Sequence[int],
        num_hidden: int,
        h2h_kernel: Sequence[int] = (3, 3),
        h2h_dilate: Sequence[int] = (1, 1),
        i2h_kernel: Sequence[int] = (3, 3),
        i2h_stride: Sequence[int] = (1, 1),
        i2h_pad: Sequence[int] = (1, 1),
        i2h_dilate: Sequence[int] = (1, 1),
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        activation: Activation = _LEAKY,
        prefix: str | None = None,
        params: RNNParams | None = None,
        conv_layout: str = "NCHW",
    ) -> None:
        super().__init__(
            input_shape, num_hidden, h2h_kernel, h2h_dilate,
            i2h_kernel, i2h_stride, i2h_pad, i2h_dilate,
            i2h_weight_initializer, h2h_weight_initializer,
            i2h_bias_initializer, h2h_bias_initializer,
            activation, self._default_prefix if prefix is None else prefix, params, conv_layout,
        )  # fmt: skip


class ConvRNNCell(_ConvCell):
    """`RNNCell` with convolutions."""

    _default_prefix, _gate_names = "ConvRNN_", _gates.PLAIN

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> CellResult:
        name = self._next_step()
        return _gates.plain(name, *self._conv_forward(inputs, states, name), self._activation)


class ConvLSTMCell(_ConvCell):
    """`LSTMCell` with convolutions."""

    _default_prefix, _gate_names, _num_states = "ConvLSTM_", _gates.LSTM, 2

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> CellResult:
        name = self._next_step()
        i2h, h2h = self._conv_forward(inputs, states, name)
        return _gates.lstm(name, i2h, h2h, states[1], self._activation, self._channel_axis)


class ConvGRUCell(_ConvCell):
    """`GRUCell` with convolutions."""

    _default_prefix, _gate_names = "ConvGRU_", _gates.GRU

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> CellResult:
        name = self._next_step()
        i2h, h2h = self._conv_forward(inputs, states, name)
        return _gates.gru(name, i2h, h2h, states[0], self._activation, self._channel_axis)

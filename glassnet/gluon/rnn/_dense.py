"""Cells whose inputs and states are vectors. With `input_size=0`, the first step decides."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from glassnet.gluon.nn._arguments import Init, Tensor
from glassnet.gluon.parameter import Parameter, ParameterDict
from glassnet.rnn import _gates
from glassnet.rnn._gates import Activation

from ._base import CellResult, HybridRecurrentCell, StateInfo


class GatedCell(HybridRecurrentCell):
    """A cell whose gates are the sum of two affine maps: `i2h` of the input, `h2h` of a state."""

    _kind: str
    _activation: Activation = "tanh"
    _recurrent_activation: Activation = "sigmoid"

    def _alias(self) -> str:
        return self._kind

    def _declare(self, name: str, init: Init, *shape: int) -> Parameter:
        return self.params.get(name, shape=shape, init=init, allow_deferred_init=True)

    @property
    def _num_gates(self) -> int:
        return {"rnn": 1, "lstm": 4, "gru": 3}[self._kind]

    def _affine(self, F: Any, name: str, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        raise NotImplementedError

    def _step(
        self, F: Any, i2h: Tensor, h2h: Tensor, states: Sequence[Tensor], axis: int
    ) -> CellResult:
        def function(activation: Activation) -> Activation:
            return lambda x, **kwargs: self._get_activation(F, x, activation, **kwargs)

        activation, gate = function(self._activation), function(self._recurrent_activation)
        if self._kind == "lstm":
            return _gates.lstm("", i2h, h2h, states[1], activation, axis, gate)
        if self._kind == "gru":
            return _gates.gru("", i2h, h2h, states[0], activation, axis, joint="")
        return _gates.plain("", i2h, h2h, activation)

    @property
    def _channel_axis(self) -> int:
        return 1

    def hybrid_forward(
        self,
        F: Any,
        inputs: Tensor,
        states: Sequence[Tensor],
        i2h_weight: Tensor,
        h2h_weight: Tensor,
        i2h_bias: Tensor,
        h2h_bias: Tensor,
    ) -> CellResult:
        with self._step_names():
            i2h = self._affine(F, "i2h", inputs, i2h_weight, i2h_bias)
            h2h = self._affine(F, "h2h", states[0], h2h_weight, h2h_bias)
            return self._step(F, i2h, h2h, states, self._channel_axis)


class _DenseCell(GatedCell):
    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self._hidden_size, self._input_size = hidden_size, input_size
        width = self._num_gates * hidden_size
        self.i2h_weight = self._declare("i2h_weight", i2h_weight_initializer, width, input_size)
        self.h2h_weight = self._declare("h2h_weight", h2h_weight_initializer, width, hidden_size)
        self.i2h_bias = self._declare("i2h_bias", i2h_bias_initializer, width)
        self.h2h_bias = self._declare("h2h_bias", h2h_bias_initializer, width)

    def state_info(self, batch_size: int = 0) -> StateInfo:
        info = {"shape": (batch_size, self._hidden_size), "__layout__": "NC"}
        return [dict(info) for _ in range(1 + (self._kind == "lstm"))]

    def _affine(self, F: Any, name: str, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        width = self._num_gates * self._hidden_size
        return F.FullyConnected(x, weight, bias, num_hidden=width, name=name)

    def __repr__(self) -> str:
        width, features = self.i2h_weight.shape
        activation = f", {self._activation}" if self._kind == "rnn" else ""
        return f"{type(self).__name__}({features or None} -> {width}{activation})"


class RNNCell(_DenseCell):
    """A cell without gates. `activation` is a name such as "relu", or a block."""

    _kind = "rnn"

    def __init__(
        self,
        hidden_size: int,
        activation: Activation = "tanh",
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(
            hidden_size, i2h_weight_initializer, h2h_weight_initializer,
            i2h_bias_initializer, h2h_bias_initializer, input_size, prefix, params,
        )  # fmt: skip
        self._activation = activation


class LSTMCell(_DenseCell):
    """Long short-term memory. Its states are the output and the memory.

    The gates use `recurrent_activation`; the candidate and the output use `activation`.
    """

    _kind = "lstm"

    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
        activation: Activation = "tanh",
        recurrent_activation: Activation = "sigmoid",
    ) -> None:
        super().__init__(
            hidden_size, i2h_weight_initializer, h2h_weight_initializer,
            i2h_bias_initializer, h2h_bias_initializer, input_size, prefix, params,
        )  # fmt: skip
        self._activation, self._recurrent_activation = activation, recurrent_activation


class GRUCell(_DenseCell):
    """A gated recurrent unit, whose reset gate applies after the state's matrix product."""

    _kind = "gru"

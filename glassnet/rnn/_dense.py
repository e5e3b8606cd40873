"""Cells whose inputs and states are vectors."""

from __future__ import annotations

from collections.abc import Sequence

from glassnet import initializer
from glassnet import symbol as sym
from glassnet.symbol import Symbol

from . import _gates
from ._base import Activation, BaseRNNCell, CellResult, RNNParams, StateInfo


class _DenseCell(BaseRNNCell):
    _num_states = 1

    def __init__(
        self,
        num_hidden: int,
        prefix: str,
        params: RNNParams | None,
        input_bias: initializer.Initializer | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._num_hidden = num_hidden
        self._iW, self._hW = self.params.get("i2h_weight"), self.params.get("h2h_weight")
        self._iB = self.params.get("i2h_bias", init=input_bias)
        self._hB = self.params.get("h2h_bias")

    @property
    def state_info(self) -> StateInfo:
        return [
            {"shape": (0, self._num_hidden), "__layout__": "NC"} for _ in range(self._num_states)
        ]

    def _project(self, name: str, inputs: Symbol, state: Symbol) -> tuple[Symbol, Symbol]:
        width = self._num_hidden * len(self._gate_names)
        return (
            sym.FullyConnected(inputs, self._iW, self._iB, num_hidden=width, name=f"{name}i2h"),
            sym.FullyConnected(state, self._hW, self._hB, num_hidden=width, name=f"{name}h2h"),
        )


class RNNCell(_DenseCell):
    """A cell without gates. `activation` is a name such as "relu", or a function of a symbol."""

    _gate_names = _gates.PLAIN

    def __init__(
        self,
        num_hidden: int,
        activation: Activation = "tanh",
        prefix: str = "rnn_",
        params: RNNParams | None = None,
    ) -> None:
        super().__init__(num_hidden, prefix, params)
        self._activation = activation

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> CellResult:
        name = self._next_step()
        return _gates.plain(name, *self._project(name, inputs, states[0]), self._activation)


class LSTMCell(_DenseCell):
    """Long short-term memory. Its states are the output and the memory.

    `forget_bias` is the value that the forget gate's input bias is initialized to.
    """

    _gate_names, _num_states = _gates.LSTM, 2

    def __init__(
        self,
        num_hidden: int,
        prefix: str = "lstm_",
        params: RNNParams | None = None,
        forget_bias: float = 1.0,
    ) -> None:
        super().__init__(num_hidden, prefix, params, initializer.LSTMBias(forget_bias))

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> CellResult:
        name = self._next_step()
        return _gates.lstm(name, *self._project(name, inputs, states[0]), states[1], "tanh")


class GRUCell(_DenseCell):
    """A gated recurrent unit, whose reset gate applies after the state's matrix product."""

    _gate_names = _gates.GRU

    def __init__(
        self, num_hidden: int, prefix: str = "gru_", params: RNNParams | None = None
    ) -> None:
        super().__init__(num_hidden, prefix, params)

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> CellResult:
        name = self._next_step()
        return _gates.gru(name, *self._project(f"{name}_", inputs, states[0]), states[0], "tanh")

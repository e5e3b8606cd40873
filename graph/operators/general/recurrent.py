"""One direction of a recurrent layer, with ONNX's order of gates and its options."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Literal

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph.ir import Value
from glassnet.graph.operators.nn.geometry import require_rank
from glassnet.graph.operators.nn.recurrent import gru_step, lstm_step, run_over_time
from glassnet.graph.operators.registry import Index, Weight, operator
from glassnet.graph.operators.tensor.unary import relu

Activation = Literal["relu", "sigmoid", "tanh"]

_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "relu": relu,
    "sigmoid": p.sigmoid,
    "tanh": p.tanh,
}
_ACTIVATION_COUNTS = {"rnn": 1, "gru": 2, "lstm": 3}


@operator(
    "_onnx_recurrent",
    optional={
        "memory": lambda mode: mode == "lstm",
        "peepholes": lambda use_peepholes: use_peepholes,
        "lengths": lambda use_lengths: use_lengths,
    },
    outputs=lambda mode: ("output", "state", "memory") if mode == "lstm" else ("output", "state"),
)
def recurrent(
    data: Value,
    input_weight: Weight,
    hidden_weight: Weight,
    bias: Weight,
    state: Value,
    memory: Value | None,
    peepholes: Weight | None,
    lengths: Index | None,
    *,
    mode: Literal["gru", "lstm", "rnn"],
    activations: tuple[Activation, ...],
    reverse: bool = False,
    clip: float | None = None,
    linear_before_reset: bool = False,
    use_peepholes: bool = False,
    use_lengths: bool = False,
) -> list[Value]:
    """Run a cell over `(time, batch, features)`. `bias` is the input's and then the state's.

    An LSTM's gates are input, output, forget and cell; a GRU's are update, reset and candidate.
    """
    require_rank("data", data.shape, 3)
    if len(activations) != _ACTIVATION_COUNTS[mode]:
        raise MXNetError(f"{mode} takes {_ACTIVATION_COUNTS[mode]} activations, not {activations}")
    input_bias, hidden_bias = p.split(bias, 2, 0)
    weight = hidden_weight.transpose(1, 0)

    def activate(index: int, value: Value) -> Value:
        bounded = value if clip is None or index == 2 else p.clip(value, -clip, clip)
        return _ACTIVATIONS[activations[index]](bounded)

    functions = [functools.partial(activate, index) for index in range(len(activations))]

    def rnn(states: list[Value], drive: Value) -> list[Value]:
        return [activate(0, states[0] @ weight + hidden_bias + drive)]

    def gru(states: list[Value], drive: Value) -> list[Value]:
        (hidden,), outer = states, p.split(drive, 3, 1)
        inner = p.split(hidden @ weight + hidden_bias, 3, 1)

        def feedback(reset: Value) -> Value:
            if linear_before_reset:
                return reset * inner[2]
            return (reset * hidden) @ p.split(weight, 3, 1)[2] + p.split(hidden_bias, 3, 0)[2]

        return gru_step(_at(inner, 1, 0, 2), _at(outer, 1, 0, 2), hidden, feedback, functions)

    def lstm(states: list[Value], drive: Value) -> list[Value]:
        gates = _at(p.split(states[0] @ weight + hidden_bias + drive, 4, 1), 0, 2, 3, 1)
        peeks = () if peepholes is None else _at(p.split(peepholes, 3, 0), 0, 2, 1)
        return lstm_step(gates, states[1], functions, peeks)

    drives = data @ input_weight.transpose(1, 0) + input_bias
    initial = [state] if memory is None else [state, memory]
    advance = {"rnn": rnn, "gru": gru, "lstm": lstm}[mode]
    final, outputs = run_over_time(advance, initial, drives, lengths, reverse)
    return [outputs, *final]


def _at(parts: Sequence[Value], *positions: int) -> list[Value]:
    return [parts[each] for each in positions]

"""One direction of a recurrent layer, with ONNX's order of gates and its options."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph.ir import Value
from glassnet.graph.operators.nn.geometry import require_rank
from glassnet.graph.operators.nn.recurrent import run_over_time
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

    def rnn(states: list[Value], drive: Value) -> list[Value]:
        return [activate(0, states[0] @ weight + hidden_bias + drive)]

    def gru(states: list[Value], drive: Value) -> list[Value]:
        (hidden,), outer = states, p.split(drive, 3, 1)
        inner = p.split(hidden @ weight + hidden_bias, 3, 1)
        keep, reset = activate(0, inner[0] + outer[0]), activate(0, inner[1] + outer[1])
        if linear_before_reset:
            feedback = reset * inner[2]
        else:
            feedback = (reset * hidden) @ p.split(weight, 3, 1)[2] + p.split(hidden_bias, 3, 0)[2]
        return [(1 - keep) * activate(1, outer[2] + feedback) + keep * hidden]

    def lstm(states: list[Value], drive: Value) -> list[Value]:
        *gates, candidate = p.split(states[0] @ weight + hidden_bias + drive, 4, 1)

        def gate(index: int, seen: Value) -> Value:
            if peepholes is None:
                return activate(0, gates[index])
            return activate(0, gates[index] + p.split(peepholes, 3, 0)[index] * seen)

        kept = gate(2, states[1]) * states[1] + gate(0, states[1]) * activate(1, candidate)
        return [gate(1, kept) * activate(2, kept), kept]

    drives = data @ input_weight.transpose(1, 0) + input_bias
    initial = [state] if memory is None else [state, memory]
    advance = {"rnn": rnn, "gru": gru, "lstm": lstm}[mode]
    final, outputs = run_over_time(advance, initial, drives, lengths, reverse)
    return [outputs, *final]

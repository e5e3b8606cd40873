"""The `RNN` operator as ONNX's recurrent nodes, one for each layer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from glassnet._onnx.exporting.draft import call_all
from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dtypes import INT64
from glassnet.graph.ir import Type, Value
from glassnet.graph.operators.nn.recurrent import Cell, Mode, Stack


class _Form(NamedTuple):
    op_type: str
    gates: tuple[int, ...]
    """MXNet's gates in ONNX's order."""


_FORMS = {
    "lstm": _Form("LSTM", (0, 3, 1, 2)),
    "gru": _Form("GRU", (1, 0, 2)),
    "rnn_tanh": _Form("RNN", (0,)),
    "rnn_relu": _Form("RNN", (0,)),
}


def rnn(
    data: Value,
    parameters: Value,
    state: Value,
    state_cell: Value | None,
    mode: Mode,
    state_size: int,
    num_layers: int,
    bidirectional: bool,
    projection_size: int | None,
    lstm_state_clip_min: float | None,
    use_sequence_length: bool,
) -> list[Value] | None:
    if projection_size or lstm_state_clip_min is not None or use_sequence_length:
        return None  # ONNX's nodes lack these, or mean something else by them
    (op_type, gates), (time, batch, features) = _FORMS[mode], data.shape
    stack = Stack(mode, state_size, None, num_layers, directions := 1 + bidirectional)
    form: dict[str, Any] = {
        "hidden_size": state_size,
        "direction": "bidirectional" if bidirectional else "forward",
        **({"linear_before_reset": 1} if mode == "gru" else {}),
        **({"activations": ("Relu",) * directions} if mode == "rnn_relu" else {}),
    }
    cells = list(stack.unpack(parameters, sizes.concrete(features)))
    states, finals = [state] if state_cell is None else [state, state_cell], []
    for first in range(0, stack.cells, directions):
        weights = _weights(cells[first : first + directions], gates)
        initial = [p.narrow(each, 0, first, directions) for each in states]
        steps = Type((time, directions, batch, state_size), data.dtype)
        types = [steps, *(each.type for each in initial)]
        outputs, *final = call_all(op_type, types, data, *weights, None, *initial, **form)
        outputs = outputs.transpose(0, 2, 1, 3) if bidirectional else outputs
        data = outputs.reshape(time, batch, directions * state_size)
        has_run = p.scalar(time, INT64) > 0  # without a step, ONNX Runtime gives zeros
        finals.append([p.where(has_run, new, old) for new, old in zip(final, initial)])
    return [data, *(p.concatenate(kind, 0) for kind in zip(*finals))]


def _weights(cells: Sequence[Cell], gates: Sequence[int]) -> list[Value]:
    """A layer's input weights, hidden weights and biases, with a first axis for the direction."""

    def reordered(rows: Value) -> Value:
        blocks = p.split(rows, len(gates), 0)
        return p.concatenate([blocks[gate] for gate in gates], 0)

    def of(cell: Cell) -> list[Value]:
        matrices = (reordered(m.transpose(1, 0)) for m in (cell.input_weight, cell.hidden_weight))
        return [*matrices, p.concatenate([*map(reordered, (cell.input_bias, cell.hidden_bias))], 0)]

    return [p.stack(kind, 0) for kind in zip(*map(of, cells))]

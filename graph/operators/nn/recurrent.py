"""Recurrent layers: plain, LSTM and GRU."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Dim, Shape
from glassnet.graph.dtypes import FLOAT64, INT64
from glassnet.graph.ir import Value
from glassnet.graph.limits import require_unrolled
from glassnet.graph.operators.nn.geometry import require_positive, require_rank
from glassnet.graph.operators.nn.noise import drop, require_probability
from glassnet.graph.operators.registry import Call, Index, Weight, operator
from glassnet.graph.operators.tensor.unary import relu
from glassnet.graph.primitives import scalar

Mode = Literal["gru", "lstm", "rnn_relu", "rnn_tanh"]
Unary: TypeAlias = Callable[[Value], Value]

_GATES = {"rnn_relu": 1, "rnn_tanh": 1, "gru": 3, "lstm": 4}


class Cell(NamedTuple):
    """The parameters of one direction of one layer. Matrices are `(inputs, outputs)`."""

    input_weight: Value
    hidden_weight: Value
    projection: Value | None
    input_bias: Value
    hidden_bias: Value


class Stack(NamedTuple):
    """The sizes of an RNN, and how its one vector of parameters is laid out."""

    mode: Mode
    state_size: int
    projection_size: int | None
    layers: int
    directions: int

    @property
    def cells(self) -> int:
        return self.layers * self.directions

    @property
    def output_size(self) -> int:
        return self.projection_size or self.state_size

    def shapes(self, features: Dim) -> list[Shape]:
        """Every cell's matrices, and then every cell's two biases."""
        gates = _GATES[self.mode] * self.state_size
        shapes: list[Shape] = []
        for cell in range(self.cells):
            inputs = features if cell < self.directions else self.directions * self.output_size
            shapes += [(gates, inputs), (gates, self.output_size)]
            if self.projection_size:
                shapes.append((self.projection_size, self.state_size))
        return shapes + [(gates,)] * (2 * self.cells)

    def unpack(self, parameters: Value, features: Dim) -> Iterator[Cell]:
        pieces = []
        start: Dim = 0
        for shape in self.shapes(features):
            pieces.append(p.narrow(parameters, 0, start, dims.product(shape)).reshape(*shape))
            start += dims.product(shape)
        matrices = (piece.transpose(1, 0) for piece in pieces if piece.ndim == 2)
        biases = (piece for piece in pieces if piece.ndim == 1)
        for _ in range(self.cells):
            weights = next(matrices), next(matrices)
            projection = next(matrices) if self.projection_size else None
            yield Cell(*weights, projection, next(biases), next(biases))


def _folded_bias(mode: Mode, cell: Cell) -> Value:
    """The biases that can join the input's. A GRU's reset gate scales its candidate's one."""
    if mode != "gru":
        return cell.input_bias + cell.hidden_bias
    size = cell.hidden_bias.size // 3
    return cell.input_bias + p.pad(p.narrow(cell.hidden_bias, 0, 0, 2 * size), 0, 0, size)


def _unchanged(value: Value) -> Value:
    return value


def lstm_step(
    gates: Sequence[Value],
    memory: Value,
    activations: Sequence[Unary] = (p.sigmoid, p.tanh, p.tanh),
    peepholes: Sequence[Value] = (),
    clip: Unary = _unchanged,
) -> list[Value]:
    """The output and the new memory. `gates` are the sums for input, forget, cell and output."""
    squash, shape, finish = activations

    def gate(index: int, seen: Value) -> Value:
        return squash(gates[index] + peepholes[min(index, 2)] * seen if peepholes else gates[index])

    kept = clip(gate(1, memory) * memory + gate(0, memory) * shape(gates[2]))
    return [gate(3, kept) * finish(kept), kept]


def gru_step(
    inner: Sequence[Value],
    outer: Sequence[Value],
    hidden: Value,
    feedback: Unary,
    activations: Sequence[Unary] = (p.sigmoid, p.tanh),
) -> list[Value]:
    """From the state's and the input's parts of reset, update and candidate.

    `feedback` gives the state's part of the candidate for a value of the reset gate.
    """
    squash, shape = activations
    reset, keep = squash(inner[0] + outer[0]), squash(inner[1] + outer[1])
    candidate = shape(outer[2] + feedback(reset))
    return [(1 - keep) * candidate + keep * hidden]


def _advance(mode: Mode, cell: Cell, clip: Unary, states: list[Value], drive: Value) -> list[Value]:
    """The states after one step, given what the step's input contributes to the gates."""
    feedback = states[0] @ cell.hidden_weight
    if mode == "lstm":
        hidden, memory = lstm_step(p.split(feedback + drive, 4, 1), states[1], clip=clip)
        return [hidden if cell.projection is None else hidden @ cell.projection, memory]
    if mode == "gru":
        inner, outer = p.split(feedback, 3, 1), p.split(drive, 3, 1)
        bias = p.split(cell.hidden_bias, 3, 0)[2]
        return gru_step(inner, outer, states[0], lambda reset: reset * (inner[2] + bias))
    return [relu(feedback + drive) if mode == "rnn_relu" else p.tanh(feedback + drive)]


def run_over_time(
    advance: Callable[[list[Value], Value], list[Value]],
    initial: list[Value],
    drives: Value,
    lengths: Value | None,
    backwards: bool,
) -> tuple[list[Value], Value]:
    """The final states and all outputs. Past a sequence's length, states rest and outputs are 0."""

    def step(states: list[Value], items: list[Value]) -> tuple[list[Value], list[Value]]:
        following = advance(states, items[0])
        if lengths is None:
            return following, following[:1]
        active = p.along(items[1] < lengths.astype(INT64), 0, 2)
        kept = [p.where(active, new, old) for new, old in zip(following, states)]
        return kept, [p.where(active, following[0], 0)]

    def in_order(sequence: Value) -> Value:
        return p.flip(sequence, 0) if backwards else sequence

    sequences = [drives] if lengths is None else [drives, p.iota(drives.shape[0])]
    final, (outputs,) = p.scan(step, initial, list(map(in_order, sequences)))
    return final, in_order(outputs)


def _clipping(mode: Mode, lowest: float | None, highest: float | None, clip_nan: bool) -> Unary:
    if lowest is None and highest is None:
        return _unchanged
    if mode != "lstm" or lowest is None or highest is None or lowest > highest:
        raise MXNetError("clipping needs an LSTM, and lstm_state_clip_min <= lstm_state_clip_max")
    if clip_nan:
        return lambda memory: p.where(memory >= lowest, p.minimum(memory, highest), lowest)
    return lambda memory: p.clip(memory, lowest, highest)


def _run_stack(
    stack: Stack,
    data: Value,
    parameters: Value,
    states: Sequence[Value],
    lengths: Value | None,
    clip: Unary,
    between_layers: Callable[[Value], Value],
) -> list[Value]:
    """The last layer's outputs, then each kind of final state."""
    # The parameters' length fixes the number of features anyway.
    features = sizes.concrete(data.shape[2]) if sizes.is_known(data.shape[2]) else data.shape[2]
    cells = stack.unpack(parameters, features)
    finals: list[list[Value]] = []
    for layer in range(stack.layers):
        data = between_layers(data) if layer else data
        outputs = []
        for backwards in (False, True)[: stack.directions]:
            cell = next(cells)
            initial = [p.squeeze(p.narrow(state, 0, len(finals), 1), 0) for state in states]
            drives = data @ cell.input_weight + _folded_bias(stack.mode, cell)
            advance = functools.partial(_advance, stack.mode, cell, clip)
            final, output = run_over_time(advance, initial, drives, lengths, backwards)
            finals.append(final)
            outputs.append(output)
        data = p.concatenate(outputs, 2)
    return [data, *(p.stack(kind, 0) for kind in zip(*finals))]


def _output_names(mode: Mode, state_outputs: bool) -> list[str]:
    states = ["state_output", "statecell_output"] if mode == "lstm" else ["state_output"]
    return ["output", *states] if state_outputs else ["output"]


@operator(
    "RNN",
    optional={
        "state_cell": lambda mode: mode == "lstm",
        "sequence_length": lambda use_sequence_length: use_sequence_length,
    },
    outputs=_output_names,
)
def rnn(
    data: Value,
    parameters: Weight,
    state: Value,
    state_cell: Value | None,
    sequence_length: Index | None,
    *,
    state_size: int,
    num_layers: int,
    bidirectional: bool = False,
    mode: Mode,
    p: float = 0.0,
    state_outputs: bool = False,
    projection_size: int | None = None,
    lstm_state_clip_min: float | None = None,
    lstm_state_clip_max: float | None = None,
    lstm_state_clip_nan: bool = False,
    use_sequence_length: bool = False,
    call: Call,
) -> list[Value]:
    """Run a stack of recurrent layers over `data`, which is `(time, batch, features)`.

    `parameters` holds the matrices of every layer and direction, and then their biases. An LSTM's
    gates are input, forget, cell and output; a GRU's are reset, update and new. In training, the
    fraction `p` of what one layer hands to the next is dropped.
    """
    require_probability(p)
    results = _run_stack(
        Stack(mode, state_size, projection_size, num_layers, 1 + bidirectional),
        data,
        parameters,
        [state] if state_cell is None else [state, state_cell],
        sequence_length,
        _clipping(mode, lstm_state_clip_min, lstm_state_clip_max, lstm_state_clip_nan),
        functools.partial(drop, call, rate=scalar(p if call.training else 0, FLOAT64)),
    )
    return results if state_outputs else results[:1]


@rnn.requires
def _(
    data: Shape,
    mode: Mode,
    state_size: int,
    projection_size: int | None,
    num_layers: int,
    bidirectional: bool,
) -> dict[str, Shape]:
    require_rank("data", data, 3)
    require_positive(state_size=state_size, num_layers=num_layers)
    require_unrolled("num_layers", num_layers)
    if projection_size is not None:
        require_positive(projection_size=projection_size)
        if mode != "lstm":
            raise MXNetError("only an LSTM can have a projection_size")
    stack = Stack(mode, state_size, projection_size, num_layers, 1 + bidirectional)
    _, batch, features = data
    return {
        "parameters": (dims.total(map(dims.product, stack.shapes(features))),),
        "state": (stack.cells, batch, stack.output_size),
        "state_cell": (stack.cells, batch, state_size),
        "sequence_length": (batch,),
    }

"""An LSTM with a projection, dropout that keeps one mask for a sequence, and a cell as a loop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from glassnet._support.errors import ArgumentError
from glassnet.gluon.nn._arguments import Init, Tensor, probability
from glassnet.gluon.parameter import Parameter, ParameterDict
from glassnet.gluon.rnn import BidirectionalCell, HybridRecurrentCell, RecurrentCell
from glassnet.gluon.rnn._base import CellResult, StateInfo, unroll_part
from glassnet.gluon.rnn._modifiers import RememberingCell
from glassnet.gluon.rnn._sequences import Series
from glassnet.rnn import _gates
from glassnet.rnn._sequences import time_axis


class LSTMPCell(HybridRecurrentCell):
    """An `LSTMCell` whose output a further matrix maps to `projection_size` numbers."""

    def __init__(
        self,
        hidden_size: int,
        projection_size: int,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        h2r_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self._hidden_size, self._projection_size = hidden_size, projection_size

        def get(name: str, init: Init, *shape: int) -> Parameter:
            return self.params.get(name, shape=shape, init=init, allow_deferred_init=True)

        width = 4 * hidden_size
        self.i2h_weight = get("i2h_weight", i2h_weight_initializer, width, input_size)
        self.h2h_weight = get("h2h_weight", h2h_weight_initializer, width, projection_size)
        self.h2r_weight = get("h2r_weight", h2r_weight_initializer, projection_size, hidden_size)
        self.i2h_bias = get("i2h_bias", i2h_bias_initializer, width)
        self.h2h_bias = get("h2h_bias", h2h_bias_initializer, width)

    def _alias(self) -> str:
        return "lstmp"

    def state_info(self, batch_size: int = 0) -> StateInfo:
        sizes = (self._projection_size, self._hidden_size)
        return [{"shape": (batch_size, size), "__layout__": "NC"} for size in sizes]

    def hybrid_forward(
        self,
        F: Any,
        inputs: Tensor,
        states: Sequence[Tensor],
        i2h_weight: Tensor,
        h2h_weight: Tensor,
        h2r_weight: Tensor,
        i2h_bias: Tensor,
        h2h_bias: Tensor,
    ) -> CellResult:
        width = 4 * self._hidden_size
        with self._step_names():
            i2h = F.FullyConnected(inputs, i2h_weight, i2h_bias, num_hidden=width, name="i2h")
            h2h = F.FullyConnected(states[0], h2h_weight, h2h_bias, num_hidden=width, name="h2h")
            _, (hidden, memory) = _gates.lstm("", i2h, h2h, states[1], "tanh", output_name="hidden")
            output = F.FullyConnected(
                hidden, h2r_weight, no_bias=True, num_hidden=self._projection_size, name="out"
            )
        return output, [output, memory]

    def __repr__(self) -> str:
        width, features = self.i2h_weight.shape
        return f"{type(self).__name__}({features or None} -> {width} -> {self._projection_size})"


class VariationalDropoutCell(RememberingCell):
    """In training, drops the same inputs, outputs and elements of the first state at every step.

    `reset`, which `unroll` calls, draws new masks.
    """

    def __init__(
        self,
        base_cell: RecurrentCell,
        drop_inputs: float = 0.0,
        drop_states: float = 0.0,
        drop_outputs: float = 0.0,
    ) -> None:
        if drop_states and isinstance(base_cell, BidirectionalCell):
            raise ArgumentError("drop_states acts on steps: wrap a BidirectionalCell's two cells")
        super().__init__(base_cell)
        self.drop_inputs = probability("drop_inputs", drop_inputs)
        self.drop_states = probability("drop_states", drop_states)
        self.drop_outputs = probability("drop_outputs", drop_outputs)
        self._masks: dict[str, Tensor] = {}

    def _alias(self) -> str:
        return "vardrop"

    def reset(self) -> None:
        super().reset()
        self._masks = {}

    def _dropped(self, F: Any, role: str, rate: float, value: Tensor) -> Tensor:
        if not rate:
            return value
        if role not in self._masks:
            self._masks[role] = F.Dropout(F.ones_like(value), p=rate)
        return value * self._masks[role]

    def hybrid_forward(self, F: Any, inputs: Tensor, states: Sequence[Tensor]) -> CellResult:
        first = [self._dropped(F, "state", self.drop_states, state) for state in states[:1]]
        inputs = self._dropped(F, "input", self.drop_inputs, inputs)
        output, following = self.base_cell(inputs, [*first, *states[1:]])
        return self._dropped(F, "output", self.drop_outputs, output), following

    def _unroll(
        self, inputs: Series, states: list[Tensor], merge: bool | None, valid_length: Tensor
    ) -> tuple[Series, list[Tensor]]:
        if self.drop_states:
            return super()._unroll(inputs, states, merge, valid_length)

        def dropped(series: Series, rate: float) -> Series:
            whole = series.merged()
            return series.holding(
                series.F.Dropout(whole, p=rate, axes=(series.axis,)) if rate else whole
            )

        inputs = dropped(inputs, self.drop_inputs)
        outputs, last = unroll_part(self.base_cell, inputs, states, True, valid_length)
        return dropped(outputs, self.drop_outputs), last

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p_out = {self.drop_outputs}, p_state = {self.drop_states})"


def dynamic_unroll(
    cell: RecurrentCell, inputs: Tensor, begin_state: Sequence[Tensor], drop_inputs: float = 0,
    drop_outputs: float = 0, layout: str = "TNC", valid_length: Tensor = None,
) -> tuple[Tensor, list[Tensor]]:  # fmt: skip
    """`cell.unroll` as one loop, whose graph serves sequences of every length.

    Each dropout keeps one mask for a whole sequence.
    """
    F, axis = _gates.namespace(inputs), time_axis(layout)

    def dropped(sequence: Tensor, rate: float) -> Tensor:
        return F.Dropout(sequence, p=rate, axes=(0,)) if rate else sequence

    def masked_step(item: Tensor, states: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        *before, remaining = states
        output, after = cell(item, before)
        kept = (F.where(remaining > 0, new, old) for new, old in zip(after, before))
        return output, [*kept, remaining - 1]

    steps = dropped(F.swapaxes(inputs, 0, axis), drop_inputs)
    if valid_length is None:
        outputs, states = F.contrib.foreach(cell, steps, list(begin_state))
    else:
        outputs, (*states, _) = F.contrib.foreach(masked_step, steps, [*begin_state, valid_length])
        outputs = F.SequenceMask(outputs, valid_length, use_sequence_length=True)
    return F.swapaxes(dropped(outputs, drop_outputs), 0, axis), states

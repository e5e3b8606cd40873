"""Cells without weights of their own, which change what other cells compute."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from glassnet._support.errors import ArgumentError
from glassnet.gluon.nn._arguments import Tensor, probability
from glassnet.gluon.parameter import ParameterDict
from glassnet.rnn._gates import namespace

from ._base import CellResult, HybridRecurrentCell, RecurrentCell, StateInfo, unroll_part
from ._containers import BidirectionalCell, Container, require_cell
from ._sequences import Series


class DropoutCell(HybridRecurrentCell):
    """In training, drops the fraction `rate` of its input. It has no state."""

    def __init__(
        self,
        rate: float,
        axes: Sequence[int] = (),
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._rate, self._axes = probability("rate", rate), axes

    def _alias(self) -> str:
        return "dropout"

    def state_info(self, batch_size: int = 0) -> StateInfo:
        return []

    def hybrid_forward(self, F: Any, inputs: Tensor, states: Sequence[Tensor]) -> CellResult:
        if self._rate:
            with self._step_names():
                inputs = F.Dropout(inputs, p=self._rate, axes=self._axes, name="fwd")
        return inputs, list(states)

    def _unroll(
        self, inputs: Series, states: list[Tensor], merge: bool | None, valid_length: Tensor
    ) -> tuple[Series, list[Tensor]]:
        if merge or (merge is None and inputs.is_merged):
            return inputs.holding(self(inputs.merged(), [])[0]).masked(valid_length), states
        return super()._unroll(inputs, states, merge, valid_length)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(rate={self._rate}, axes={self._axes})"


class ModifierCell(Container, HybridRecurrentCell):
    """Wraps `base_cell`, and has its states and weights. A subclass defines `hybrid_forward`."""

    def __init__(self, base_cell: RecurrentCell) -> None:
        require_cell(base_cell)
        super().__init__(prefix=base_cell.prefix + self._alias())
        self.base_cell = base_cell

    @property
    def params(self) -> ParameterDict:
        return self.base_cell.params

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_cell})"


class RememberingCell(ModifierCell):
    """A modifier that keeps tensors from step to step, which a compiled step would forget."""

    def forward(self, inputs: Tensor, states: Sequence[Tensor]) -> Any:
        with self._step_names():
            return self.hybrid_forward(namespace(inputs), inputs, states)


class ZoneoutCell(RememberingCell):
    """In training, keeps random fractions of the outputs and states at their previous values."""

    def __init__(
        self, base_cell: RecurrentCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0
    ) -> None:
        if isinstance(base_cell, BidirectionalCell):
            raise ArgumentError("zoneout acts on steps: wrap the two cells of a BidirectionalCell")
        super().__init__(base_cell)
        self.zoneout_outputs = probability("zoneout_outputs", zoneout_outputs)
        self.zoneout_states = probability("zoneout_states", zoneout_states)
        self._prev_output: Tensor = None

    def _alias(self) -> str:
        return "zoneout"

    def reset(self) -> None:
        super().reset()
        self._prev_output = None

    def hybrid_forward(self, F: Any, inputs: Tensor, states: Sequence[Tensor]) -> CellResult:
        def mix(new: Tensor, old: Tensor, fraction: float) -> Tensor:
            if not fraction:
                return new
            old = F.zeros_like(new) if old is None else old
            return F.where(F.Dropout(F.ones_like(new), p=fraction), new, old)

        output, following = self.base_cell(inputs, states)
        self._prev_output = mix(output, self._prev_output, self.zoneout_outputs)
        return self._prev_output, [
            mix(*pair, self.zoneout_states) for pair in zip(following, states)
        ]

    def __repr__(self) -> str:
        rates = f"p_out={self.zoneout_outputs}, p_state={self.zoneout_states}"
        return f"{type(self).__name__}({rates}, {self.base_cell})"


class ResidualCell(ModifierCell):
    """Adds the input to the output of `base_cell`."""

    def hybrid_forward(self, F: Any, inputs: Tensor, states: Sequence[Tensor]) -> CellResult:
        output, following = self.base_cell(inputs, states)
        with self._step_names():
            return F.elemwise_add(output, inputs, name="fwd"), following

    def _unroll(
        self, inputs: Series, states: list[Tensor], merge: bool | None, valid_length: Tensor
    ) -> tuple[Series, list[Tensor]]:
        outputs, last = unroll_part(self.base_cell, inputs, states, merge, valid_length)
        shortcut = inputs.masked(valid_length)
        if outputs.is_merged:
            return inputs.holding(outputs.merged() + shortcut.merged()), last
        return inputs.holding([y + x for y, x in zip(outputs.steps(), shortcut.steps())]), last

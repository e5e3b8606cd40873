"""Cells without weights of their own, which change what other cells compute."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from glassnet import symbol as sym
from glassnet._support.errors import ArgumentError
from glassnet.rnn._base import Merge, States
from glassnet.symbol import Symbol

from . import _sequences
from ._base import BaseRNNCell, CellResult, RNNParams, StateInfo, Unrolled
from ._containers import Container
from ._sequences import Steps


class DropoutCell(BaseRNNCell):
    """In training, drops the fraction `dropout` of its input. It has no state."""

    def __init__(
        self, dropout: float, prefix: str = "dropout_", params: RNNParams | None = None
    ) -> None:
        super().__init__(prefix, params)
        self.dropout = _probability("dropout", dropout)

    @property
    def state_info(self) -> StateInfo:
        return []

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> CellResult:
        return sym.Dropout(inputs, p=self.dropout) if self.dropout else inputs, list(states)

    def _unroll(
        self, length: int, inputs: Steps, begin_state: States, layout: str, merge: Merge
    ) -> Unrolled:
        inputs = _sequences.converted(length, inputs, layout, merge)
        if isinstance(inputs, Symbol):
            return self(inputs, [])
        return super()._unroll(length, inputs, begin_state, layout, merge)


class ModifierCell(Container):
    """Wraps `base_cell`, and has its states and weights. A subclass defines `__call__`."""

    def __init__(self, base_cell: BaseRNNCell) -> None:
        super().__init__([base_cell], base_cell.params)
        self.base_cell = base_cell

    def begin_state(self, func: Callable[..., Symbol] = sym.zeros, **kwargs: Any) -> list[Symbol]:
        """The base cell's initial states. `func` is also accepted under the name `init_sym`."""
        return super().begin_state(kwargs.pop("init_sym", func), **kwargs)


class ZoneoutCell(ModifierCell):
    """In training, keeps random fractions of the outputs and states at their previous values."""

    def __init__(
        self, base_cell: BaseRNNCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0
    ) -> None:
        super().__init__(base_cell)
        self.zoneout_outputs = _probability("zoneout_outputs", zoneout_outputs)
        self.zoneout_states = _probability("zoneout_states", zoneout_states)
        self.prev_output: Symbol | None = None

    def reset(self) -> None:
        super().reset()
        self.prev_output = None

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> CellResult:
        output, following = self.base_cell(inputs, states)
        if self.zoneout_outputs:
            previous = sym.zeros_like(output) if self.prev_output is None else self.prev_output
            output = _mix(output, previous, self.zoneout_outputs)
        if self.zoneout_states:
            following = [_mix(new, old, self.zoneout_states) for new, old in zip(following, states)]
        self.prev_output = output
        return output, following


class ResidualCell(ModifierCell):
    """Adds the input to the output of `base_cell`."""

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> CellResult:
        output, following = self.base_cell(inputs, states)
        return _plus_residual(output, inputs), following

    def _unroll(
        self, length: int, inputs: Steps, begin_state: States, layout: str, merge: Merge
    ) -> Unrolled:
        outputs, last = self.base_cell.unroll(length, inputs, begin_state, layout, merge)
        if isinstance(outputs, Symbol):
            return _plus_residual(outputs, _sequences.merged(length, inputs, layout)), last
        steps = _sequences.separated(length, inputs, layout)
        return list(map(_plus_residual, outputs, steps)), last


def _probability(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise ArgumentError(f"{name} is a probability between 0 and 1, not {value!r}")
    return value


def _mix(new: Symbol, old: Symbol, fraction: float) -> Symbol:
    mixed: Symbol = sym.where(sym.Dropout(sym.ones_like(new), p=fraction), new, old)
    return mixed


def _plus_residual(output: Symbol, inputs: Symbol) -> Symbol:
    total: Symbol = sym.elemwise_add(output, inputs, name=f"{output.name}_plus_residual")
    return total

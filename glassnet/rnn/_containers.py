"""Cells made of other cells."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from glassnet import symbol as sym
from glassnet._support.errors import MXNetError
from glassnet.ndarray import NDArray
from glassnet.rnn._base import Merge, States
from glassnet.symbol import Symbol

from . import _sequences
from ._base import BaseRNNCell, CellResult, RNNParams, StateInfo, Unrolled, Weights
from ._sequences import Steps


class Container(BaseRNNCell):
    """Has the states and the weights of its cells, in their order."""

    def __init__(self, cells: Sequence[BaseRNNCell], params: RNNParams | None) -> None:
        super().__init__("", params)
        self._cells: list[BaseRNNCell] = []
        for cell in cells:
            self._adopt(cell)

    def _adopt(self, cell: BaseRNNCell) -> None:
        self._cells.append(cell)
        self._params._params.update(cell.params._params)

    def reset(self) -> None:
        super().reset()
        for cell in self._cells:
            cell.reset()

    @property
    def state_info(self) -> StateInfo:
        return [info for cell in self._cells for info in cell.state_info]

    def begin_state(self, func: Callable[..., Symbol] = sym.zeros, **kwargs: Any) -> list[Symbol]:
        return [state for cell in self._cells for state in cell.begin_state(func=func, **kwargs)]

    def unpack_weights(self, args: Weights) -> dict[str, NDArray]:
        for cell in self._cells:
            args = cell.unpack_weights(args)
        return dict(args)

    def pack_weights(self, args: Weights) -> dict[str, NDArray]:
        for cell in self._cells:
            args = cell.pack_weights(args)
        return dict(args)

    def _shares(self, states: Sequence[Symbol]) -> Iterator[tuple[BaseRNNCell, list[Symbol]]]:
        """Each cell, with its own among `states`."""
        remaining = iter(states)
        for cell in self._cells:
            yield cell, list(itertools.islice(remaining, len(cell.state_info)))


class SequentialRNNCell(Container):
    """A stack of cells, each of which reads the output of the one before."""

    def __init__(self, params: RNNParams | None = None) -> None:
        super().__init__([], params)

    def add(self, cell: BaseRNNCell) -> None:
        """Put `cell` on top of the stack."""
        self._adopt(cell)

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> CellResult:
        following = []
        for cell, own in self._shares(states):
            inputs, own = cell(inputs, own)
            following += own
        return inputs, following

    def _unroll(
        self, length: int, inputs: Steps, begin_state: States, layout: str, merge: Merge
    ) -> Unrolled:
        self.reset()
        last = []
        for depth, (cell, own) in enumerate(self._shares(self._first_states(begin_state)), 1):
            form = merge if depth == len(self._cells) else None
            inputs, own = cell.unroll(length, inputs, own, layout, form)
            last += own
        return inputs, last


class BidirectionalCell(Container):
    """Runs `l_cell` forwards and `r_cell` backwards, and joins their outputs.

    The last states are two lists, one for each direction.
    """

    def __init__(
        self,
        l_cell: BaseRNNCell,
        r_cell: BaseRNNCell,
        params: RNNParams | None = None,
        output_prefix: str = "bi_",
    ) -> None:
        super().__init__([l_cell, r_cell], params)
        self._output_prefix = output_prefix

    def __call__(self, inputs: Symbol, states: Sequence[Symbol]) -> CellResult:
        raise MXNetError("a BidirectionalCell needs the whole sequence at once; use unroll")

    def _unroll(
        self, length: int, inputs: Steps, begin_state: States, layout: str, merge: Merge
    ) -> Unrolled:
        self.reset()
        steps = _sequences.separated(length, inputs, layout)
        (left, l_states), (right, r_states) = self._shares(self._first_states(begin_state))
        ahead, l_states = left.unroll(length, steps, l_states, layout, merge)
        back, r_states = right.unroll(length, steps[::-1], r_states, layout, merge)
        if isinstance(ahead, Symbol) and isinstance(back, Symbol):
            back = sym.reverse(back, axis=_sequences.time_axis(layout))
            outputs = sym.Concat(ahead, back, dim=2, name=f"{self._output_prefix}out")
        else:
            ahead, back = (_sequences.separated(length, each, layout) for each in (ahead, back))
            outputs = [
                sym.Concat(*pair, dim=1, name=f"{self._output_prefix}t{time}")
                for time, pair in enumerate(zip(ahead, back[::-1]))
            ]
        return outputs, [l_states, r_states]

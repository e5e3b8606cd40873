"""Cells made of cells. Their states are those of their parts, in order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from glassnet import ndarray as nd
from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.gluon.nn._arguments import Tensor
from glassnet.name import NameManager

from ._base import CellResult, HybridRecurrentCell, RecurrentCell, StateInfo, unroll_part
from ._sequences import Series


class Container(RecurrentCell):
    @property
    def _cells(self) -> list[RecurrentCell]:
        return [child for child in self._children.values() if isinstance(child, RecurrentCell)]

    def state_info(self, batch_size: int = 0) -> StateInfo:
        return [info for cell in self._cells for info in cell.state_info(batch_size)]

    def begin_state(
        self, batch_size: int = 0, func: Callable[..., Tensor] = nd.zeros, **kwargs: Any
    ) -> list[Tensor]:
        options = {"batch_size": batch_size, "func": func, **kwargs}
        return [state for cell in self._cells for state in cell.begin_state(**options)]

    def _shares(self, states: Sequence[Tensor]) -> Iterator[tuple[RecurrentCell, list[Tensor]]]:
        """Each cell, with its own among `states`."""
        if len(states) != (needed := len(self.state_info())):
            raise ArgumentError(f"{type(self).__name__} has {needed} states, but got {len(states)}")
        supply = iter(states)
        return ((cell, [next(supply) for _ in cell.state_info()]) for cell in self._cells)


def require_cell(cell: object) -> None:
    if not isinstance(cell, RecurrentCell):
        raise ArgumentError(f"expected a recurrent cell, not {type(cell).__name__}")


class _Stack(Container):
    def add(self, cell: RecurrentCell) -> None:
        """Put `cell` on top."""
        require_cell(cell)
        self.register_child(cell)

    def __len__(self) -> int:
        return len(self._cells)

    def __getitem__(self, index: int) -> RecurrentCell:
        return self._cells[index]

    def _step(self, value: Tensor, states: Sequence[Tensor]) -> CellResult:
        following: list[Tensor] = []
        for cell, own in self._shares(states):
            value, own = cell(value, own)
            following += own
        return value, following

    def _unroll(
        self, inputs: Series, states: list[Tensor], merge: bool | None, valid_length: Tensor
    ) -> tuple[Series, list[Tensor]]:
        following: list[Tensor] = []
        for cell, own in self._shares(states):
            inputs, own = unroll_part(cell, inputs, own, None, valid_length)
            following += own
        return inputs, following

    def __repr__(self) -> str:
        entries = (f"({n}): {cell!r}".replace("\n", "\n  ") for n, cell in enumerate(self._cells))
        return "{}(\n{}\n)".format(type(self).__name__, "\n".join(entries))


class SequentialRNNCell(_Stack):
    """A stack of cells, each reading the output of the one below."""

    def forward(self, inputs: Tensor, states: Sequence[Tensor]) -> CellResult:
        return self._step(inputs, states)


class HybridSequentialRNNCell(_Stack, HybridRecurrentCell):
    """A stack of cells whose step `hybridize` compiles as one graph."""

    def hybrid_forward(self, F: Any, inputs: Tensor, states: Sequence[Tensor]) -> CellResult:
        return self._step(inputs, states)


class BidirectionalCell(Container, HybridRecurrentCell):
    """Runs `l_cell` forwards and `r_cell` backwards over a sequence, and joins their outputs."""

    def __init__(
        self, l_cell: RecurrentCell, r_cell: RecurrentCell, output_prefix: str = "bi_"
    ) -> None:
        super().__init__(prefix="")
        require_cell(l_cell)
        require_cell(r_cell)
        self.l_cell, self.r_cell, self._output_prefix = l_cell, r_cell, output_prefix

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise MXNetError("a BidirectionalCell needs the whole sequence at once; use unroll")

    def _unroll(
        self, inputs: Series, states: list[Tensor], merge: bool | None, valid_length: Tensor
    ) -> tuple[Series, list[Tensor]]:
        (_, left), (_, right) = self._shares(states)
        steps = inputs.holding(inputs.steps())
        forwards, left = unroll_part(self.l_cell, steps, left, merge, valid_length)
        backwards, right = unroll_part(
            self.r_cell, steps.reversed(valid_length), right, False, valid_length
        )
        backwards = backwards.reversed(valid_length)

        def join(first: Tensor, second: Tensor, axis: int, name: str) -> Tensor:
            # MXNet's name, numbered from its second use: a stack's layers often share a prefix.
            name = NameManager.get(NameManager.current, None, f"{self._output_prefix}{name}_")
            return inputs.F.concat(first, second, dim=axis, name=name.removesuffix("_0"))

        if forwards.is_merged:
            joined = join(forwards.merged(), backwards.merged(), 2, "out")
        else:
            pairs = zip(forwards.steps(), backwards.steps())
            joined = [join(*pair, axis=1, name=f"t{step}") for step, pair in enumerate(pairs)]
        return inputs.holding(joined), left + right

    def __repr__(self) -> str:
        return f"{type(self).__name__}(forward={self.l_cell}, backward={self.r_cell})"

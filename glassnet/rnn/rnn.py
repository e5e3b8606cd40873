"""Checkpoints that hold each gate's weights apart, so that fused and plain cells both load them."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from glassnet import symbol as sym
from glassnet._formats.files import FileName
from glassnet._models import checkpoints
from glassnet.ndarray import NDArray
from glassnet.symbol import Symbol

from ._base import BaseRNNCell, Unrolled, Weights
from ._containers import Container
from ._sequences import Steps

__all__ = ["do_rnn_checkpoint", "load_rnn_checkpoint", "rnn_unroll", "save_rnn_checkpoint"]

_Cells: TypeAlias = "BaseRNNCell | Sequence[BaseRNNCell]"


def save_rnn_checkpoint(
    cells: _Cells,
    prefix: FileName,
    epoch: int,
    symbol: Symbol | None,
    arg_params: Weights,
    aux_params: Weights,
) -> None:
    """`mx.model.save_checkpoint`, with the weights of `cells` unpacked."""
    unpacked = _as_one(cells).unpack_weights(arg_params)
    checkpoints.save_checkpoint(prefix, epoch, symbol, unpacked, aux_params)


def load_rnn_checkpoint(
    cells: _Cells, prefix: FileName, epoch: int
) -> tuple[Symbol, dict[str, NDArray], dict[str, NDArray]]:
    """`mx.model.load_checkpoint`, with the weights of `cells` packed."""
    symbol, arg_params, aux_params = checkpoints.load_checkpoint(prefix, epoch)
    return symbol, _as_one(cells).pack_weights(arg_params), aux_params


def do_rnn_checkpoint(
    cells: _Cells, prefix: FileName, period: int = 1
) -> Callable[[int, Symbol, Weights, Weights], None]:
    """An `epoch_end_callback` that calls `save_rnn_checkpoint` every `period` epochs."""
    period = max(1, int(period))

    def callback(iter_no: int, sym: Symbol, arg: Weights, aux: Weights) -> None:
        if (iter_no + 1) % period == 0:
            save_rnn_checkpoint(cells, prefix, iter_no + 1, sym, arg, aux)

    return callback


def rnn_unroll(
    cell: BaseRNNCell,
    length: int,
    inputs: Steps | None = None,
    begin_state: Sequence[Any] | None = None,
    input_prefix: str = "",
    layout: str = "NTC",
) -> Unrolled:
    """The old spelling of `cell.unroll`. Without `inputs`, each step reads a new variable."""
    warnings.warn("rnn_unroll is deprecated; call the cell's unroll", stacklevel=2)
    if inputs is None:
        inputs = [sym.var(f"{input_prefix}t{time}_data") for time in range(length)]
    return cell.unroll(length, inputs, begin_state, layout)


def _as_one(cells: _Cells) -> BaseRNNCell:
    return cells if isinstance(cells, BaseRNNCell) else Container(cells, None)

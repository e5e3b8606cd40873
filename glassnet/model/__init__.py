"""`mx.model`: checkpoints, which are `<prefix>-symbol.json` and `<prefix>-<epoch>.params`."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

from glassnet import symbol
from glassnet._formats.files import FileName, saved_together
from glassnet._models import checkpoints
from glassnet.model._feed_forward import FeedForward
from glassnet.ndarray import NDArray
from glassnet.symbol import Symbol

__all__ = ["BatchEndParam", "FeedForward", "load_checkpoint", "load_params", "save_checkpoint"]


class BatchEndParam(NamedTuple):
    """What a callback is told at the end of a batch."""

    epoch: int
    nbatch: int
    eval_metric: Any
    locals: Any


def save_checkpoint(
    prefix: FileName,
    epoch: int,
    symbol: Symbol | None,
    arg_params: Mapping[str, Any],
    aux_params: Mapping[str, Any],
    remove_amp_cast: bool = True,
) -> None:
    """Save the parameters and, unless it is None, the symbol. A failure replaces neither file."""
    path = checkpoints.parameter_path(prefix, epoch)
    with saved_together():
        checkpoints.save(path, arg_params, aux_params)
        if symbol is not None:
            symbol.save(checkpoints.symbol_path(prefix), remove_amp_cast)
    logging.getLogger().info('Saved checkpoint to "%s"', path)


def load_params(prefix: FileName, epoch: int) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
    """A checkpoint's arguments and auxiliary states, by name."""
    checkpoints.require_saved(prefix, epoch)
    return checkpoints.load(checkpoints.parameter_path(prefix, epoch))


def load_checkpoint(
    prefix: FileName, epoch: int
) -> tuple[Symbol, dict[str, NDArray], dict[str, NDArray]]:
    """A checkpoint's symbol, arguments and auxiliary states."""
    checkpoints.require_saved(prefix, epoch)
    return symbol.load(checkpoints.symbol_path(prefix)), *load_params(prefix, epoch)

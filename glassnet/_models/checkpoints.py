"""Checkpoints, in whose parameter files names say what an array is: `arg:weight`, `aux:mean`."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from glassnet import ndarray, symbol
from glassnet._formats.files import FileName, file_name, saved_together
from glassnet._models.model_files import saved_epochs
from glassnet._support.errors import ArgumentError, MXNetError, listing
from glassnet.ndarray import NDArray
from glassnet.symbol import Symbol

Parameters: TypeAlias = tuple[dict[str, NDArray], dict[str, NDArray]]
"""The arguments and the auxiliary states."""


def symbol_path(prefix: FileName) -> str:
    return f"{file_name(prefix)}-symbol.json"


def parameter_path(prefix: FileName, epoch: int) -> str:
    return f"{_stem(prefix, epoch)}.params"


def states_path(prefix: FileName, epoch: int) -> str:
    return f"{_stem(prefix, epoch)}.states"


def _stem(prefix: FileName, epoch: int) -> str:
    try:
        return f"{file_name(prefix)}-{int(epoch):04d}"
    except (TypeError, ValueError):
        raise ArgumentError(f"a checkpoint's epoch is an integer, not {epoch!r}") from None


def require_saved(prefix: FileName, epoch: int) -> None:
    """Explain a checkpoint's absence, where the files that do exist show what was meant."""
    name, path = file_name(prefix), parameter_path(prefix, epoch)
    if os.path.exists(path):
        return
    if epochs := sorted(saved_epochs(name), reverse=True):
        raise MXNetError(f"there is no {path}; the saved epochs are {listing(map(str, epochs))}")
    if match := re.fullmatch(r"(.+)-(?:symbol\.json|\d+\.params)", name):
        raise MXNetError(f"a checkpoint is named by its prefix {match[1]!r}, not by {name!r}")


def load(path: FileName) -> Parameters:
    """The arrays in a file. One without a prefix, as Gluon saves them, counts as an argument."""
    saved = ndarray.load(path)
    if not isinstance(saved, dict):
        if saved:
            raise MXNetError(f"{file_name(path)} holds arrays without names, not parameters")
        return {}, {}
    arguments = {k.removeprefix("arg:"): v for k, v in saved.items() if not k.startswith("aux:")}
    return arguments, {k.removeprefix("aux:"): v for k, v in saved.items() if k.startswith("aux:")}


def save(path: FileName, arguments: Mapping[str, NDArray], states: Mapping[str, NDArray]) -> None:
    named = {f"arg:{name}": array for name, array in arguments.items()}
    ndarray.save(path, named | {f"aux:{name}": array for name, array in states.items()})


def save_checkpoint(
    prefix: FileName,
    epoch: int,
    symbol: Symbol | None,
    arg_params: Mapping[str, Any],
    aux_params: Mapping[str, Any],
    remove_amp_cast: bool = True,
) -> None:
    """Save the parameters and, unless it is None, the symbol. A failure replaces neither file."""
    path = parameter_path(prefix, epoch)
    with saved_together():
        save(path, arg_params, aux_params)
        if symbol is not None:
            symbol.save(symbol_path(prefix), remove_amp_cast)
    logging.getLogger().info('Saved checkpoint to "%s"', path)


def load_params(prefix: FileName, epoch: int) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
    """A checkpoint's arguments and auxiliary states, by name."""
    require_saved(prefix, epoch)
    return load(parameter_path(prefix, epoch))


def load_checkpoint(
    prefix: FileName, epoch: int
) -> tuple[Symbol, dict[str, NDArray], dict[str, NDArray]]:
    """A checkpoint's symbol, arguments and auxiliary states."""
    require_saved(prefix, epoch)
    return symbol.load(symbol_path(prefix)), *load_params(prefix, epoch)


class BatchEndParam(NamedTuple):
    """What a callback is told at the end of a batch."""

    epoch: int
    nbatch: int
    eval_metric: Any
    locals: Any

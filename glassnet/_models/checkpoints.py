"""Parameter files whose names say what each array is: `arg:conv_weight`, `aux:bn_moving_var`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import TypeAlias

from glassnet import ndarray
from glassnet._formats.files import FileName, file_name
from glassnet._support.errors import ArgumentError, MXNetError, listing
from glassnet.ndarray import NDArray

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


def saved_epochs(prefix: FileName) -> dict[int, str]:
    """The parameter files that there are for `prefix`, by epoch."""
    folder, name = os.path.split(file_name(prefix))
    pattern = re.compile(rf"{re.escape(name)}-(\d+)\.params")
    try:
        matches = filter(None, map(pattern.fullmatch, sorted(os.listdir(folder or os.curdir))))
    except OSError:
        return {}
    return {int(match[1]): os.path.join(folder, match[0]) for match in matches}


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

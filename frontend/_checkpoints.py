"""Parameter files whose names say what each array is: `arg:conv_weight`, `aux:bn_moving_var`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

from glassnet import ndarray
from glassnet._files import FileName, file_name
from glassnet.graph.errors import MXNetError
from glassnet.ndarray import NDArray

Parameters: TypeAlias = tuple[dict[str, NDArray], dict[str, NDArray]]
"""The arguments and the auxiliary states."""


def symbol_path(prefix: FileName) -> str:
    return f"{file_name(prefix)}-symbol.json"


def parameter_path(prefix: FileName, epoch: int) -> str:
    return f"{file_name(prefix)}-{int(epoch):04d}.params"


def states_path(prefix: FileName, epoch: int) -> str:
    return f"{file_name(prefix)}-{int(epoch):04d}.states"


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

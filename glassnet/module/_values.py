"""The values of a module's parameters: those that it is given, and those that it hands out."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from glassnet import ndarray
from glassnet._support.errors import ArgumentError, listing
from glassnet.context import cpu
from glassnet.executor import _arrays
from glassnet.initializer import InitDesc
from glassnet.module._executor_group import ExecutorGroup
from glassnet.ndarray import NDArray
from glassnet.ndarray.sparse._arrays import version_of
from glassnet.symbol import Symbol


def require_initializer(initializer: Any) -> None:
    if initializer is not None and (isinstance(initializer, type) or not callable(initializer)):
        raise ArgumentError(
            f"initializer must be an instance such as mx.init.Xavier(), not {initializer!r:.80}"
        )


def given_values(
    group: ExecutorGroup,
    arg_params: Mapping[str, NDArray] | None,
    aux_params: Mapping[str, NDArray] | None,
    has_initializer: bool,
    allow_missing: bool,
) -> dict[str, NDArray]:
    """The values that `group` uses. Without a dict, an initializer may stand in for all of it."""
    values, missing = {}, []
    for names, given in ((group.param_names, arg_params), (group.aux_names, aux_params)):
        for name in names:
            if given is not None and name in given:
                _arrays.require_array(name, given[name], group.arrays(name)[0].shape)
                values[name] = given[name]
            elif given is not None or not has_initializer:
                missing.append(name)
    if missing and not allow_missing:
        hint = "see allow_missing"
        if f"arg:{missing[0]}" in (arg_params or ()):
            hint = "the names still have a file's 'arg:', which mx.model.load_params removes"
        raise ArgumentError(f"there is no value for {listing(missing)}; {hint}")
    return values


def fill(
    group: ExecutorGroup, values: Mapping[str, NDArray], initializer: Any, symbol: Symbol
) -> None:
    """What has neither a value nor an initializer stays as it is, or else becomes zero."""
    attributes = symbol.attr_dict() if initializer is not None else {}
    for name in (*sorted(group.param_names), *sorted(group.aux_names)):
        if name in values:
            group.assign(name, values[name])
        elif initializer is not None or group.is_blank(name):
            array = group.arrays(name)[0]
            if group.is_blank(name):
                _arrays.clear(array)
            if initializer is not None:
                whole = NDArray._wrap(_arrays.whole(array), array.context)
                initializer(InitDesc(name, attributes.get(name)), whole)
            group.assign(name, array)


class Copies:
    """Copies on the CPU of some of a module's arrays, in a dict that the user may change.

    As in MXNet, they are what the module gives and saves for as long as its own arrays stay as they
    are. After that they are the user's alone, so they keep their values through later training.
    """

    def __init__(self, values: Mapping[str, NDArray], sources: list[NDArray]) -> None:
        """`sources` are the arrays whose next change outdates `values`."""
        self.arrays = {name: array.copyto(cpu()) for name, array in values.items()}
        self.agree_with(sources)

    def agree_with(self, sources: list[NDArray]) -> None:
        self._versions = list(map(_version, sources))
        self._own_versions = {name: _version(array) for name, array in self.arrays.items()}

    def stand_for(self, sources: list[NDArray]) -> bool:
        return self._versions == list(map(_version, sources))

    def edits(self) -> dict[str, NDArray]:
        """New arrays with the values that the user has changed."""
        known = self._own_versions
        edited = {n: x for n, x in self.arrays.items() if _version(x) != known.get(n)}
        return {name: ndarray.array(x, cpu(), x.dtype) for name, x in edited.items()}


def _version(array: Any) -> object:
    """Equal only for the same array with no write in between. A NumPy array has none."""
    return version_of(array) if isinstance(array, NDArray) else object()

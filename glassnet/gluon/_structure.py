"""The nested lists and tuples in which blocks take and give arrays."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

from glassnet.ndarray import NDArray
from glassnet.symbol import Symbol


class _Fixed(NamedTuple):
    """A value such as None or a number, which a graph is traced for."""

    kind: type
    value: Any


class _Nest(NamedTuple):
    """A list or a tuple. As in MXNet, both come back as lists."""

    parts: tuple[Any, ...]


Form: TypeAlias = "_Nest | _Fixed | bool"
"""A structure without its arrays. In the place of each stands whether it is of `mx.np`."""


def leaves(nested: Any) -> list[Any]:
    """The arrays and symbols. A symbol with several outputs counts as a list of them."""
    if isinstance(nested, NDArray):
        return [nested]
    if isinstance(nested, Symbol):
        return list(nested)
    if isinstance(nested, (list, tuple)):
        return [leaf for part in nested for leaf in leaves(part)]
    return []


def form_of(nested: Any) -> Form:
    if isinstance(nested, NDArray):
        return nested._is_numpy
    if isinstance(nested, Symbol):
        return nested._is_numpy if len(nested) == 1 else _Nest((nested._is_numpy,) * len(nested))
    if isinstance(nested, (list, tuple)):
        return _Nest(tuple(map(form_of, nested)))
    if nested is None or isinstance(nested, (int, float, str)):
        return _Fixed(type(nested), nested)
    raise ValueError(
        "a hybridized block takes and gives arrays, numbers, text and None, or lists and tuples "
        f"of them, but not {type(nested).__name__}"
    )


def filled(form: Form, values: Iterable[Any]) -> Any:
    """The structure that has this form and these leaves."""

    def fill(part: Form, supply: Iterator[Any]) -> Any:
        if isinstance(part, _Nest):
            return [fill(each, supply) for each in part.parts]
        return part.value if isinstance(part, _Fixed) else next(supply)

    return fill(form, iter(values))


def as_saved(form: Form) -> Any:
    """A form in MXNet's files, where 0 is an array and -1 is None."""
    if isinstance(form, _Nest):
        return list(map(as_saved, form.parts))
    if isinstance(form, bool):
        return 0
    if form.value is not None:
        raise ValueError(f"a graph that is traced for the value {form.value!r} cannot be saved")
    return -1

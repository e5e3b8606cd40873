"""Gives saved arrays to parameters: all of them, or none."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from glassnet import ndarray
from glassnet._formats import files
from glassnet._support.errors import BlockError, listing
from glassnet.context import _Spec
from glassnet.ndarray import NDArray
from glassnet.ndarray._creation import adopted

if TYPE_CHECKING:
    from .parameter import Parameter


def read(filename: files.FileName) -> dict[str, NDArray]:
    arrays = ndarray.load(filename)
    if arrays and not isinstance(arrays, dict):
        raise BlockError(f"the arrays in {files.file_name(filename)} have no names")
    return arrays if isinstance(arrays, dict) else {}


def bare(name: str) -> str:
    """A saved name without the mark that Module and `export` put before it."""
    return name[4:] if name.startswith(("arg:", "aux:")) else name


def assign(
    parameters: Mapping[str, Parameter],
    arrays: Mapping[str, NDArray],
    filename: files.FileName | None,
    ctx: _Spec,
    allow_missing: bool,
    ignore_extra: bool,
    cast_dtype: bool,
    dtype_source: str,
) -> None:
    """A parameter that has several names needs an array under only one of them."""
    if dtype_source not in ("current", "saved"):
        raise BlockError(f"dtype_source is 'current' or 'saved', not {dtype_source!r}")
    source = "the given arrays" if filename is None else files.file_name(filename)
    found = {parameters[name]: adopted(each) for name, each in arrays.items() if name in parameters}
    if not allow_missing and (missing := [n for n, p in parameters.items() if p not in found]):
        raise BlockError(
            f"missing in {source}: {listing(missing)}; there are {listing(arrays)}. "
            "allow_missing=True leaves such parameters as they are"
        )
    if not ignore_extra and (extra := [name for name in arrays if name not in parameters]):
        raise BlockError(
            f"no parameter takes {listing(extra)} from {source}; there are "
            f"{listing(parameters)}. ignore_extra=True skips such arrays"
        )
    try:
        for parameter, array in found.items():
            parameter._check_load(array, ctx, cast_dtype)
    except BlockError as error:
        raise BlockError(f"cannot load {source}: {error}") from None
    for parameter, array in found.items():
        parameter._load_init(array, ctx, cast_dtype, dtype_source)

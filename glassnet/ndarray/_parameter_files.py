"""`mx.nd.load` and `mx.nd.save`."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from typing import Any

from glassnet import context
from glassnet._formats import files, parameters
from glassnet._support.semantics import semantics
from glassnet.graph.dtypes import Tensor
from glassnet.ndarray._creation import adopted
from glassnet.runtime.memory.expendable import SMALLEST, made_expendable
from glassnet.runtime.memory.storage import Array

from .ndarray import NDArray, _holding
from .sparse._arrays import BaseSparseNDArray

__all__ = ["load", "load_frombuffer", "save"]


def load(fname: files.FileName) -> Any:
    """The arrays in a parameter file: a dict if they have names, or else a list.

    They are on the CPU, wherever they were saved from. It reads .npz and safetensors files too.
    """
    return _wrapped(parameters.load_file(fname))


def load_frombuffer(buf: bytes | bytearray | memoryview) -> Any:
    """`load`, from the bytes of a parameter file."""
    if not isinstance(buf, (bytes, bytearray, memoryview)):
        raise TypeError(f"load_frombuffer takes bytes, not {type(buf).__name__}")
    return _wrapped(parameters.load(io.BytesIO(buf), "the buffer"))


def save(fname: files.FileName, data: NDArray | Tensor | Sequence[Any] | Mapping[str, Any]) -> None:
    """Save an array, or a list or a dict of them. A failure leaves the earlier file whole.

    The format is MXNet's, unless `fname` ends in .npz or .safetensors.
    """
    named = data if isinstance(data, Mapping) else {}
    arrays: Sequence[Any] = [data]
    if isinstance(data, (Mapping, list, tuple)):
        arrays = list(data.values() if isinstance(data, Mapping) else data)
    arrays = list(map(adopted, arrays))
    for name in named:
        if not isinstance(name, str):
            raise TypeError(f"arrays are saved under names that are text, not under {name!r}")
    for label, array in zip(named or range(len(arrays)), arrays):
        if not isinstance(array, NDArray):
            raise TypeError(f"only NDArrays are saved, but {label!r} is a {type(array).__name__}")
    contents = [x._parts if isinstance(x, BaseSparseNDArray) else x._array for x in arrays]
    devices = [(each.context.device_typeid, each.context.device_id) for each in arrays]
    parameters.save(
        fname, list(named) if named is data else None, contents, devices, semantics.shape
    )


def _wrapped(
    found: Mapping[str, parameters.Contents] | Sequence[parameters.Contents],
) -> dict[str, NDArray] | list[NDArray]:
    if isinstance(found, Mapping):
        return {name: _held(each) for name, each in found.items()}
    return list(map(_held, found))


def _held(contents: parameters.Contents) -> NDArray:
    """A weight that only plans read is in memory once, as they have packed it."""
    if isinstance(contents, Array) and contents.nbytes >= SMALLEST:
        contents = made_expendable(contents)
    held: NDArray = _holding(contents, context.cpu())
    return held

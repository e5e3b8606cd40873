"""Sums and broadcasts of named arrays over the ranks, in place and in few messages."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from glassnet import autograd
from glassnet._distributed import mpi
from glassnet.graph.dtypes import DType, Tensor
from glassnet.ndarray.ndarray import NDArray

_SMALL_BYTES = 256 << 10
"""Below this, copying an array into a bucket and back costs less than a message of its own."""

_WIDENED: dict[type, type] = {np.float16: np.float32, np.bool_: np.int32}
"""MPI cannot add these."""


def sum_over_ranks(arrays: Mapping[str, NDArray]) -> None:
    """Replace each array with its sum over the ranks."""
    job = mpi.join()
    with job.together("a sum of gradients", describe(arrays)):
        _exchange(arrays.values(), job.sum)


def broadcast(arrays: Mapping[str, NDArray]) -> None:
    """Replace each array with rank 0's."""
    job = mpi.join()
    with job.together("a broadcast of parameters", describe(arrays)):
        _exchange(arrays.values(), job.broadcast)


def describe(arrays: Mapping[str, NDArray]) -> list[str]:
    return [f"{name} of {np.dtype(array.dtype)} {array.shape}" for name, array in arrays.items()]


def _exchange(arrays: Iterable[NDArray], collective: Callable[[Tensor], None]) -> None:
    for bucket in _buckets(arrays):
        first, dtype = bucket[0], _sent_as(bucket[0])
        if len(bucket) == 1 and first.dtype == dtype and _is_host_memory(first):
            first._to_write().change(lambda view: collective(view.reshape(-1)))
            continue
        packed = np.concatenate([_elements(array).reshape(-1) for array in bucket], dtype=dtype)
        collective(packed)
        with autograd.pause():
            for array, end in zip(bucket, itertools.accumulate(array.size for array in bucket)):
                array[...] = packed[end - array.size : end].reshape(array.shape)


def _buckets(arrays: Iterable[NDArray]) -> Iterator[list[NDArray]]:
    """Large arrays alone and small ones together, whatever devices this rank keeps them on."""
    filling: dict[DType, tuple[list[NDArray], int]] = {}
    for array in arrays:
        dtype = _sent_as(array)
        if (nbytes := array.size * dtype.itemsize) >= _SMALL_BYTES:
            yield [array]
            continue
        bucket, filled = filling.pop(dtype, ([], 0))
        bucket.append(array)
        if filled + nbytes > mpi.MESSAGE_BYTES - _SMALL_BYTES:
            yield bucket
        else:
            filling[dtype] = bucket, filled + nbytes
    yield from (bucket for bucket, _ in filling.values())


def _sent_as(array: NDArray) -> DType:
    return np.dtype(_WIDENED.get(np.dtype(array.dtype).type, array.dtype))


def _is_host_memory(array: NDArray) -> bool:
    return array.stype == "default" and array.context.device_type != "gpu"


def _elements(array: NDArray) -> Tensor:
    return array._array.read() if array.stype == "default" else array.asnumpy()

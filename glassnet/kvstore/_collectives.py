"""Sums and broadcasts of named arrays over the ranks, in place and in few messages."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from glassnet import autograd
from glassnet._distributed import mpi
from glassnet._formats.compressed import ROW_SPARSE
from glassnet.graph.dtypes import DType, Tensor
from glassnet.ndarray.ndarray import NDArray
from glassnet.ndarray.sparse._parts import rows_at, rows_of

_SMALL_BYTES = 256 << 10
"""Below this, copying an array into a bucket and back costs less than a message of its own."""

_WIDENED: dict[type, type] = {np.float16: np.float32, np.bool_: np.int32}
"""MPI cannot add these."""


def sum_over_ranks(arrays: Mapping[str, NDArray]) -> None:
    """Replace each array with its sum over the ranks. Rows that none stores do not travel."""
    job, tables = mpi.join(), [each for each in arrays.values() if each.stype == ROW_SPARSE]
    with job.together("a sum of gradients", describe(arrays)):
        _exchange([each for each in arrays.values() if each.stype != ROW_SPARSE], job.sum)
    if tables:
        _sum_rows(job, tables)


def _sum_rows(job: mpi.Job, tables: Sequence[Any]) -> None:
    stored = job.gather("a list of rows", [each._parts.ordered().keys for each in tables])
    unions = [np.unique(np.concatenate(keys)) for keys in zip(*stored)]
    with autograd.pause():
        blocks = list(map(rows_of, tables, unions))
        with job.together("a sum of rows"):
            _exchange(blocks, job.sum)
        for table, rows, block in zip(tables, unions, blocks):
            rows_at(rows, block, len(table)).copyto(table)


def broadcast(arrays: Mapping[str, NDArray]) -> None:
    """Replace each array with rank 0's."""
    job = mpi.join()
    with job.together("a broadcast of parameters", describe(arrays)):
        _exchange(arrays.values(), job.broadcast)


def describe(arrays: Mapping[str, NDArray]) -> list[str]:
    return [
        f"{name} of {np.dtype(array.dtype)} {array.shape}{' by rows' * (array.stype == ROW_SPARSE)}"
        for name, array in arrays.items()
    ]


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

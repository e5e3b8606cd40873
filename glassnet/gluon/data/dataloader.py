"""Batches from a data set."""

from __future__ import annotations

import functools
import pickle
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.reduction import ForkingPickler as ForkingPickler  # for GluonNLP
from typing import Any

import numpy as np

from glassnet import context, ndarray, util
from glassnet._support.errors import ArgumentError
from glassnet._support.semantics import as_asked, semantics
from glassnet.ndarray import NDArray

from . import _workers
from .sampler import BatchSampler, RandomSampler, SequentialSampler

__all__ = ["DataLoader"]


def default_batchify_fn(data: Sequence[Any]) -> Any:
    """Stack samples into an NDArray of their dtype; samples that are tuples, into a list."""
    first = data[0]
    if isinstance(first, tuple):
        return [default_batchify_fn(parts) for parts in zip(*data, strict=True)]
    samples = [np.asarray(sample) for sample in data]
    for sample in samples:
        if sample.shape != samples[0].shape:
            raise ArgumentError(
                f"samples of shapes {samples[0].shape} and {sample.shape} do not make a batch; "
                "resize them, or give the DataLoader a batchify_fn"
            )
    batch = np.stack(samples)
    place = first.context if isinstance(first, NDArray) else None
    return as_asked(ndarray.array(batch, place, batch.dtype))


default_mp_batchify_fn = default_batchify_fn


class DataLoader:
    """Iterates over a data set in batches, once for each `for` loop.

    Args:
        batch_size, shuffle, sampler, last_batch: make a `BatchSampler`, unless there is a
            `batch_sampler`.
        batchify_fn: makes a batch from a list of samples.
        num_workers: how many processes, or with `thread_pool` threads, load batches. They last for
            one pass. What they raise is raised here. In processes, the random numbers of glassnet,
            NumPy and Python differ for each batch, and `mx.random.seed` fixes them all.
        pin_memory, pin_device_id: put the batches on `cpu_pinned(pin_device_id)`.
        prefetch: how many batches are loaded ahead; by default two for each worker.
        timeout: how many seconds to wait for a worker's batch.
        auto_reload: has no effect on the batches. A pass starts loading when it is first read.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = None,
        shuffle: bool = False,
        sampler: Any = None,
        last_batch: str | None = None,
        batch_sampler: Any = None,
        batchify_fn: Callable[[list[Any]], Any] | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        prefetch: int | None = None,
        thread_pool: bool = False,
        timeout: float | None = 120,
        auto_reload: bool = False,
    ) -> None:
        if batch_sampler is None:
            if batch_size is None:
                raise ArgumentError("a DataLoader needs a batch_size or a batch_sampler")
            if sampler is None:
                sampler = (RandomSampler if shuffle else SequentialSampler)(len(dataset))
            elif shuffle:
                raise ArgumentError("the sampler decides the order, so leave out shuffle")
            batch_sampler = BatchSampler(sampler, batch_size, last_batch or "keep")
        elif shuffle or any(each is not None for each in (batch_size, sampler, last_batch)):
            raise ArgumentError(
                "with a batch_sampler, leave out batch_size, shuffle, sampler and last_batch"
            )
        if timeout is not None and timeout <= 0:
            raise ArgumentError(f"timeout must be positive, not {timeout}")
        self._dataset, self._batch_sampler = dataset, batch_sampler
        self._batchify_fn = batchify_fn or default_batchify_fn
        self._num_workers, self._thread_pool = max(num_workers, 0), thread_pool
        self._prefetch = 2 * self._num_workers if prefetch is None else prefetch
        self._pinned = context.cpu_pinned(pin_device_id) if pin_memory else None
        self._timeout = timeout

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        asked = semantics.shape, semantics.array
        load = functools.partial(_load, self._dataset, self._batchify_fn, asked)
        if self._num_workers:
            run = _workers.in_threads if self._thread_pool else _workers.in_processes
            batches = run(
                load, self._batch_sampler, self._num_workers, self._prefetch, self._timeout
            )
        else:
            batches = (load(indices) for indices in self._batch_sampler)
        return (
            (_as_in_context(batch, self._pinned) for batch in batches) if self._pinned else batches
        )

    def refresh(self) -> None:
        """Make the next pass see the data set as it is now, which every pass does."""

    def clean(self) -> None:
        """Drop the batches loaded ahead for the next pass, of which there are none."""


def _load(
    dataset: Any, batchify_fn: Callable[[list[Any]], Any], asked: tuple[bool, bool], indices: Any
) -> Any:
    """A worker takes over the NumPy semantics that the loader's thread has `asked` for."""
    with util.np_shape(asked[0]), util.np_array(asked[1]):
        return batchify_fn([dataset[index] for index in indices])


def _as_in_context(batch: Any, target: context.Context) -> Any:
    """GluonNLP imports it by this name."""
    if isinstance(batch, (list, tuple)):
        return [_as_in_context(part, target) for part in batch]
    return batch.as_in_context(target) if isinstance(batch, NDArray) else batch


class _MultiWorkerIter:
    """Pickled batches from the caller's own `multiprocessing.Pool`. GluonCV's loaders extend it."""

    def __init__(
        self,
        worker_pool: Any,
        batchify_fn: Callable[[list[Any]], Any],
        batch_sampler: Any,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        *,
        worker_fn: Callable[..., bytes],
        prefetch: int = 0,
        timeout: float | None = 120,
    ) -> None:
        self._worker_pool, self._worker_fn, self._timeout = worker_pool, worker_fn, timeout
        self._batchify_fn, self._iter = batchify_fn, iter(batch_sampler)
        self._pin_memory, self._pin_device_id = pin_memory, pin_device_id
        self._data_buffer: dict[int, Any] = {}
        self._sent_idx = 0
        for _ in range(prefetch):
            self._push_next()

    def _push_next(self) -> None:
        if (indices := next(self._iter, None)) is not None:
            job = self._worker_pool.apply_async(self._worker_fn, (indices, self._batchify_fn))
            self._data_buffer[self._sent_idx] = job
            self._sent_idx += 1

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        self._push_next()
        if not self._data_buffer:
            raise StopIteration
        batch = pickle.loads(self._data_buffer.pop(min(self._data_buffer)).get(self._timeout))
        return (
            _as_in_context(batch, context.cpu_pinned(self._pin_device_id))
            if self._pin_memory
            else batch
        )

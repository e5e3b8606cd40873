"""Iterators over the batches of other iterators."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from typing import Any

from glassnet._support.errors import MXNetError

from ._batches import DataBatch, DataDesc, DataIter


class _Relay(DataIter):
    """Hands on the `current_batch` that `iter_next` sets."""

    current_batch: Any = None

    def next(self) -> DataBatch:
        batch = super().next()
        for name in "bucket_key", "provide_data", "provide_label":
            setattr(batch, name, getattr(self.current_batch, name, None))
        return batch

    def getdata(self) -> Any:
        return self.current_batch.data

    def getlabel(self) -> Any:
        return self.current_batch.label

    def getindex(self) -> Any:
        return self.current_batch.index

    def getpad(self) -> Any:
        return self.current_batch.pad


class ResizeIter(_Relay):
    """Makes each pass over `data_iter` `size` batches long, restarting it whenever it runs out.

    Without `reset_internal`, a pass continues where the one before it stopped.
    """

    def __init__(self, data_iter: Any, size: int, reset_internal: bool = True) -> None:
        super().__init__(data_iter.batch_size)
        self.data_iter, self.size, self.reset_internal = data_iter, size, reset_internal
        self.provide_data, self.provide_label = data_iter.provide_data, data_iter.provide_label
        if hasattr(data_iter, "default_bucket_key"):
            self.default_bucket_key = data_iter.default_bucket_key
        self.cur = 0

    def reset(self) -> None:
        self.cur = 0
        if self.reset_internal:
            self.data_iter.reset()

    def iter_next(self) -> bool:
        if self.cur >= self.size:
            return False
        try:
            self.current_batch = self.data_iter.next()
        except StopIteration:
            self.data_iter.reset()
            try:
                self.current_batch = self.data_iter.next()
            except StopIteration:
                raise MXNetError("ResizeIter cannot repeat an iterator without batches") from None
        self.cur += 1
        return True


class _Fetch:
    """One call of an iterator's `next`, on a thread that ends with it and never delays exit."""

    def __init__(self, source: Any) -> None:
        self._batch: Any = None
        self._error: BaseException | None = MXNetError(
            "the batch was being fetched when this process was forked; call reset"
        )
        self._thread = threading.Thread(target=self._run, args=(source,), daemon=True)
        self._thread.start()

    def _run(self, source: Any) -> None:
        try:
            self._batch, self._error = source.next(), None
        except StopIteration:
            self._error = None
        except BaseException as error:
            self._error = error

    def wait(self) -> None:
        self._thread.join()

    def result(self) -> Any:
        """The batch, or None after the last. It raises what `next` raised."""
        self.wait()
        if self._error is not None:
            raise self._error
        return self._batch


class PrefetchingIter(_Relay):
    """Fetches the next batch of one or several iterators while the current one is used.

    The batches of several are joined into one. `rename_data` and `rename_label` have a dict of new
    names for each iterator. What an iterator raises is raised here, until `reset`.
    """

    def __init__(
        self,
        iters: Any,
        rename_data: Sequence[Mapping[str, str]] | None = None,
        rename_label: Sequence[Mapping[str, str]] | None = None,
    ) -> None:
        self.iters = list(iters) if isinstance(iters, (list, tuple)) else [iters]
        self.n_iter, self.rename_data, self.rename_label = (
            len(self.iters),
            rename_data,
            rename_label,
        )
        if not self.iters:
            raise MXNetError("PrefetchingIter needs at least one iterator")
        for renames in rename_data, rename_label:
            if renames is not None and (
                isinstance(renames, Mapping) or len(renames) != self.n_iter
            ):
                raise MXNetError(f"renaming takes a list of {self.n_iter} dicts, one per iterator")
        first = self.iters[0]
        super().__init__(getattr(first, "batch_size", 0) or first.provide_data[0][1][0])
        if hasattr(first, "default_bucket_key"):
            self.default_bucket_key = first.default_bucket_key
        self._fetch()

    @property
    def provide_data(self) -> list[Any]:
        return _joined([each.provide_data for each in self.iters], self.rename_data)

    @property
    def provide_label(self) -> list[Any]:
        return _joined([each.provide_label for each in self.iters], self.rename_label)

    def reset(self) -> None:
        for fetch, source in zip(self._fetches, self.iters):
            fetch.wait()
            source.reset()
        self._fetch()

    def iter_next(self) -> bool:
        batches = [fetch.result() for fetch in self._fetches]
        if all(batch is None for batch in batches):
            return False
        if any(batch is None for batch in batches):
            raise MXNetError("the iterators of a PrefetchingIter differ in length")
        if len({getattr(batch, "pad", None) or 0 for batch in batches}) > 1:
            raise MXNetError("the iterators of a PrefetchingIter pad a batch differently")
        self.current_batch = self._join(batches)
        self._fetch()
        return True

    def _fetch(self) -> None:
        self._fetches = [_Fetch(source) for source in self.iters]

    def _join(self, batches: Sequence[Any]) -> DataBatch:
        def each(field: str) -> list[Any]:
            return [getattr(batch, field, None) for batch in batches]

        def descriptions(field: str, renames: Sequence[Mapping[str, str]] | None) -> list[Any]:
            usual = [getattr(source, field) for source in self.iters]
            return _joined([own or other for own, other in zip(each(field), usual)], renames)

        return DataBatch(
            _joined(each("data")),
            _joined(each("label")),
            each("pad")[0],
            each("index")[0],
            each("bucket_key")[0],
            descriptions("provide_data", self.rename_data),
            descriptions("provide_label", self.rename_label),
        )


def _joined(lists: Sequence[Any], renames: Sequence[Mapping[str, str]] | None = None) -> list[Any]:
    if renames is None:
        return [item for items in lists for item in items or ()]
    return [_renamed(item, new) for items, new in zip(lists, renames) for item in items or ()]


def _renamed(description: Any, names: Mapping[str, str]) -> DataDesc:
    old = description if isinstance(description, DataDesc) else DataDesc(*description)
    return DataDesc(names.get(old.name, old.name), old.shape, old.dtype, old.layout)

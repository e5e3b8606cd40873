"""Sentences as numbers, and batches of sentences of similar length."""

from __future__ import annotations

import bisect
import collections
import itertools
import random
import warnings
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from glassnet import ndarray as nd
from glassnet._support.errors import ArgumentError
from glassnet.graph.dtypes import Tensor
from glassnet.io import DataBatch, DataDesc, DataIter

__all__ = ["BucketSentenceIter", "encode_sentences"]


def encode_sentences(
    sentences: Iterable[Iterable[Hashable]],
    vocab: dict[Any, int] | None = None,
    invalid_label: int = -1,
    invalid_key: Hashable = "\n",
    start_label: int = 0,
    unknown_token: Hashable | None = None,
) -> tuple[list[list[int]], dict[Any, int]]:
    """Sentences with numbers for their words, and the vocabulary that maps one to the other.

    Without a `vocab`, words are numbered from `start_label` as they appear, and `invalid_key` has
    `invalid_label`. A word that a given `vocab` lacks counts as `unknown_token`, or is an error.
    """
    is_open = vocab is None
    numbers = {invalid_key: invalid_label} if vocab is None else vocab
    taken = {invalid_label, *numbers.values()}
    free = (label for label in itertools.count(start_label) if label not in taken)

    def encode(word: Hashable) -> int:
        if word not in numbers and not is_open:
            if unknown_token is None:
                raise ArgumentError(f"the vocabulary lacks {word!r}, and no unknown_token is given")
            word = unknown_token
        if word not in numbers:
            numbers[word] = next(free)
        return numbers[word]

    return [list(map(encode, sentence)) for sentence in sentences], numbers


class BucketSentenceIter(DataIter):
    """Batches for a language model: the label of each word is the word after it.

    Each sentence is padded with `invalid_label` to the shortest of the `buckets` that holds it. By
    default, they are the lengths that fill a batch. `layout` is "NT" or "TN". As in MXNet, the
    seeds of `random` and `numpy.random` fix the order.
    """

    def __init__(
        self,
        sentences: Sequence[Sequence[int]],
        batch_size: int,
        buckets: Iterable[int] | None = None,
        invalid_label: int = -1,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: Any = "float32",
        layout: str = "NT",
    ) -> None:
        super().__init__(batch_size)
        if layout not in ("NT", "TN"):
            raise ArgumentError(f"layout is 'NT' (batch first) or 'TN', not {layout!r}")
        if batch_size < 1:
            raise ArgumentError(f"batch_size must be positive, not {batch_size}")
        self.invalid_label, self.dtype, self.layout = invalid_label, dtype, layout
        self.data_name, self.label_name, self.major_axis = data_name, label_name, layout.find("N")
        counts = collections.Counter(map(len, sentences))
        common = [length for length, count in counts.items() if length and count >= batch_size]
        members = _distribute(sentences, sorted([] if buckets is None else buckets) or common)
        self.buckets = sorted(members)
        self.data = [self._padded(members[length], length) for length in self.buckets]
        self.default_bucket_key = self.buckets[-1]
        self.provide_data = self._describe(data_name, self.default_bucket_key)
        self.provide_label = self._describe(label_name, self.default_bucket_key)
        self.idx = [
            (bucket, first)
            for bucket, rows in enumerate(self.data)
            for first in range(0, len(rows) - batch_size + 1, batch_size)
        ]
        self.reset()

    def reset(self) -> None:
        self.curr_idx = 0
        random.shuffle(self.idx)
        for rows in self.data:
            np.random.shuffle(rows)

    def next(self) -> DataBatch:
        if self.curr_idx == len(self.idx):
            raise StopIteration
        bucket, first = self.idx[self.curr_idx]
        self.curr_idx += 1
        words, length = self.data[bucket][first : first + self.batch_size], self.buckets[bucket]
        following = np.full_like(words, self.invalid_label)
        following[:, :-1] = words[:, 1:]
        data, label = (
            nd.array(each.T if self.major_axis else each, dtype=self.dtype)
            for each in (words, following)
        )
        return DataBatch(
            [data],
            [label],
            pad=0,
            bucket_key=length,
            provide_data=self._describe(self.data_name, length),
            provide_label=self._describe(self.label_name, length),
        )

    def _padded(self, sentences: Sequence[Sequence[int]], length: int) -> Tensor:
        rows = np.full((len(sentences), length), self.invalid_label, self.dtype)
        for row, sentence in zip(rows, sentences):
            row[: len(sentence)] = sentence
        return rows

    def _describe(self, name: str, length: int) -> list[DataDesc]:
        shape = (length, self.batch_size) if self.major_axis else (self.batch_size, length)
        return [DataDesc(name, shape, np.dtype(self.dtype).type, self.layout)]


def _distribute(
    sentences: Sequence[Sequence[int]], lengths: Iterable[int]
) -> dict[int, list[Sequence[int]]]:
    """The sentences of each bucket that has any."""
    buckets = sorted(map(int, lengths))
    members = collections.defaultdict(list)
    for sentence in sentences:
        if (place := bisect.bisect_left(buckets, len(sentence))) < len(buckets):
            members[buckets[place]].append(sentence)
    if not members:
        reason = f"the buckets are {buckets}" if buckets else "no length fills a batch"
        raise ArgumentError(f"none of the {len(sentences)} sentences has a bucket: {reason}")
    if left_out := len(sentences) - sum(map(len, members.values())):
        message = f"{left_out} sentences are longer than the largest bucket, and are left out"
        warnings.warn(message, stacklevel=3)
    return members

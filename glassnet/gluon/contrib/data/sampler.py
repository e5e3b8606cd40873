"""Visits a data set in strides."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from glassnet._support.errors import ArgumentError
from glassnet.gluon.data.sampler import Sampler

__all__ = ["IntervalSampler"]


class IntervalSampler(Sampler):
    """Every `interval`-th index below `length` from 0, and with `rollover` then from 1, 2, ..."""

    def __init__(self, length: int, interval: int, rollover: bool = True) -> None:
        if not 1 <= interval <= length:
            raise ArgumentError(f"interval must be from 1 to the length {length}, not {interval}")
        starts = range(interval if rollover else 1)
        self._rounds = [range(start, length, interval) for start in starts]

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(self._rounds)

    def __len__(self) -> int:
        return sum(map(len, self._rounds))

"""A sequence in either of its forms: one tensor with a time axis, or a list of its steps."""

from __future__ import annotations

from typing import Any

from glassnet._support.errors import ArgumentError
from glassnet.gluon.nn._arguments import Tensor
from glassnet.ndarray import NDArray
from glassnet.rnn._gates import namespace
from glassnet.rnn._sequences import time_axis
from glassnet.symbol import Symbol


class Series:
    """A sequence of `length` steps, whose merged form has the axes `layout`."""

    def __init__(self, length: int | None, value: Any, layout: str) -> None:
        self.value, self.layout, self.axis = value, layout, time_axis(layout)
        self.is_merged = isinstance(value, (NDArray, Symbol))
        if isinstance(value, NDArray):
            found = value.shape[self.axis]
        elif isinstance(value, Symbol):
            if len(value) != 1 or length is None:
                raise ArgumentError("unroll takes a symbol with one output, and its length")
            found = length
        elif isinstance(value, (list, tuple)) and all(
            isinstance(step, (NDArray, Symbol)) for step in value
        ):
            found = len(value)
        else:
            kind = type(value).__name__
            raise ArgumentError(f"unroll takes an array, a symbol or a list of them, not {kind}")
        if found < 1 or length not in (None, found):
            raise ArgumentError(f"cannot unroll {length} steps over {found} in layout {layout}")
        self.length: int = found
        self.sample = value if self.is_merged else value[0]
        self.F = namespace(self.sample)

    @property
    def batch_size(self) -> int:
        """0 for symbols, whose size is not known yet."""
        if isinstance(self.sample, Symbol):
            return 0
        axes = self.layout if self.is_merged else self.layout.replace("T", "")
        return int(self.sample.shape[axes.index("N")])

    def steps(self) -> list[Tensor]:
        if not self.is_merged:
            return list(self.value)
        parts = self.F.split(self.value, axis=self.axis, num_outputs=self.length, squeeze_axis=True)
        return [parts] if isinstance(parts, NDArray) else list(parts)

    def merged(self) -> Tensor:
        return self.value if self.is_merged else self.F.stack(*self.value, axis=self.axis)

    def form(self, merge: bool | None) -> Any:
        """Merged, or as steps, or for None as it is."""
        return self.merged() if (self.is_merged if merge is None else merge) else self.steps()

    def holding(self, value: Any) -> Series:
        """Another sequence of this length and layout."""
        return Series(self.length, value, self.layout)

    def masked(self, valid_length: Tensor) -> Series:
        """With zeros after each sample's valid steps."""
        if valid_length is None:
            return self
        return self.holding(
            self.F.SequenceMask(
                self.merged(), valid_length, use_sequence_length=True, axis=self.axis
            )
        )

    def reversed(self, valid_length: Tensor) -> Series:
        """With each sample's valid steps in the opposite order. Padding stays at the end."""
        if valid_length is None:
            return self.holding(self.steps()[::-1])
        by_time = self.F.stack(*self.steps(), axis=0)
        turned = self.F.SequenceReverse(by_time, valid_length, use_sequence_length=True)
        return self.holding(Series(self.length, turned, "TN").steps())

"""How integers stand for real numbers: symmetrically, in steps that a range determines.

The arithmetic has the order of MXNet's on a CPU, so that the same integers come out.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph.dtypes import FLOAT32, DType, extremes
from glassnet.graph.ir import Value

NARROWEST = 2.0**-40
"""A narrower range counts as this one, so that no scale and no product of two is infinite."""

Calibration = tuple[float, float]


def calibration(lowest: float | None, highest: float | None) -> Calibration | None:
    """The range in a node's `min_calib_range` and `max_calib_range`, if it has one."""
    if lowest is None and highest is None:
        return None
    largest = float.fromhex("0x1.fffffep127")
    if lowest is None or highest is None or not math.hypot(lowest, highest) <= largest:
        raise MXNetError(
            f"min_calib_range and max_calib_range must be two finite numbers, not {lowest} and "
            f"{highest}"
        )
    return lowest, highest


def rounded(steps: Value, dtype: DType) -> Value:
    """The nearest integers that `dtype` has."""
    lowest, highest = extremes(dtype)
    highest = min(highest, 2**31 - 2**7)  # the last that float32 has of int32
    return p.clip(p.apply("rint", steps), lowest, highest).astype(dtype)


class Range(NamedTuple):
    """Float32 bounds, of which only the larger magnitude decides a scale."""

    low: Value
    high: Value

    @staticmethod
    def given(low: Value, high: Value) -> Range:
        """From two inputs of a node."""
        return Range(low.reshape(), high.reshape())

    @staticmethod
    def fixed(bounds: Calibration) -> Range:
        return Range(*(p.scalar(bound, FLOAT32) for bound in bounds))

    @staticmethod
    def of(data: Value) -> Range:
        return Range(data.min().reshape(), data.max().reshape())

    @staticmethod
    def around_zero(limit: Value) -> Range:
        return Range(-limit, limit)

    @property
    def limit(self) -> Value:
        return p.maximum(abs(self.low), abs(self.high))

    def scale(self, dtype: DType, beyond: float = 0.5) -> Value:
        """Steps in one real unit, where the limit lies `beyond` the largest integer.

        MXNet's operators disagree on that, by half a step, and its answers depend on it.
        """
        return (extremes(dtype)[1] + beyond) / p.maximum(self.limit, NARROWEST)

    def step(self, dtype: DType, beyond: float = 0.5) -> Value:
        """The real size of one step."""
        return self.limit / (extremes(dtype)[1] + beyond)

    def spoilt_by(self, *values: Value) -> Range:
        """NaN if any of `values` is not finite. Integers cannot say so, but their range can."""
        witness = functools.reduce(Value.__add__, [each * 0 for each in values]).sum().reshape()
        return Range(self.low + witness, self.high + witness)


class Quantized(NamedTuple):
    integers: Value
    range: Range

    @staticmethod
    def given(integers: Value, low: Value, high: Value) -> Quantized:
        return Quantized(integers, Range.given(low, high))

    @staticmethod
    def of(reals: Value, range: Range, dtype: DType, beyond: float = 0.5) -> Quantized:
        return Quantized(rounded(reals.astype(FLOAT32) * range.scale(dtype, beyond), dtype), range)

    @property
    def scale(self) -> Value:
        return self.range.scale(self.integers.dtype)

    @property
    def reals(self) -> Value:
        return self.integers.astype(FLOAT32) * self.range.step(self.integers.dtype)

    def at_scale(self, scale: Value) -> Value:
        """The same numbers in steps of another size, not yet rounded."""
        return self.integers.astype(FLOAT32) * (scale / self.scale)

    def results(self) -> list[Value]:
        """As the three outputs of a node."""
        return [self.integers, *(p.stop_gradient(bound.reshape(1)) for bound in self.range)]


def has_range(op: str, outputs: int) -> bool:
    """Whether the outputs of a node are the `results` of a quantized tensor."""
    is_ours = op.startswith(("_contrib_quantize", "_contrib_requantize", "_sg_mkldnn"))
    return is_ours and outputs == 3 and not op.endswith(("_asym", "_rnn"))

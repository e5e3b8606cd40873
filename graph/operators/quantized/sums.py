"""The exact sums of a product of bytes, and their way to a node's output."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from glassnet.graph import primitives as p
from glassnet.graph import sizes
from glassnet.graph.dims import Dim
from glassnet.graph.dtypes import FLOAT32, INT8, INT32, DType
from glassnet.graph.ir import Value
from glassnet.graph.operators.quantized.forms import WITH_RANGE, with_bounds
from glassnet.graph.operators.quantized.ranges import (
    Calibration,
    Quantized,
    Range,
    calibration,
    rounded,
)

Stage: TypeAlias = Callable[[Value, Value], Value]
"""Elementwise work on numbers that are given, and returned, in steps of a scale."""

_LARGEST_TERM = 255 * 128


class Output(NamedTuple):
    """The form of a result: float32, bytes in a calibrated range, or else int32."""

    dtype: DType = INT32
    bounds: Calibration | None = None

    @staticmethod
    def of(
        lowest: float | None, highest: float | None, is_float: bool = False, bytes: DType = INT8
    ) -> Output:
        bounds = calibration(lowest, highest)
        return Output(FLOAT32) if is_float else Output(bytes if bounds else INT32, bounds)

    @property
    def dtypes(self) -> list[DType | None]:
        return [FLOAT32] if self.dtype == FLOAT32 else with_bounds(self.dtype)


def output_names(enable_float_output: bool) -> Sequence[str]:
    return WITH_RANGE[:1] if enable_float_output else WITH_RANGE


class Sums(NamedTuple):
    """Sums of `depth` products of the factors' integers.

    The second factor's range and the real `bias` broadcast against them.
    """

    values: Value
    depth: Dim
    factors: tuple[Quantized, Quantized]
    bias: Value | None = None

    def results(
        self, output: Output, stages: Sequence[Stage] = (), addends: Sequence[Range] = ()
    ) -> list[Value]:
        """What the node returns. `addends` are the ranges of what the `stages` add."""
        complaint = "int32 is only sure to hold a sum of {} products of bytes, not of {}"
        sizes.require_at_least(2**31 // _LARGEST_TERM, self.depth, complaint)
        left, right = (factor.scale for factor in self.factors)
        added = [each.limit for each in addends] + ([] if self.bias is None else [self.bias])
        read = [*(factor.range.limit for factor in self.factors), *added]
        if output.dtype == INT32:
            shrinkage = self._shrinkage(left * right, added)
            range = self._whole_range(shrinkage).spoilt_by(*read)
            if self.values.dtype == INT32 and not (added or stages):
                return Quantized(self.values, range).results()
            scale, multiplier = left * right / shrinkage, 1 / shrinkage
        else:
            range = Range.fixed(output.bounds or (0, 0)).spoilt_by(*read)
            scale = range.scale(output.dtype) if output.bounds else p.scalar(1, FLOAT32)
            multiplier = scale / left / right
        steps = self.values.astype(FLOAT32)
        if self.bias is not None:
            steps += p.apply("rint", self.bias * (right * left))
        steps *= multiplier
        for stage in stages:
            steps = stage(steps, scale)
        if output.dtype == FLOAT32:
            return [p.stop_gradient(steps)]
        return Quantized(rounded(steps, output.dtype), range).results()

    def _shrinkage(self, scale: Value, added: Sequence[Value]) -> Value:
        """One, unless what is added to the sums would carry them beyond int32."""
        extra = sum(abs(each).max().reshape() for each in added) * scale
        return p.maximum((p.scalar(self.depth, FLOAT32) * _LARGEST_TERM + extra) / 2**31, 1)

    def _whole_range(self, shrinkage: Value) -> Range:
        left, right = (each.range.scale(each.integers.dtype, beyond=0) for each in self.factors)
        return Range.around_zero(shrinkage / left / right * 2**31)


def wide(factor: Quantized) -> Value:
    return factor.integers.astype(INT32)

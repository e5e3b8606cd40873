"""Winograd's F(m, 3): `m` outputs of a three-tap filter from `m + 2` multiplications.

Both operands are evaluated at 0, at pairs of points `+p` and `-p`, and at infinity. A pair shares
its even and its odd part, which halves the work of every transform. The denominators of the
interpolation all go into the result's transform, where they cost next to nothing.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from glassnet.codegen import functions
from glassnet.codegen.loops import Builder, Reg
from glassnet.graph.dtypes import Tensor

Transform = Callable[[Builder, Sequence[Reg]], list[Reg]]


class MinimalFilter(NamedTuple):
    points: tuple[float, ...]
    gain: int = 1
    """What each result is multiplied by."""

    @property
    def outputs(self) -> int:
        return 2 * len(self.points)

    @property
    def inputs(self) -> int:
        return self.outputs + 2

    @property
    def lost(self) -> int:
        """The power of two in the gain of a square. Results must fit 32 bits with that factor."""
        return (self.gain & -self.gain) ** 2

    def without_gain(self, result: Reg) -> Reg:
        """The odd part of the gain has an inverse, so it does not matter that it has wrapped."""
        inverse = pow(self.gain**2 // self.lost, -1, 2**32)
        return result if self.gain == 1 else result * inverse / self.lost

    def _vanishing(self, without: float | None = None) -> Tensor:
        """The product of `x**2 - p**2` over the points: its factors of 1, `x**2`, `x**4`, ..."""
        return np.atleast_1d(np.poly([p**2 for p in self.points if p != without]))[::-1]

    def data(self, b: Builder, line: Sequence[Reg]) -> list[Reg]:
        pairs = []
        for point in self.points:
            others = self._vanishing(point)
            even, odd = _dot(b, others, line[2::2]), _dot(b, others, line[1::2])
            pairs += [_dot(b, [1, sign * point], [even, odd]) for sign in (1, -1)]
        every = self._vanishing()
        return [_dot(b, every, line[0::2]), *pairs, _dot(b, every, line[1::2])]

    def filter(self, b: Builder, taps: Sequence[Reg]) -> list[Reg]:
        pairs = []
        for point in self.points:
            even = _dot(b, [1, point**2], taps[0::2])
            pairs += [_dot(b, [1, sign * point], [even, taps[1]]) for sign in (1, -1)]
        return [taps[0], *pairs, taps[2]]

    def result(self, b: Builder, products: Sequence[Reg]) -> list[Reg]:
        (at_zero, *pairs, at_infinity), last = products, self.outputs - 1
        sums = [plus + minus for plus, minus in zip(pairs[0::2], pairs[1::2])]
        differences = [plus - minus for plus, minus in zip(pairs[0::2], pairs[1::2])]

        def factors(power: int) -> Iterator[float]:
            yield (power == 0) * self.gain / self._vanishing()[0]
            yield (power == last) * self.gain
            for x in self.points:
                gaps = math.prod(x**2 - other**2 for other in self.points if other != x)
                yield self.gain * x**power / (2 * x**2 * gaps)

        return [
            _dot(b, factors(power), [at_zero, at_infinity, *(differences if power % 2 else sums)])
            for power in range(self.outputs)
        ]


SMALL = MinimalFilter((1.0,))
LARGE = MinimalFilter((5 / 8, 3 / 2))
"""These points give a quarter of the rounding error of the usual 1 and 2."""
WHOLE = MinimalFilter((1.0, 2.0), gain=24), MinimalFilter((1.0,), gain=2)
"""The large and the small form without fractions. They keep differences of bytes within 16 bits."""


def in_two_dimensions(
    b: Builder, transform: Transform, columns: Iterable[Sequence[Reg]]
) -> Iterable[list[Reg]]:
    """Transform each column of a square and then, one at a time, each row."""
    halfway = [transform(b, column) for column in columns]
    return (transform(b, row) for row in zip(*halfway))


def _dot(b: Builder, factors: Iterable[float], vectors: Sequence[Reg]) -> Reg:
    terms = [(float(factor), vector) for factor, vector in zip(factors, vectors) if factor]
    (factor, total), *others = sorted(terms, key=lambda term: term[0] != 1)
    total = total if factor == 1 else total * factor
    for factor, vector in others:
        if abs(factor) == 1:
            total = total + vector if factor > 0 else total - vector
        else:
            total = functions.evaluate(b, "fma", [vector, b.lift(factor, total.dtype), total])
    return total

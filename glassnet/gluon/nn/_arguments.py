"""The kinds of argument that layers take, and the checks on them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from numbers import Integral
from typing import Any, TypeAlias

from glassnet._support.errors import ArgumentError
from glassnet.initializer import Initializer

Tensor: TypeAlias = Any
"""An NDArray where the namespace `F` is `nd`, and a Symbol where it is `sym`."""

Init: TypeAlias = Initializer | str | None
Sizes: TypeAlias = int | Sequence[int]


def per_axis(name: str, sizes: Any, rank: int) -> tuple[int, ...]:
    """One size for each of `rank` spatial axes. A single number stands for all of them."""
    each = tuple(sizes) if isinstance(sizes, Collection) else (sizes,) * rank
    if len(each) != rank or not all(isinstance(size, Integral) for size in each):
        raise ArgumentError(f"{name} must be an integer or {rank} of them, not {sizes!r}")
    return tuple(map(int, each))


def one_of(name: str, value: str, choices: Collection[str]) -> str:
    if value not in choices:
        raise ArgumentError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value


def image_layout(layout: str | None, rank: int) -> str:
    """A layout with `rank` spatial axes. None is the one with the channels first."""
    axes = "DHW"[-rank:]
    return f"NC{axes}" if layout is None else one_of("layout", layout, (f"NC{axes}", f"N{axes}C"))


def filter_shape(layout: str, count: int, depth: int, kernel: Sequence[int]) -> tuple[int, ...]:
    """The shape of `count` filters over `depth` channels, whose axes are ordered like the data."""
    return (count, *kernel, depth) if layout.endswith("C") else (count, depth, *kernel)


def per_group(name: str, channels: int, groups: int) -> int:
    if groups < 1 or channels % groups:
        raise ArgumentError(f"{name}={channels} cannot be divided into {groups} groups")
    return channels // groups


def probability(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise ArgumentError(f"{name} is a probability between 0 and 1, not {value!r}")
    return value

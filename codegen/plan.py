"""A plan: what compilation ends in, and all that the runtime knows of it. It is plain data.

All that changes between runs stands in one array of integers, the frame: addresses of buffers and
of kernels, sizes, and loop counters. Instructions and kernels only name its slots.
"""

from __future__ import annotations

import enum
import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from glassnet._support.records import Record
from glassnet.codegen.target import Target
from glassnet.graph.dtypes import DType
from glassnet.graph.sizes import Evaluator

if TYPE_CHECKING:
    from glassnet.codegen.loops import Builder

ENTRY = "entry"


class Kernel(Record):
    """The description of a function. Equal descriptions share their machine code."""

    @functools.cached_property
    def key(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()

    @property
    def name(self) -> str:
        """The function's name in its object code."""
        return ENTRY

    @property
    def shared_bytes(self) -> int:
        """What each block of a GPU's threads needs."""
        return 0

    def build(self, target: Target) -> Builder:
        raise NotImplementedError

    def trial(self, target: Target) -> Kernel | None:
        """A function without parameters, which must return 0 before this one is trusted."""
        return None


class KernelKey(NamedTuple):
    """What it takes to find a kernel in the cache and to call it, but not to generate it."""

    key: str
    name: str
    shared_bytes: int


@dataclass(frozen=True)
class Named:
    """A kernel whose description is only made if the cache lacks its code."""

    key: str
    name: str
    shared_bytes: int
    describe: Callable[[], Kernel] = field(compare=False)

    def build(self, target: Target) -> Builder:
        return self.describe().build(target)

    def trial(self, target: Target) -> Kernel | None:
        return self.describe().trial(target)


class Opcode(enum.IntEnum):
    """An instruction is an opcode and four operands, `a, b, c, d`."""

    LAUNCH = 0  # kernel frame[a], its slots listed from b on, frame[c] items, frame[d] cycles
    AFFINE = 1  # frame[a] = frame[b] + frame[c] * frame[d]
    JUMP = 2  # to instruction a, if frame[b] >= frame[c]
    READ = 3  # frame[a] = the byte at address frame[b] + frame[c]
    YIELD = 4  # return to Python


class LaunchSite(NamedTuple):
    """What a `LAUNCH` instruction needs."""

    arguments: tuple[int, ...]
    kernels: tuple[int, ...]
    """The numbers of the routines that its kernel calls, and last that of the kernel."""
    addresses: tuple[int, ...]
    """The slots for the addresses of those."""
    conditions: tuple[tuple[int, bool], ...] | None
    """It runs if each of these slots is positive, or is not. With None, the data decides."""


class Region(NamedTuple):
    """A strided array, as slots of the frame."""

    dtype: DType
    address: int
    offset: int
    shape: Sequence[int]
    strides: Sequence[int]


class HostExit(NamedTuple):
    """A `YIELD` at which Python calls a function for a node."""

    function: str
    node: str
    reads: Sequence[Region]
    writes: Sequence[Region]


class TapExit(NamedTuple):
    """A `YIELD` at which Python reports a tensor to the monitor."""

    tap: int
    source: Region
    summarized: Sequence[tuple[Sequence[int], DType]]
    """If given, `source` has a row of statistics for tensors of these types, from `tap` on."""


class Layout(NamedTuple):
    """Some elements of a buffer."""

    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Recipe(NamedTuple):
    """Instructions that fill buffers from parameters. Plans share the results of equal recipes."""

    key: str | None
    """None if it is like no other."""
    start: int
    end: int
    """The position of the `YIELD` that follows it."""
    sources: Sequence[int]
    """The slots of what it reads: parameters, and the results of earlier recipes."""
    results: Mapping[int, int]
    """The bytes of each, by slot."""
    moves: Sequence[tuple[Layout, Layout]]
    """If its result can stand in for its one source: parts of that, and where they go."""


class PreparationExit(NamedTuple):
    """A `YIELD` at which Python finds the results of recipes, or has them made."""

    recipes: Sequence[Recipe]
    end: int


class Signature(NamedTuple):
    """The calls that a plan serves. Its *axes* are those of the inputs that are not parameters."""

    inputs: Sequence[tuple[int, DType]]
    """The rank and the dtype of each of those inputs."""
    results: Sequence[tuple[int, DType]]
    sizes: Evaluator
    """From the axes to those of the results, or to None if a guard fails."""


class Plan(Record, eq=False):
    """Its inputs are arrays, then *words* of 64 bits. The first slots are the arrays' addresses."""

    target: Target
    signature: Signature
    instructions: Sequence[Sequence[int]]
    """The last one is the `YIELD` that ends a run."""
    launches: Mapping[int, LaunchSite]
    exits: Mapping[int, HostExit | TapExit | PreparationExit]
    kernels: Sequence[KernelKey]
    frame: Sequence[int]
    """With the numbers that never change."""
    arrays: int
    """How many inputs and results there are, without the words."""
    reads: Sequence[bool]
    """For each input, whether its value matters."""
    parameters: Sequence[int]
    used_in_place: Sequence[int]
    """Those of them that more than recipes read."""
    updated: Sequence[int]
    """The inputs that a run overwrites."""
    word_slots: Sequence[int]
    once_slots: Sequence[int]
    """Zeros here make the next run prepare again what depends only on the `parameters`."""
    size_slots: Sequence[int]
    cell_slots: Sequence[int]
    sizes: Evaluator
    """From the axes to the values of `size_slots`, and then the bytes of each cell of the arena."""
    constants: Mapping[int, bytes]
    prepared_bytes: int
    """Of the results of all recipes, of which a run may need only some."""

    def due(self, frame: Sequence[int]) -> list[int]:
        """The kernels that a run is sure to need at the sizes in `frame`."""
        return [
            kernel
            for _, kernels, _, conditions in self.launches.values()
            if conditions is not None and all((frame[at] > 0) == sign for at, sign in conditions)
            for kernel in kernels
        ]

"""A plan: what compilation ends in, and all that the runtime knows of it. It is plain data.

All that changes between runs stands in one array of integers, the frame: addresses of buffers and
of kernels, sizes, and loop counters. Instructions and kernels only name its slots.
"""

from __future__ import annotations

import enum
import functools
import hashlib
import io
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from glassnet._support.errors import MXNetError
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


class KernelKey(Record):
    """What it takes to find a kernel in the cache and to call it, but not to generate it."""

    key: str
    name: str
    shared_bytes: int

    def build(self, target: Target) -> Builder:
        raise MXNetError(f"the plan's kernel {self.key} is not in the cache for {target.name}")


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
    exits: Mapping[int, HostExit | TapExit]
    kernels: Sequence[KernelKey]
    frame: Sequence[int]
    """With the numbers that never change."""
    arrays: int
    """How many inputs and results there are, without the words."""
    reads: Sequence[bool]
    """For each input, whether its value matters."""
    parameters: Sequence[int]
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
    prepared: Mapping[int, int]
    """The bytes of the buffers that keep their contents between runs, by slot."""

    def due(self, frame: Sequence[int]) -> list[int]:
        """The kernels that a run is sure to need at the sizes in `frame`."""
        return [
            kernel
            for _, kernels, _, conditions in self.launches.values()
            if conditions is not None and all((frame[at] > 0) == sign for at, sign in conditions)
            for kernel in kernels
        ]

    def to_bytes(self) -> bytes:
        """Like object code, they are only for this compiler and only to be kept in a safe place."""
        return compiler_digest().encode() + pickle.dumps(self)

    @staticmethod
    def from_bytes(data: bytes) -> Plan:
        file, stamp = io.BytesIO(data), compiler_digest().encode()
        if file.read(len(stamp)) != stamp:
            raise MXNetError("this is not a plan from this version of glassnet")
        plan: Plan = _PlainData(file).load()
        return plan


class _PlainData(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        plain = Plan, Signature, LaunchSite, Region, HostExit, TapExit, KernelKey
        for each in (*plain, Target, Evaluator, np.dtype):
            if (each.__module__, each.__name__) == (module, name):
                return each
        raise MXNetError(f"a plan cannot hold a {module}.{name}")


@functools.cache
def compiler_digest() -> str:
    """Of the source that turns a description into code, so that a cache hit need not run it."""
    package = Path(__file__).parents[1]
    patterns = "codegen/**/*.py", "codegen/**/*.cuh", "graph/primitives/*.py", "graph/dtypes.py"
    paths = sorted(path for pattern in patterns for path in package.glob(pattern))
    return hashlib.sha256(b"\0".join(map(Path.read_bytes, paths))).hexdigest()

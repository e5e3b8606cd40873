"""Finds the compiled form of a network that serves some input types, or else makes one."""

from __future__ import annotations

import collections
import functools
import itertools
import math
import operator
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from glassnet._support.errors import MXNetError
from glassnet.codegen.driver import Compiled
from glassnet.codegen.options import Options, Precision
from glassnet.codegen.plan import Signature
from glassnet.graph.dtypes import ArrayType
from glassnet.graph.network.nodes import Network
from glassnet.graph.network.sources import Source
from glassnet.runtime import random
from glassnet.runtime.memory.devices import HOST, Device
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.native import pool
from glassnet.runtime.plans.executable import Executable
from glassnet.runtime.plans.image import Processor
from glassnet.runtime.plans.workspace import Split
from glassnet.runtime.programs import tuning

MOST_SPECIALIZATIONS = 16
KEPT_ARENA_BYTES = 2**20
"""A network without parameters, such as an eager call's, keeps no larger arena between runs."""

Code = TypeVar("Code", bound=tuple[Any, ...])
Bound = tuple[Code, list[int], list[ArrayType]]
"""Code that serves a call, with the values of its axes and the types of its results."""
Loader = Callable[[Compiled], Executable]
Key = TypeVar("Key", bound=Hashable)

type_of = operator.attrgetter("shape", "dtype")
_placed_type_of = operator.attrgetter("shape", "dtype", "device")


class _Entry(NamedTuple):
    fixed: object
    """All that must be equal for it to serve: the key, the device, the parameters' types."""
    code: Any
    signature: Signature

    def bind(self, others: Sequence[Array], extents: Sequence[int]) -> Bound[Any] | None:
        inputs, results, sizes = self.signature
        if [(len(array.shape), array.dtype) for array in others] != inputs:
            return None
        axes = [size for array in others for size in array.shape] + [*extents]
        if (flat := sizes.evaluate(*axes)) is None:
            return None
        found = iter(flat)
        types = [(tuple(itertools.islice(found, rank)), dtype) for rank, dtype in results]
        return self.code, axes, types


class _Latest(NamedTuple):
    """The latest call. The next one is likely to have the very same parameters."""

    key: Hashable
    parameters: tuple[Array, ...]
    others: Sequence[object]
    device: Device
    entry: _Entry
    bound: Bound[Any]


class Specializer(ABC, Generic[Key, Code]):
    """A network that runs at any shapes and dtypes. It is compiled again only when a guard fails.

    Args:
        inputs: the variables that are given, in the order of the arrays.
        device: where it runs if it has no inputs. Otherwise it runs where they are.
        precision: that of products on a GPU, in place of the environment's.
        options, threads: replace what the device would choose.
        source: the other fields of a `Source`.
    """

    def __init__(
        self,
        network: Network,
        inputs: Sequence[str],
        *,
        device: Device = HOST,
        precision: Precision | None = None,
        options: Options | None = None,
        threads: pool.Pool | None = None,
        **source: Any,
    ) -> None:
        self.inputs, self.source = list(inputs), Source(network, {}, **source)
        self._device, self._options, self._threads = device, options, threads
        self._precision, parameters = precision, frozenset(self.source.parameters)
        self._split = Split([i for i, name in enumerate(inputs) if name in parameters], len(inputs))
        self._entries: collections.deque[_Entry] = collections.deque(maxlen=MOST_SPECIALIZATIONS)
        self._latest: _Latest | None = None
        self._extents = self.source.extent_positions()

    @abstractmethod
    def _compile(self, source: Source, options: Options, key: Key, load: Loader) -> Code:
        """Call the driver, and load what it gives. The code starts with an `Executable`."""

    def _bind(self, inputs: Sequence[Array], key: Key, scalars: Sequence[Any] = ()) -> Bound[Code]:
        """With the code that serves `inputs`, which is compiled if there is none."""
        parameters, others = self._split.parameters(inputs), self._split.others(inputs)
        extents = self._extents and [scalars[position] for position in self._extents]
        placed, latest, bound = [*map(_placed_type_of, others), *extents], self._latest, None
        if latest is not None and latest.parameters == parameters and latest.key == key:
            if latest.others == placed:
                return latest.bound
            device, entry = latest.device, latest.entry
            if all(each.device is device for each in others):
                bound = entry.bind(others, extents)
        if bound is None:
            device = self._device_of(inputs)
            fixed = key, device, list(map(type_of, parameters))
            for entry in list(self._entries):
                if entry.fixed == fixed and (bound := entry.bind(others, extents)):
                    break
            else:
                code = self._compile_for(inputs, extents, key, device)
                self._entries.appendleft(entry := _Entry(fixed, code, code[0].plan.signature))
                bound = entry.bind(others, extents)
        assert bound is not None
        self._latest = _Latest(key, parameters, placed, device, entry, bound)
        return bound

    def _compile_for(
        self, inputs: Sequence[Array], extents: Sequence[int], key: Key, device: Device
    ) -> Code:
        processor = processor_of(device, self._threads)
        options = self._options or options_for(processor, self._precision)
        types = dict(zip(self.inputs, map(type_of, inputs), strict=True))
        kept = math.inf if self.source.parameters else KEPT_ARENA_BYTES
        load = functools.partial(Executable.of, processor=processor, largest_kept_arena=kept)
        return self._compile(self.source._replace(types=types, extents=extents), options, key, load)

    def _device_of(self, inputs: Sequence[Array]) -> Device:
        device = inputs[0].device if inputs else self._device
        for name, array in zip(self.inputs, inputs):
            if array.device is not device:
                raise MXNetError(
                    f"{name} is on {array.device}, but {self.inputs[0]} on {device}; "
                    "as_in_context copies an array to another device"
                )
        return device


def processor_of(device: Device, threads: pool.Pool | None = None) -> Processor:
    """The back end that runs plans on a device."""
    if device is HOST:
        return threads or pool.shared()
    from glassnet.runtime.gpu.queue import Queue

    return Queue(device)


def options_for(processor: Processor, precision: Precision | None = None) -> Options:
    return tuning.configured(processor.options(precision), processor)


def words_of(
    scalars: Sequence[float], is_random: bool, draw_key: Callable[[], int] = random.next_key
) -> bytes:
    """The inputs that follow a lowered network's arrays: its scalars, and its random key."""
    return struct.pack(f"{len(scalars)}dq", *scalars, draw_key() if is_random else 0)


def require_device(what: str, arrays: Sequence[Array], device: Device) -> None:
    for array in arrays:
        if array.device is not device:
            raise MXNetError(f"{what} should be on {device}, but is on {array.device}")


def require_types(
    what: str, arrays: Sequence[Array], types: list[ArrayType], device: Device
) -> None:
    require_device(what, arrays, device)
    if list(map(type_of, arrays)) != types:
        given, wanted = (
            ", ".join(f"{dtype} {shape}" for shape, dtype in side)
            for side in (map(type_of, arrays), types)
        )
        raise MXNetError(f"{what} should be {wanted}, but is {given}")

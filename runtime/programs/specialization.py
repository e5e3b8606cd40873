"""Finds the compiled form of a network that serves some input types, or else makes one."""

from __future__ import annotations

import collections
import itertools
import operator
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar, cast

from glassnet._support.errors import MXNetError
from glassnet._support.records import Record
from glassnet.codegen.options import Options, Precision
from glassnet.codegen.plan import Signature
from glassnet.graph.dtypes import ArrayType
from glassnet.graph.network.sources import Source
from glassnet.runtime import cache, random, settings
from glassnet.runtime.memory.devices import HOST, Device
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.native import pool
from glassnet.runtime.plans.executable import Executable, is_observed
from glassnet.runtime.plans.image import Image, Processor
from glassnet.runtime.plans.workspace import Split
from glassnet.runtime.programs import keeping
from glassnet.runtime.programs.keeping import Deferred

if TYPE_CHECKING:
    from glassnet.codegen.driver import Compiled
    from glassnet.graph.dims import Dim
    from glassnet.graph.ir import Value
    from glassnet.graph.network.nodes import Network

MOST_SPECIALIZATIONS = 16

Code = TypeVar("Code", bound=tuple[Any, ...])
Bound = tuple[Code, list[int], list[ArrayType]]
"""Code that serves a call, with the values of its axes and the types of its results."""
Key = TypeVar("Key", bound=Hashable)

type_of = operator.attrgetter("shape", "dtype")
_placed_type_of = operator.attrgetter("shape", "dtype", "device")


class _Entry(NamedTuple):
    fixed: object
    """All that must be equal for it to serve: the key, the device, the parameters' types."""
    code: Any
    signature: Signature

    def bind(self, others: Sequence[Array], extents: Sequence[int]) -> Bound[Any] | None:
        if (found := _sizes(self.signature, others, extents)) is None:
            return None
        axes, flat = found[0], iter(found[1])
        results = self.signature.results
        return self.code, axes, [(tuple(itertools.islice(flat, n)), dtype) for n, dtype in results]


def _sizes(
    signature: Signature, others: Sequence[Array], extents: Sequence[int]
) -> tuple[list[int], tuple[int, ...]] | None:
    """The axes of a call and those of its results, if the signature allows the call."""
    if [(len(array.shape), array.dtype) for array in others] != signature.inputs:
        return None
    axes = [size for array in others for size in array.shape] + [*extents]
    return None if (flat := signature.sizes.evaluate(*axes)) is None else (axes, flat)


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
        network: Network | Deferred,
        inputs: Sequence[str],
        *,
        device: Device = HOST,
        precision: Precision | None = None,
        options: Options | None = None,
        threads: pool.Pool | None = None,
        **source: Any,
    ) -> None:
        self.inputs, self.source = list(inputs), Source(cast("Network", network), {}, **source)
        self._device, self._options, self._threads = device, options, threads
        self._precision, parameters = precision, frozenset(self.source.parameters)
        self._split = Split([i for i, name in enumerate(inputs) if name in parameters], len(inputs))
        self._entries: collections.deque[_Entry] = collections.deque(maxlen=MOST_SPECIALIZATIONS)
        self._latest: _Latest | None = None
        self._extents = self.source.extent_positions()
        self._has_recalled = False

    def images(self) -> list[Image]:
        return [entry.code[0].image for entry in self._entries.copy()]

    @abstractmethod
    def _compile(self, source: Source, options: Options, key: Key) -> tuple[list[Compiled], Any]:
        """Call the driver. Beside the plans it gives any plain facts that `_code` needs."""

    @abstractmethod
    def _code(self, executables: list[Executable], facts: Any) -> Code:
        """It starts with an `Executable`."""

    def _identity(self) -> object:
        """What decides the plans, beside the class and the arguments of this constructor."""
        return None

    def _forget(self) -> None:
        """Drop all plans, because those from the cache can be neither profiled nor checked."""
        self._entries.clear()
        self._latest, self._has_recalled = None, False

    def _bind(self, inputs: Sequence[Array], key: Key, scalars: Sequence[Any] = ()) -> Bound[Code]:
        """With the code that serves `inputs`, which is compiled if there is none."""
        if self._has_recalled and is_observed():
            self._forget()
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
        kept = bool(
            self.source.parameters
        )  # which an eager call has not, and it may not come again
        source = self.source._replace(types=types, extents=extents)
        others, variant = self._split.others(inputs), 0
        if name := self._name_in_cache(source, options, key):
            found = keeping.recall(name, lambda each: _sizes(each, others, extents))
            if not isinstance(found, int):
                self._has_recalled, (plans, facts) = True, found
                return self._code(
                    [Executable(x.image(processor), None, kept) for x in plans], facts
                )
            variant = found
        source = source._replace(network=keeping.made(source.network))
        passes, facts = self._compile(source, options, key)
        if name:
            keeping.keep(name, variant, passes, facts)
        return self._code([Executable.of(each, processor, kept) for each in passes], facts)

    def _name_in_cache(self, source: Source, options: Options, key: Key) -> str | None:
        """It covers all that goes into a compilation, but for the sizes that guards watch over."""
        if source.watch or is_observed() or not (cache.keeps_plans() and source.network.digest):
            return None
        fixed = frozenset(source.parameters)
        types = [
            (name, dtype.char, shape if name in fixed else len(shape))
            for name, (shape, dtype) in source.types.items()
        ]
        mode = type(self).__name__, self._identity(), key, source.training, source.runtime_scalars
        return repr((source.network.digest, types, mode, options))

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
    """With what the environment says about choosing algorithms."""
    options = processor.options(precision)
    if settings.is_deterministic():
        return options._replace(deterministic=True)
    by_default = settings.number("MXNET_CUDNN_AUTOTUNE_DEFAULT", 0, highest=2) > 0
    return options._replace(chooser=_Tuner(options, processor, by_default))


class _Tuner(Record):
    options: Options
    processor: Processor
    by_default: bool

    def __repr__(self) -> str:
        return f"timed on {self.processor.device.model}{', by default' * self.by_default}"

    def __call__(self, product: Value, fits: Mapping[str, Dim]) -> str | None:
        from glassnet.runtime.programs import tuning

        return tuning.choose(self.options, self.processor, self.by_default, product, fits)


NO_WORDS = bytes(8)


def words_of(
    scalars: Sequence[float], is_random: bool, draw_key: Callable[[], int] = random.next_key
) -> bytes:
    """The inputs that follow a lowered network's arrays: its scalars, and its random key."""
    if not (scalars or is_random):
        return NO_WORDS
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

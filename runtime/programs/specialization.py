"""Finds the compiled form of a network that serves some input types, or else makes one."""

from __future__ import annotations

import collections
import itertools
import math
import operator
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from glassnet._support.collection import without_collections
from glassnet._support.errors import MXNetError
from glassnet.codegen.options import Options, Precision
from glassnet.graph import dims, sizes
from glassnet.graph.ir import Graph, Value
from glassnet.graph.network.lowering import ArrayType, Lowered, Watch, lower
from glassnet.graph.network.nodes import Network
from glassnet.graph.network.taps import Tap
from glassnet.graph.passes.pipeline import optimize
from glassnet.runtime import random, tuning
from glassnet.runtime.memory.devices import HOST, Device
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.native import host, pool
from glassnet.runtime.plans.executable import Executable
from glassnet.runtime.plans.parameters import Split
from glassnet.runtime.plans.workspace import Processor

MOST_SPECIALIZATIONS = 16
KEPT_ARENA_BYTES = 2**20
"""A network without parameters, such as an eager call's, keeps no larger arena between runs."""

Code = TypeVar("Code")
Key = TypeVar("Key", bound=Hashable)

type_of = operator.attrgetter("shape", "dtype")
_placed_type_of = operator.attrgetter("shape", "dtype", "device")


class _Traced(Generic[Code]):
    """What one trace gave, and the types of the inputs, other than parameters, that it serves."""

    def __init__(self, code: Code, results: Sequence[Value], others: Sequence[Array]) -> None:
        self.code, self._kinds = code, [(len(array.shape), array.dtype) for array in others]
        self._results = [(value.ndim, value.dtype) for value in results]
        assumptions, shapes = sizes.current(), [dim for value in results for dim in value.shape]
        self._evaluate = sizes.compile_evaluator(
            list(assumptions.hints), list(assumptions.guards), shapes
        )

    def fit(self, others: Sequence[Array]) -> tuple[Code, list[int], list[ArrayType]] | None:
        """The code, the values of the symbolic axes and the results' types, if it serves these."""
        if [(len(array.shape), array.dtype) for array in others] != self._kinds:
            return None
        axes = [size for array in others for size in array.shape]
        if (flat := self._evaluate(*axes)) is None:
            return None
        found = iter(flat)
        types = [(tuple(itertools.islice(found, n)), dtype) for n, dtype in self._results]
        return self.code, axes, types


class _Latest(NamedTuple):
    """The latest call. The next one is likely to have the very same parameters."""

    key: Hashable
    parameters: tuple[Array, ...]
    others: Sequence[object]
    device: Device
    trace: _Traced[Any]
    found: tuple[Any, list[int], list[ArrayType]]


class Specializer(ABC, Generic[Key, Code]):
    """A network that runs at any shapes and dtypes. It is traced again only when a guard fails.

    Args:
        inputs: the variables that are given, in the order of the arrays. Those that only lead to
            labels may be left out.
        parameters: the inputs that are expected to keep their shapes and values. What depends only
            on them is computed again only when one of them has changed.
        watch: which tensors are reported.
        runtime_scalars: take the nodes' `Scalar` attributes from each call.
        device: where it runs if it has no inputs. Otherwise it runs where they are.
        precision: that of products on a GPU, in place of the environment's.
        options, threads: replace what the device would choose.
    """

    def __init__(
        self,
        network: Network,
        inputs: Sequence[str],
        *,
        parameters: Collection[str] = (),
        training: bool = False,
        watch: Watch | None = None,
        runtime_scalars: bool = False,
        device: Device = HOST,
        precision: Precision | None = None,
        options: Options | None = None,
        threads: pool.Pool | None = None,
    ) -> None:
        self.network, self.inputs, self.parameters = network, list(inputs), frozenset(parameters)
        self.position_of = {name: index for index, name in enumerate(inputs)}.__getitem__
        self.training, self.watch, self.runtime_scalars = training, watch, runtime_scalars
        self._device, self._options, self._threads = device, options, threads
        self._precision = precision
        positions = [index for index, name in enumerate(inputs) if name in self.parameters]
        self._split = Split(positions, len(inputs))
        self._traces: collections.deque[tuple[object, _Traced[Code]]] = collections.deque(
            maxlen=MOST_SPECIALIZATIONS
        )
        self._latest: _Latest | None = None

    @abstractmethod
    def _compile(
        self, types: list[ArrayType], key: Key, device: Device
    ) -> tuple[Code, Sequence[Value]]:
        """Compile under the active assumptions. Also gives the values whose types a call needs."""

    def _find(self, inputs: Sequence[Array], key: Key) -> tuple[Code, list[int], list[ArrayType]]:
        """The code for `inputs`, the values of its symbolic axes, and the types of its results."""
        parameters, others = self._split.parameters(inputs), self._split.others(inputs)
        placed, latest, found = list(map(_placed_type_of, others)), self._latest, None
        if latest is not None and latest.parameters == parameters and latest.key == key:
            if latest.others == placed:
                return latest.found
            device, trace = latest.device, latest.trace
            found = trace.fit(others) if all(each.device is device for each in others) else None
        if found is None:
            device = self._device_of(inputs)
            trace, found = self._find_among_traces(inputs, key, device)
        self._latest = _Latest(key, parameters, placed, device, trace, found)
        return found

    def _find_among_traces(
        self, inputs: Sequence[Array], key: Key, device: Device
    ) -> tuple[_Traced[Code], tuple[Code, list[int], list[ArrayType]]]:
        others = self._split.others(inputs)
        fixed = key, device, list(map(type_of, self._split.parameters(inputs)))
        for known, trace in list(self._traces):
            if known == fixed and (found := trace.fit(others)) is not None:
                return trace, found
        with sizes.Assumptions().active(), without_collections():
            trace = _Traced(*self._compile(list(map(type_of, inputs)), key, device), others)
        dims.forget()
        self._traces.appendleft((fixed, trace))
        found = trace.fit(others)
        assert found is not None
        return trace, found

    def _device_of(self, inputs: Sequence[Array]) -> Device:
        device = inputs[0].device if inputs else self._device
        for name, array in zip(self.inputs, inputs):
            if array.device is not device:
                raise MXNetError(
                    f"{name} is on {array.device}, but {self.inputs[0]} on {device}; "
                    "as_in_context copies an array to another device"
                )
        return device

    def _lower(self, types: list[ArrayType], marked: bool = False) -> Lowered:
        return lower(
            self.network,
            dict(zip(self.inputs, types, strict=True)),
            parameters=self.parameters,
            training=self.training,
            watch=self.watch,
            runtime_scalars=self.runtime_scalars,
            marked=marked,
        )

    def _optimize(self, graph: Graph, device: Device) -> Graph:
        return optimize(graph, self._back_end(device)[1].target.has_tensor_cores)

    def _executable(
        self,
        graph: Graph,
        device: Device,
        first: int,
        constant: Collection[str],
        updated: Sequence[int],
        taps: Sequence[Tap],
        traced: Graph | None = None,
    ) -> Executable:
        """Compile a graph whose inputs, from `first` on, are the lowered network's."""
        processor, options = self._back_end(device)
        return Executable(
            graph,
            options._replace(summarize=bool(self.watch and self.watch.summarize)),
            processor,
            words=len(graph.inputs) - first - len(self.inputs),
            parameters=[i for i, name in enumerate(self.inputs, first) if name in constant],
            updated=updated,
            taps=taps,
            largest_kept_arena=math.inf if self.parameters else KEPT_ARENA_BYTES,
            traced=traced,
            is_backward=first > 0,
            eager_node=self.network.heads[0].node if self.runtime_scalars else None,
        )

    def _back_end(self, device: Device) -> tuple[Processor, Options]:
        processor: Processor
        if device is HOST:
            processor = threads = self._threads or pool.shared()
            options = Options(host.target(), threads.threads, winograd=host.allows_winograd())
        else:
            from glassnet.runtime.gpu.queue import Queue

            processor = queue = Queue(device)
            options = queue.device.options(self._precision)
        return processor, self._options or tuning.configured(options, processor)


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

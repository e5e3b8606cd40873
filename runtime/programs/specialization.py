"""Finds the compiled form of a network that serves some input types, or else makes one."""

from __future__ import annotations

import collections
import itertools
import math
import operator
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Generic, TypeVar

from glassnet.codegen.schedule import Options
from glassnet.graph import sizes
from glassnet.graph.collection import without_collections
from glassnet.graph.errors import MXNetError
from glassnet.graph.ir import Graph, Value
from glassnet.graph.network.lowering import ArrayType, Lowered, Watch, lower
from glassnet.graph.network.nodes import Network
from glassnet.graph.network.taps import Tap
from glassnet.runtime import random
from glassnet.runtime.native import host, pool
from glassnet.runtime.native.executable import Executable
from glassnet.runtime.storage import Array

MOST_SPECIALIZATIONS = 16
KEPT_ARENA_BYTES = 2**20
"""A network without parameters, such as an eager call's, keeps no larger arena between runs."""

Code = TypeVar("Code")
Key = TypeVar("Key", bound=Hashable)

type_of = operator.attrgetter("shape", "dtype")


class _Traced(Generic[Code]):
    """What one trace gave, and the input types that it is valid for."""

    def __init__(
        self,
        code: Code,
        results: Sequence[Value],
        types: list[ArrayType],
        varying: list[int],
    ) -> None:
        self.code, self._types, self._varying = code, types, varying
        self._results = [(value.ndim, value.dtype) for value in results]
        assumptions, shapes = sizes.current(), [dim for value in results for dim in value.shape]
        self._evaluate = sizes.compile_evaluator(
            list(assumptions.hints), list(assumptions.guards), shapes
        )

    def fit(self, types: list[ArrayType]) -> tuple[list[int], list[ArrayType]] | None:
        """The values of the symbolic axes and the results' types, if this trace serves `types`."""
        as_traced = list(types)
        axes: list[int] = []
        for index in self._varying:
            (shape, dtype), traced = types[index], self._types[index]
            if (len(shape), dtype) != (len(traced[0]), traced[1]):
                return None
            as_traced[index] = traced
            axes += shape
        if as_traced != self._types or (flat := self._evaluate(*axes)) is None:
            return None
        found = iter(flat)
        return axes, [(tuple(itertools.islice(found, n)), dtype) for n, dtype in self._results]


class Specializer(ABC, Generic[Key, Code]):
    """A network that runs at any shapes and dtypes. It is traced again only when a guard fails.

    Args:
        inputs: the variables that are given, in the order of the arrays. Those that only lead to
            labels may be left out.
        parameters: the inputs that are expected to keep their shapes and values. What depends only
            on them is computed again only when one of them has changed.
        watch: which tensors are reported.
        runtime_scalars: take the nodes' `Scalar` attributes from each call.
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
        options: Options | None = None,
        threads: pool.Pool | None = None,
    ) -> None:
        self.network, self.inputs, self.parameters = network, list(inputs), frozenset(parameters)
        self.training, self.watch, self.runtime_scalars = training, watch, runtime_scalars
        self._pool = threads or pool.shared()
        self._options = options or Options(
            host.target(), self._pool.threads, winograd=host.allows_winograd()
        )
        self._traces: collections.deque[tuple[Key, _Traced[Code]]] = collections.deque(
            maxlen=MOST_SPECIALIZATIONS
        )
        self._latest: (
            tuple[list[ArrayType], Key, tuple[Code, list[int], list[ArrayType]]] | None
        ) = None

    @abstractmethod
    def _compile(self, types: list[ArrayType], key: Key) -> tuple[Code, Sequence[Value]]:
        """Compile under the active assumptions. Also gives the values whose types a call needs."""

    def _find(self, inputs: Sequence[Array], key: Key) -> tuple[Code, list[int], list[ArrayType]]:
        """The code for `inputs`, the values of its symbolic axes, and the types of its results."""
        types, latest = list(map(type_of, inputs)), self._latest
        if latest is not None and latest[0] == types and latest[1] == key:
            return latest[2]
        for known, trace in list(self._traces):
            if known == key and (fit := trace.fit(types)) is not None:
                break
        else:
            varying = [i for i, name in enumerate(self.inputs) if name not in self.parameters]
            with sizes.Assumptions().active(), without_collections():
                trace = _Traced(*self._compile(types, key), types, varying)
            self._traces.appendleft((key, trace))
            fit = trace.fit(types)
            assert fit is not None
        found = trace.code, *fit
        self._latest = types, key, found
        return found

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

    def _executable(
        self,
        graph: Graph,
        first: int,
        constant: Collection[str],
        updated: Sequence[int],
        taps: Sequence[Tap],
        traced: Graph | None = None,
    ) -> Executable:
        """Compile a graph whose inputs, from `first` on, are the lowered network's."""
        return Executable(
            graph,
            self._options._replace(summarize=bool(self.watch and self.watch.summarize)),
            self._pool,
            words=len(graph.inputs) - first - len(self.inputs),
            parameters=[i for i, name in enumerate(self.inputs, first) if name in constant],
            updated=updated,
            taps=taps,
            largest_kept_arena=math.inf if self.parameters else KEPT_ARENA_BYTES,
            traced=traced,
            is_backward=first > 0,
            eager_node=self.network.heads[0].node if self.runtime_scalars else None,
        )


def words_of(
    scalars: Sequence[float], is_random: bool, draw_key: Callable[[], int] = random.next_key
) -> bytes:
    """The inputs that follow a lowered network's arrays: its scalars, and its random key."""
    return struct.pack(f"{len(scalars)}dq", *scalars, draw_key() if is_random else 0)


def require_types(what: str, arrays: Sequence[Array], types: list[ArrayType]) -> None:
    if list(map(type_of, arrays)) != types:
        given, wanted = (
            ", ".join(f"{dtype} {shape}" for shape, dtype in side)
            for side in (map(type_of, arrays), types)
        )
        raise MXNetError(f"{what} should be {wanted}, but is {given}")

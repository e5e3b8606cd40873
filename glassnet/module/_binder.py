"""Makes a module's executors, keeping whatever an earlier binding already has."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from glassnet._support.collection import without_collections
from glassnet._support.errors import ArgumentError, listing
from glassnet.context import Context, _parse_all
from glassnet.executor import Executor, _arrays, _binding
from glassnet.executor._arrays import Gradient
from glassnet.executor._programs import Programs, SharedState, Sparsity, inferred
from glassnet.graph.dtypes import DENSE, ROW_SPARSE, ArrayType, DType, as_dtype
from glassnet.graph.network import queries, storage
from glassnet.graph.network.nodes import Network
from glassnet.graph.network.queries import Sizes
from glassnet.graph.operators.registry import Role
from glassnet.io import DataDesc
from glassnet.module._executor_group import Division, ExecutorGroup
from glassnet.ndarray import NDArray
from glassnet.symbol import Symbol

T = TypeVar("T")


@dataclass(frozen=True)
class Binder:
    """What a binding is made of, apart from its contexts and the shapes of its inputs."""

    network: Network
    parameters: Sequence[str]
    requests: Mapping[str, str]
    """`write` or `add` for each argument that gets a gradient."""
    states: Sequence[str]

    @cached_property
    def _formats(self) -> dict[str, str]:
        return storage.declared_formats(self.network)

    @cached_property
    def _by_rows(self) -> set[str]:
        return storage.row_sparse_gradients(self.network, self._formats)

    @without_collections()
    def bind(
        self,
        contexts: Sequence[Context],
        workload: Sequence[float],
        data: Sequence[DataDesc],
        labels: Sequence[DataDesc],
        *,
        groups: Sequence[Mapping[str, Context]],
        predecessors: Sequence[Executor] = (),
        lenders: Sequence[Executor] = (),
        values: Mapping[str, NDArray] | None = None,
    ) -> ExecutorGroup:
        """A checked group of executors.

        Args:
            groups: for each context, where the variables of each `ctx_group` are.
            predecessors: executors whose code and monitors the new ones take over.
            lenders: for each context, an executor whose parameters and gradients are shared.
            values: the parameters' values, which the first executor may keep without copying.
        """
        given = [each for each in (*data, *labels) if each.name in self.network.variables]
        division = Division([*data, *labels], workload)
        parts = division.shapes({each.name: tuple(each.shape) for each in given})
        dtypes = {each.name: as_dtype(each.dtype) for each in given}
        executors = []
        for index, (context, shapes) in enumerate(zip(contexts, parts)):
            predecessor = predecessors[index] if index < len(predecessors) else None
            lender = lenders[index] if lenders else None
            types = self._types(shapes, dtypes, predecessor)
            places = _binding.places(self.network, context, groups[index])
            if lender is not None:
                bound = self._allocate(types, places, lender._bound, copy=False)
                bound.update(self._lent_states(types, lender))
            else:
                bound = self._allocate(types, places, values, copy=index > 0)
            gradients = self._gradients(bound, lender)
            shared = predecessor._shared if predecessor else SharedState()
            programs = self._programs(bound, gradients, predecessor)
            executors.append(Executor(programs, context, bound, gradients, shared)._checked())
        blank = self.parameters if values is None and not lenders else ()
        return ExecutorGroup(executors, division, data, labels, self.parameters, blank)

    def _types(
        self, given: Mapping[str, Sizes], dtypes: Mapping[str, DType], predecessor: Executor | None
    ) -> dict[str, ArrayType]:
        """The type of every variable, except for the labels that are not given."""
        if predecessor is None or predecessor._programs.declared is not self.network:
            shapes = inferred(queries.known_shapes, self.network, given)
        else:  # whoever binds twice may bind often, which is worth a trace that serves all shapes
            shapes = predecessor._programs.solver.solve(given)
        for name in self.network.variables_only_behind(Role.LABEL).difference(given):
            shapes.pop(name, None)
        return _binding.variable_types(self.network, shapes, dtypes)

    def _allocate(
        self,
        types: Mapping[str, ArrayType],
        places: Mapping[str, Context],
        values: Mapping[str, NDArray] | None,
        copy: bool,
    ) -> dict[str, NDArray]:
        if values is not None and (missing := [n for n in self.parameters if n not in values]):
            raise ArgumentError(f"there is no value for {listing(missing)}")
        parameters, bound = set(self.parameters), {}
        for name, (shape, dtype) in types.items():
            stype, context = self._formats.get(name, DENSE), places[name]
            if name not in parameters or (values is None and stype != DENSE):
                bound[name] = _arrays.zeros(name, shape, dtype, context, stype)
            elif values is None:
                bound[name] = _arrays.blank(name, shape, dtype, context)
            else:
                value = values[name]
                _arrays.require_array(name, value, shape)
                value = value if value.stype == stype else value.tostype(stype)
                value = value.copyto(context) if copy else value.as_in_context(context)
                bound[name] = value.astype(dtype, copy=False)
        return bound

    def _lent_states(self, types: Mapping[str, ArrayType], lender: Executor) -> dict[str, NDArray]:
        """The lender's states that fit, so that a sequence may go on in another bucket."""
        lent = {name: lender._bound[name] for name in self.states if name in lender._bound}
        return {n: a for n, a in lent.items() if (a.shape, np.dtype(a.dtype)) == types.get(n)}

    def _gradients(
        self, bound: Mapping[str, NDArray], lender: Executor | None
    ) -> dict[str, Gradient]:
        gradients = {}
        for name in filter(bound.__contains__, self.requests):
            if lender and name in lender._gradients and lender._bound[name] is bound[name]:
                gradients[name] = lender._gradients[name]
            else:
                stype = ROW_SPARSE if name in self._by_rows else DENSE
                gradients[name] = Gradient(name, self.requests[name], bound[name], None, stype)
        return gradients

    def _programs(
        self,
        bound: Mapping[str, NDArray],
        gradients: Mapping[str, Gradient],
        predecessor: Executor | None,
    ) -> Programs:
        network, kept = self.network, predecessor._programs if predecessor else None
        sparsity = Sparsity.of(bound, gradients, self.parameters)
        if kept and (kept.declared, kept.bound, kept.sparsity) == (network, tuple(bound), sparsity):
            return kept
        symbol = Symbol(network.heads)
        return Programs(symbol, network, list(bound), self.parameters, sparsity=sparsity)


def name_list(names: Iterable[str] | None) -> list[str]:
    """One name or several, as a list."""
    return [names] if isinstance(names, str) else list(names or ())


def workload(shares: Sequence[float] | None, contexts: Sequence[Context]) -> list[float]:
    """Each context's share of a batch, which by default is equal."""
    if shares is not None and (len(shares) != len(contexts) or min(shares) <= 0):
        raise ArgumentError(f"work_load_list needs a positive share for each of {list(contexts)}")
    return list(shares or [1] * len(contexts))


def placements(group2ctxs: Any, count: int) -> list[dict[str, Context]]:
    """For each of `count` contexts, that of each group.

    `group2ctxs` is a list of such dicts, or one dict with a context or a list for each group.
    """

    def for_each(given: Sequence[T]) -> Sequence[T]:
        if len(given) not in (1, count):
            raise ArgumentError(f"group2ctxs has {len(given)} choices for {count} contexts")
        return [*given] * (count // len(given))

    mappings = for_each([group2ctxs] if isinstance(group2ctxs, Mapping) else group2ctxs or [{}])
    return [
        {group: for_each(_parse_all(spec))[index] for group, spec in mapping.items()}
        for index, mapping in enumerate(mappings)
    ]


class _MalformedShapes(ArgumentError, TypeError):
    """It is also the TypeError that MXNet raises."""


def descriptions(shapes: Any) -> list[DataDesc]:
    """A dict of shapes, or a list of pairs or `DataDesc`s, as `DataDesc`s."""
    made = []
    for item in shapes.items() if isinstance(shapes, Mapping) else shapes or ():
        if not isinstance(item, (tuple, list)) or len(item) < 2 or not isinstance(item[0], str):
            raise _MalformedShapes(f"expected a DataDesc or a (name, shape) pair, not {item!r}")
        name, shape, *rest = item
        rest = [item.dtype, item.layout] if isinstance(item, DataDesc) else rest
        try:
            made.append(DataDesc(name, queries.as_sizes(name, shape), *rest))
        except ArgumentError as error:
            raise _MalformedShapes(str(error)) from None
    return made

"""A network that runs at any shapes and dtypes, compiling a plan when none that it has fits."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable, Collection, Sequence

from glassnet.codegen.schedule import Options, schedule
from glassnet.graph import sizes
from glassnet.graph.dtypes import FLOAT64, INT64, DType
from glassnet.graph.errors import MXNetError
from glassnet.graph.network.lowering import ArrayType, Watch, lower
from glassnet.graph.network.nodes import Network
from glassnet.graph.passes.pipeline import optimize
from glassnet.runtime import host, pool, random
from glassnet.runtime.plan import Plan
from glassnet.runtime.storage import Array
from glassnet.runtime.workspace import Workspace

MOST_PLANS = 16
KEPT_ARENA_BYTES = 2**20
"""A program without parameters, such as an eager call's, keeps no larger arena between runs."""

_type_of = operator.attrgetter("shape", "dtype")
_address_of = operator.attrgetter("address")
_version_of = operator.attrgetter("storage.version")


class _Specialization:
    """One plan, the input types that it serves, and its workspaces that are not in use."""

    def __init__(self, program: Program, types: Sequence[ArrayType]) -> None:
        names, assumptions = program.inputs, sizes.Assumptions()
        with assumptions.active():
            lowered = lower(
                program.network,
                dict(zip(names, types, strict=True)),
                parameters=program.parameters,
                training=program.training,
                watch=program.watch,
                runtime_scalars=program.runtime_scalars,
            )
            graph = optimize(lowered.graph)
            self.updated = [names.index(name) for name in lowered.updated]
            fixed = [i for i, name in enumerate(names) if name in program.parameters]
            self.parameters = [index for index in fixed if index not in self.updated]
            invariant = [graph.inputs[index] for index in self.parameters]
            steps = schedule(graph, program.options, invariant, self.updated, len(lowered.taps))
            outputs = graph.outputs[: len(steps.outputs)]
            self.plan = Plan(steps, program.options.target, assumptions, [v.shape for v in outputs])
        self.taps = lowered.taps
        self.output_dtypes = [value.dtype for value in outputs]
        self.scalar_count = len(graph.inputs) - len(names) - 1
        self.is_random = graph.inputs[-1] in graph.values
        self._types = list(types)
        self._varying = sorted(set(range(len(names))) - set(fixed))
        self.idle: list[_Run] = []

    def sizes_for(self, types: list[ArrayType]) -> tuple[int, ...] | None:
        """The plan's sizes for these input types, or None if it does not serve them."""
        as_traced = list(types)
        axes: list[int] = []
        for index in self._varying:
            (shape, dtype), traced = types[index], self._types[index]
            if (len(shape), dtype) != (len(traced[0]), traced[1]):
                return None
            as_traced[index] = traced
            axes += shape
        return self.plan.evaluate(*axes) if as_traced == self._types else None


class _Run:
    """A workspace, the input types that it is sized for, and room for the scalar inputs."""

    def __init__(self, owner: _Specialization, threads: pool.Pool) -> None:
        self.owner, self.workspace = owner, Workspace(owner.plan, threads)
        self.types: list[ArrayType] | None = None
        block = Array((owner.scalar_count + 1,), FLOAT64)
        self.scalars, self.key = block.write(), block.write().view(INT64)[-1:]
        self.scalar_addresses = [block.address + 8 * index for index in range(len(self.scalars))]


class Program:
    """Safe to call from several threads at once, and from its own monitor callback.

    Args:
        inputs: the variables that are given, in the order of the arrays. Those that only lead to
            labels may be left out.
        parameters: the inputs that are expected to keep their shapes and values. What depends only
            on them is computed again only when one of them has changed.
        watch: which tensors `run` reports.
        runtime_scalars: take the nodes' `Scalar` attributes from `run`.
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
        self.options = options or Options(host.target(), self._pool.threads)
        self._specializations: collections.deque[_Specialization] = collections.deque(
            maxlen=MOST_PLANS
        )
        self._latest: list[_Run] = []

    def output_types(self, inputs: Sequence[Array]) -> list[tuple[tuple[int, ...], DType]]:
        run = self._acquire(inputs)
        types = list(zip(run.workspace.output_shapes, run.owner.output_dtypes))
        self._latest.append(run)
        return types

    def plan_for(self, inputs: Sequence[Array]) -> Plan:
        run = self._acquire(inputs)
        self._latest.append(run)
        return run.owner.plan

    def run(
        self,
        inputs: Sequence[Array],
        outputs: Sequence[Array] | None = None,
        scalars: Sequence[float] = (),
        report: Callable[[str, Array], None] | None = None,
    ) -> list[Array]:
        """Compute the outputs, into `outputs` if given, and update the states among `inputs`."""
        run = self._acquire(inputs)
        try:
            owner, workspace = run.owner, run.workspace
            types = list(zip(workspace.output_shapes, owner.output_dtypes))
            if outputs is not None and list(map(_type_of, outputs)) != types:
                raise _wrong_outputs(outputs, types)
            direct = outputs is not None and not _any_overlap(inputs, outputs)
            results = list(outputs) if outputs and direct else [Array(*type) for type in types]
            for index, scalar in enumerate(scalars):
                run.scalars[index] = scalar
            if owner.is_random:
                run.key[0] = random.next_key()
            versions = [_version_of(inputs[index]) for index in owner.parameters]
            for array in (*results, *(inputs[index] for index in owner.updated)):
                array.storage.touch()
            workspace.run(
                [*map(_address_of, inputs), *run.scalar_addresses, *map(_address_of, results)],
                versions,
                lambda tap, array: report(owner.taps[tap], array) if report else None,
            )
        finally:
            if self.parameters or run.workspace.arena_bytes <= KEPT_ARENA_BYTES:
                self._latest.append(run)
        if outputs is None or direct:
            return results
        for output, result in zip(outputs, results):
            output.write()[...] = result.read()
        return list(outputs)

    def _acquire(self, inputs: Sequence[Array]) -> _Run:
        """A workspace that nobody else is using, sized for `inputs`. Popping a list is atomic."""
        types = list(map(_type_of, inputs))
        run = _pop(self._latest)
        if run is not None:
            if run.types == types:
                return run
            run.owner.idle.append(run)
        for owner in list(self._specializations):
            if (values := owner.sizes_for(types)) is not None:
                break
        else:
            owner = _Specialization(self, types)
            self._specializations.appendleft(owner)
            values = owner.sizes_for(types)
            assert values is not None
        run = _pop(owner.idle) or _Run(owner, self._pool)
        run.workspace.resize(values)
        run.types = types
        return run


def _pop(runs: list[_Run]) -> _Run | None:
    try:
        return runs.pop()
    except IndexError:
        return None


def _any_overlap(inputs: Sequence[Array], outputs: Sequence[Array]) -> bool:
    storages = {array.storage for array in outputs}
    if len(storages) < len(outputs):
        return True
    sharing = [array for array in inputs if array.storage in storages]
    return any(array.overlaps(output) for array in sharing for output in outputs)


def _wrong_outputs(outputs: Sequence[Array], types: Sequence[ArrayType]) -> MXNetError:
    given, wanted = (
        ", ".join(f"{dtype} {shape}" for shape, dtype in side)
        for side in (map(_type_of, outputs), types)
    )
    return MXNetError(f"the result is {wanted}, but the array given for it is {given}")

"""What each timed step of a plan does, in the terms of the user's network."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from glassnet.codegen.driver import Compiled
from glassnet.codegen.steps import HostStep, Launch, algorithm_of, buffers_of
from glassnet.graph import dims, sizes
from glassnet.graph.analyses import fusion
from glassnet.graph.dims import Dim
from glassnet.graph.ir import Value
from glassnet.graph.network.nodes import Node
from glassnet.graph.primitives.composites import Attention


class Work(NamedTuple):
    """One kernel or host call, at some sizes."""

    algorithm: str
    shares: dict[Node, float]
    """Its nodes in the network's order, each with its part of the arithmetic."""
    flops: int
    bytes: int

    @property
    def main_node(self) -> Node | None:
        return max(self.shares, key=self.shares.__getitem__, default=None)


class Workload:
    """Describes a plan's steps."""

    def __init__(self, compiled: Compiled) -> None:
        schedule, source, self._steps = compiled.schedule, compiled.source, compiled.steps
        unit, self._symbols = schedule.unit, list(compiled.assumptions.hints)
        eager = source.network.heads[0].node if source and source.runtime_scalars else None
        self.is_backward, self.is_eager = unit.is_backward, eager is not None
        results = [*schedule.outputs, *(schedule.inputs[index] for index in unit.updated)]
        self._makers = {to: value.origin or eager for to, value in zip(results, unit.graph.outputs)}
        self._latest: tuple[Sequence[int], dict[int, Work]] | None = None

    @staticmethod
    def of(compiled: Compiled) -> Workload:
        """The same one for as long as the plan lives."""
        return _workloads.get(compiled) or _workloads.setdefault(compiled, Workload(compiled))

    def at(self, axes: Sequence[int]) -> dict[int, Work]:
        """The work at each position of the plan, for these sizes of the inputs."""
        latest = self._latest
        if latest is None or latest[0] != axes:
            numbers, found = iter(self._sizes.evaluate(*axes) or ()), {}
            for position, step in self._steps.items():
                moved = next(numbers)
                counts = {node: next(numbers) for node in self._flops[position]}
                weights = {node: max(n, 1) for node, n in counts.items() if node is not None}
                total = sum(weights.values())
                shares = {node: weight / total for node, weight in weights.items()}
                found[position] = Work(algorithm_of(step), shares, sum(counts.values()), moved)
            latest = self._latest = axes, found
        return latest[1]

    @cached_property
    def _sizes(self) -> sizes.Evaluator:
        results = [
            dim
            for position, step in self._steps.items()
            for dim in (_traffic(step), *self._flops[position].values())
        ]
        return sizes.evaluator(self._symbols, [], results)

    @cached_property
    def _flops(self) -> dict[int, dict[Node | None, Dim]]:
        """Each step's operations, by node. A copy belongs to the node that it is made for."""
        found: dict[int, dict[Node | None, Dim]] = {}
        owners = dict(self._makers)
        for position, step in reversed(self._steps.items()):
            counts = found[position] = {}
            for value in parts(_values(step)):
                counts[value.origin] = counts.get(value.origin, 0) + value.primitive.flops(value)
            buffers = buffers_of(step)
            if not any(counts):
                counts[next(filter(None, map(owners.get, reversed(buffers))), None)] = 0
            owners.update(dict.fromkeys(buffers, next(filter(None, counts), None)))
        return found


_workloads = weakref.WeakKeyDictionary[Compiled, Workload]()


def parts(values: Iterable[Value]) -> Iterator[Value]:
    """`values`, with each composite spelt out, as that does the work of several nodes."""
    for value in values:
        if isinstance(value.primitive, Attention):
            yield from (each for each in value.primitive.body.values if each.operands)
        else:
            yield value


def _values(step: Launch | HostStep) -> Sequence[Value]:
    return step.computes if isinstance(step, Launch) else [step.call]


def _traffic(step: Launch | HostStep) -> Dim:
    if isinstance(step, Launch) and step.computes:
        return fusion.traffic(step.computes)
    buffers = buffers_of(step)
    if isinstance(step, Launch) and step.copies is not None:
        return dims.product(step.copies.shape) * sum(each.dtype.itemsize for each in buffers)
    return dims.total(buffer.size * buffer.dtype.itemsize for buffer in buffers)

"""Runs networks in which a size depends on the data, as `boolean_mask`'s does.

Each such size is first counted, by running what its mask depends on with the random numbers of the
real run. It then enters the network as the length of one more input. So it is a symbolic size like
any other: a new count compiles nothing, and gradients and monitors need not know.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glassnet.graph.dtypes import UINT8, Tensor
from glassnet.graph.ir import Graph
from glassnet.graph.network.differentiation import Requests
from glassnet.graph.network.dtype_inference import infer_dtypes
from glassnet.graph.network.lowering import ArrayType, Lowered
from glassnet.graph.network.nodes import Entry, Network
from glassnet.graph.network.shape_inference import ShapeInference
from glassnet.graph.operators.registry import Role
from glassnet.runtime import random
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.plans.workspace import Report
from glassnet.runtime.programs.program import Program
from glassnet.runtime.programs.training import Tape, TrainingProgram


class _Probe(Program):
    """Computes a mask, and leaves the network's states alone."""

    def _lower(self, types: list[ArrayType], marked: bool = False) -> Lowered:
        lowered = super()._lower(types, marked)
        graph = Graph(lowered.graph.inputs, lowered.graph.outputs[:1])
        return lowered._replace(graph=graph, updated=[])


class _Counter:
    def __init__(self, network: Network, inputs: Sequence[str], options: dict[str, Any]) -> None:
        self._network, self.inputs = network, list(inputs)
        self._masks: list[int | _Probe] = []
        self._measures: list[Callable[[Tensor], int]] = []
        for name, (node, mask) in network.counted.items():
            if mask.node.is_variable and mask.node.name in inputs:
                self._masks.append(inputs.index(mask.node.name))
            elif _needed_variables(mask) <= set(inputs):
                unwatched: dict[str, Any] = {**options, "watch": None}
                self._masks.append(_Probe(_up_to(mask, network), self.inputs, **unwatched))
            else:
                continue  # it only prepares a label that was left out
            self.inputs.append(name)
            is_measured = any(Role.MEASURED in role for role in node.roles())
            self._measures.append(_value if is_measured else np.count_nonzero)

    def with_counts(self, inputs: Sequence[Array], draw_key: Callable[[], int]) -> list[Array]:
        arrays = list(inputs)
        for source, measure in zip(self._masks, self._measures):
            if isinstance(source, int):
                mask = arrays[source]
            else:
                (mask,) = source.run(arrays, draw_key=draw_key)
            arrays.append(Array((int(measure(mask.read())),), UINT8, device=mask.device))
        return arrays

    def output_types(self, inputs: Sequence[Array]) -> list[ArrayType]:
        """The outputs' types before a run, with 0 for the sizes that only a run can tell."""
        network, named = self._network, list(zip(self.inputs, inputs))
        shapes = ShapeInference(network, {name: array.shape for name, array in named})
        dtypes = infer_dtypes(network, {name: array.dtype for name, array in named}, True)
        return [
            (tuple(size or 0 for size in shapes.current_sizes(head) or (0,)), dtypes[head])
            for head in network.heads
        ]


def _up_to(mask: Entry, network: Network) -> Network:
    """The part of `network` that runs before `mask` is known, with the same random numbers."""
    part = network.with_heads([mask])
    makers = (node for node in network.nodes if not (node.is_variable or node.inputs))
    if not any(node.instance.operator.signature.takes_call for node in makers):
        # No node takes its shape from later ones.
        part.nodes = network.nodes[: network.nodes.index(mask.node) + 1]
    return part


def _value(array: Tensor) -> int:
    return max(int(array.item()), 0)


def _needed_variables(entry: Entry) -> set[str]:
    network = Network([entry])
    return network.variables.keys() - network.variables_only_behind(Role.LABEL)


class CountingProgram(Program):
    def __init__(self, network: Network, inputs: Sequence[str], **options: Any) -> None:
        self._counter = _Counter(network, inputs, options)
        super().__init__(network, self._counter.inputs, **options)

    def output_types(self, inputs: Sequence[Array]) -> list[ArrayType]:
        return self._counter.output_types(inputs)

    def run(
        self,
        inputs: Sequence[Array],
        outputs: Sequence[Array] | None = None,
        scalars: Sequence[float] = (),
        report: Report | None = None,
        draw_key: Callable[[], int] = random.next_key,
    ) -> list[Array]:
        draw_key = functools.cache(draw_key)
        inputs = self._counter.with_counts(inputs, draw_key)
        return super().run(inputs, outputs, scalars, report, draw_key)


class CountingTrainingProgram(TrainingProgram):
    def __init__(
        self, network: Network, inputs: Sequence[str], requests: Requests, **options: Any
    ) -> None:
        self._counter = _Counter(network, inputs, options)
        super().__init__(network, self._counter.inputs, requests, **options)

    def output_types(self, inputs: Sequence[Array]) -> list[ArrayType]:
        return self._counter.output_types(inputs)

    def forward(
        self,
        inputs: Sequence[Array],
        outputs: Sequence[Array] | None = None,
        scalars: Sequence[float] = (),
        report: Report | None = None,
        recycle: Tape | None = None,
        draw_key: Callable[[], int] = random.next_key,
    ) -> Tape:
        draw_key = functools.cache(draw_key)
        inputs = self._counter.with_counts(inputs, draw_key)
        return super().forward(inputs, outputs, scalars, report, recycle, draw_key)


def forward_program(network: Network, inputs: Sequence[str], **options: Any) -> Program:
    """A `Program` that can run `network`, whatever its sizes depend on."""
    return (CountingProgram if network.counted else Program)(network, inputs, **options)


def training_program(
    network: Network, inputs: Sequence[str], requests: Requests, **options: Any
) -> TrainingProgram:
    """A `TrainingProgram` that can run `network`, whatever its sizes depend on."""
    kind = CountingTrainingProgram if network.counted else TrainingProgram
    return kind(network, inputs, requests, **options)

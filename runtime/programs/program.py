"""Runs a network forward."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from glassnet.graph import sizes
from glassnet.graph.ir import Graph, Value
from glassnet.graph.network.lowering import ArrayType
from glassnet.runtime import random
from glassnet.runtime.memory.aliasing import InPlace, find_in_place, may_overlap, separated
from glassnet.runtime.memory.devices import Device
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.plans.executable import Executable
from glassnet.runtime.plans.plan import Plan
from glassnet.runtime.plans.workspace import Report
from glassnet.runtime.programs.specialization import Specializer, require_types, words_of


class _Forward(NamedTuple):
    executable: Executable
    separate: list[int]
    """The outputs that have arrays of their own."""
    is_random: bool


@dataclass(slots=True)
class _Call:
    """Arrays that were found to fit a plan, and not to overlap."""

    code: _Forward
    axes: list[int]
    inputs: list[Array]
    outputs: list[Array]
    results: list[Array]


class Program(Specializer[InPlace, _Forward]):
    _repeated: _Call | None = None
    """The latest call. An executor makes the same one again and again."""

    def output_types(self, inputs: Sequence[Array]) -> list[ArrayType]:
        return list(self._find(inputs, ())[2])

    def plan_for(self, inputs: Sequence[Array]) -> Plan:
        return self._find(inputs, ())[0].executable.plan

    def run(
        self,
        inputs: Sequence[Array],
        outputs: Sequence[Array] | None = None,
        scalars: Sequence[float] = (),
        report: Report | None = None,
        draw_key: Callable[[], int] = random.next_key,
    ) -> list[Array]:
        """Compute the outputs, into `outputs` if given, and update the states among `inputs`.

        An output may be one of the inputs, and is then computed in place where that is possible.
        """
        call = self._repeated
        if call is None or inputs != call.inputs or outputs != call.outputs:
            call = self._checked(inputs, outputs)
        words = words_of(scalars, call.code.is_random, draw_key)
        call.code.executable.run(call.axes, call.inputs, words, call.results, report)
        return call.outputs.copy()

    def _checked(self, inputs: Sequence[Array], outputs: Sequence[Array] | None) -> _Call:
        shared = outputs and may_overlap(inputs, outputs)
        code, axes, types = self._find(
            inputs, find_in_place(inputs, outputs or ()) if shared else ()
        )
        device = code.executable.plan.device
        if outputs is None:
            results = outputs = [Array(*type, None, 0, device) for type in types]
        else:
            require_types("the array for the result", outputs, types, device)
            results = [outputs[index] for index in code.separate]
        if shared or code.executable.updated or len(results) > 1:
            inputs = separated(inputs, code.executable.updated, results)
        call = _Call(code, axes, list(inputs), list(outputs), results)
        if self.parameters and results is not outputs:  # other callers' arrays must not be kept
            self._repeated = call
        return call

    def _compile(
        self, types: list[ArrayType], key: InPlace, device: Device
    ) -> tuple[_Forward, Sequence[Value]]:
        lowered = self._lower(types)
        graph, count = self._optimize(lowered.graph, device), len(self.network.heads)
        outputs, others = graph.outputs[:count], graph.outputs[count:]
        # An output that overwrites an input is one more state.
        overwrites = {
            output: input for output, input in key if _fits(outputs[output], graph.inputs[input])
        }
        separate = [index for index in range(count) if index not in overwrites]
        ordered = (*(outputs[index] for index in (*separate, *overwrites)), *others)
        updated = [*overwrites.values(), *map(self.position_of, lowered.updated)]
        graph, taps = Graph(graph.inputs, ordered), lowered.taps
        executable = self._executable(
            graph, device, 0, self.parameters, updated, taps, lowered.graph
        )
        return _Forward(executable, separate, graph.inputs[-1] in graph.values), outputs


def _fits(value: Value, place: Value) -> bool:
    same_kind = (value.ndim, value.dtype) == (place.ndim, place.dtype)
    return same_kind and all(map(sizes.equal, value.shape, place.shape))

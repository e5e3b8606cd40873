"""Runs derivatives of a network, of any order, from its inputs alone."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from glassnet._support.errors import MXNetError
from glassnet.graph import primitives as p
from glassnet.graph.gradients import pullback
from glassnet.graph.ir import Graph, Value
from glassnet.graph.network.lowering import ArrayType
from glassnet.graph.primitives.compound import or_zeros
from glassnet.runtime.memory.aliasing import separated
from glassnet.runtime.memory.devices import Device
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.plans.executable import Executable
from glassnet.runtime.programs.specialization import Specializer, require_device, words_of


class Order(NamedTuple):
    """Turns a function into its pullback.

    That takes the gradients of the outputs that are `present`, then the function's own inputs, and
    gives the gradients of the inputs at the positions `wanted`.
    """

    present: tuple[bool, ...]
    wanted: tuple[int, ...]


class _Derivative(NamedTuple):
    executable: Executable
    reads: list[bool]
    flows: list[bool]
    is_random: bool


class PullbackProgram(Specializer[tuple[Order, ...], _Derivative]):
    """Whatever a derivative needs of the forward pass, it computes again. It updates no state."""

    def run(
        self,
        orders: tuple[Order, ...],
        operands: Sequence[Array],
        scalars: Sequence[float],
        draw_key: Callable[[], int],
        results: Sequence[Array],
    ) -> list[bool]:
        """Fill `results`, and tell which of them any gradient flows to. The others are void.

        Each gradient among `operands` must have the type of what it is a gradient of.
        """
        derivative, axes, _ = self._find(operands[-len(self.inputs) :], orders)
        if any(derivative.flows):
            require_device("a gradient", [*operands, *results], derivative.executable.plan.device)
            words = words_of(scalars, derivative.is_random, draw_key)
            derivative.executable.run(axes, separated(operands, (), results), words, results, None)
        return derivative.flows

    def reads(self, orders: tuple[Order, ...], operands: Sequence[Array]) -> list[bool]:
        """For each operand, whether its value matters."""
        return self._find(operands[-len(self.inputs) :], orders)[0].reads

    def _compile(
        self, types: list[ArrayType], key: tuple[Order, ...], device: Device
    ) -> tuple[_Derivative, Sequence[Value]]:
        if self.network.counted:
            raise MXNetError("create_graph is not supported yet for sizes that depend on data")
        forward = self._lower(types, marked=True).graph
        if len(key) > 1 and any(getattr(v.primitive, "is_loss", False) for v in forward.values):
            raise MXNetError("a loss layer, such as SoftmaxOutput, has no second derivative")
        arrays, words = list(forward.inputs[: len(types)]), forward.inputs[len(types) :]
        outputs = list(forward.outputs[: len(self.network.heads)])
        for present, wanted in key:
            heads = [
                p.placeholder("head gradient", output.type) if is_present else None
                for output, is_present in zip(outputs, present, strict=True)
            ]
            variables = [arrays[position] for position in wanted]
            found = pullback(outputs, heads, variables)
            outputs = [or_zeros(g, each).astype(each.dtype) for g, each in zip(found, variables)]
            arrays[:0] = [head for head in heads if head is not None]
        traced = Graph((*arrays, *words), tuple(outputs))
        graph = self._optimize(traced, device)
        read = set(graph.values)
        executable = self._executable(graph, device, len(arrays) - len(types), (), (), (), traced)
        reads = [each in read for each in graph.inputs[: len(arrays)]]
        flows = [each is not None for each in found]
        return _Derivative(executable, reads, flows, graph.inputs[-1] in read), ()

"""Runs derivatives of a network, of any order, from its inputs alone."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from glassnet.codegen import driver
from glassnet.codegen.options import Options
from glassnet.graph.network.differentiation import Order
from glassnet.graph.network.lowering import Source
from glassnet.runtime.memory.aliasing import separated
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.plans.executable import Executable
from glassnet.runtime.programs.specialization import (
    Loader,
    Specializer,
    require_device,
    words_of,
)


class _Derivative(NamedTuple):
    executable: Executable
    flows: list[bool]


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
        derivative, axes, _ = self._bind(operands[-len(self.inputs) :], orders)
        executable, flows = derivative
        if any(flows):
            require_device("a gradient", [*operands, *results], executable.device)
            words = words_of(scalars, executable.plan.reads[-1], draw_key)
            executable.run(axes, separated(operands, (), results), words, results, None)
        return flows

    def reads(self, orders: tuple[Order, ...], operands: Sequence[Array]) -> Sequence[bool]:
        """For each operand, whether its value matters."""
        derivative, _, _ = self._bind(operands[-len(self.inputs) :], orders)
        return derivative.executable.plan.reads[: len(operands)]

    def _compile(
        self, source: Source, options: Options, key: tuple[Order, ...], load: Loader
    ) -> _Derivative:
        compiled, flows = driver.compile_pullback(source, options, key)
        return _Derivative(load(compiled), flows)

"""Parts of a template that are compiled on their own, so that many kernels can share them.

A routine has arguments of its own, which follow its caller's, so neither's description depends on
the other's. It reads them at every call: one call for each register tile would cost 2 to 4%.
"""

from __future__ import annotations

from typing import NamedTuple

from glassnet.codegen.loops import Operand
from glassnet.codegen.plan import Kernel
from glassnet.codegen.steps import Argument, Arguments, KernelBuilder
from glassnet.graph.dtypes import INT32


class Routine(NamedTuple):
    """A routine, as its caller sees it."""

    code: Argument

    @staticmethod
    def add(arguments: Arguments, routine: Kernel, own: Arguments) -> Routine:
        """This must be the last that is added to `arguments`."""
        code = arguments.add(routine)
        arguments += own
        return Routine(code)

    def call(self, b: KernelBuilder, begin: Operand, end: Operand, *more: Operand) -> None:
        frame, slots = b.parameters[:2]
        own = slots + (self.code.position + 1) * INT32.itemsize
        b.call(b.size(self.code), frame, own, begin, end, b.worker, *more)

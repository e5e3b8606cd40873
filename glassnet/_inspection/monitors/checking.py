"""Checks compiled code against the float64 interpreter."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from glassnet._support.errors import MXNetError, listing
from glassnet._support.text import printable
from glassnet.codegen.driver import Compiled
from glassnet.runtime.plans.executable import Inspector, inspector
from glassnet.runtime.watching.auditing import Audit


class Finding(NamedTuple):
    """Compiled code whose result is further from the interpreter's than the tolerance."""

    nodes: list[str]
    """The names of the nodes that it computes."""
    backward: bool
    error: float
    """The largest difference, relative to the right element plus a typical one."""
    detail: str

    def __str__(self) -> str:
        return printable(self.detail)


@dataclass
class Verdict:
    """What `check` has found so far."""

    groups: int = 0
    """How many fused groups were compared."""
    faults: list[Finding] = field(default_factory=list)
    """What is wrong even when it starts from the right inputs."""
    rounding: list[Finding] = field(default_factory=list)
    """What is right on the right inputs: rounding added up or tipped a tie, or a fault spread."""

    @property
    def passed(self) -> bool:
        return self.groups > 0 and not self.faults

    def __str__(self) -> str:
        compared = f"{self.groups:,} fused groups were compared with the float64 interpreter"
        lines = [f"{'passed' if self.passed else 'FAILED'}: {compared}", *map(str, self.faults)]
        if self.rounding and self.faults:
            lines.append(f"{len(self.rounding):,} more differ, but are right on the right inputs")
        elif self.rounding:
            first = self.rounding[0]
            lines.append(f"{len(self.rounding):,} differ only through rounding, first {first}")
        return "\n  ".join(lines)


@contextlib.contextmanager
def check() -> Iterator[Verdict]:
    """Compare all compiled code that this thread runs in the block with the float64 interpreter.

    The kernels are the very ones that run without it, and the runs give their usual results.
    Custom operators are called several times.
    """
    verdict = Verdict()

    def audit(compiled: Compiled, *call: Any) -> None:
        unit = compiled.schedule.unit
        if unit.taps:
            raise MXNetError("a monitor changes the kernels that are to be checked; remove it")
        with _inspected_by(None):  # a custom operator runs plans of its own
            run = Audit(compiled, *call)
            findings = run.findings()
        verdict.groups += run.groups
        for nodes, culprit, error in findings:
            where = listing(map(str, nodes)) + " in the backward pass" * unit.is_backward
            amount = f"{error:.3g} relative" if error < math.inf else "a NaN or an infinity"
            detail = f"{where}: {f'{culprit} is wrong' if culprit else 'off'} by {amount}"
            finding = Finding([node.name for node in nodes], unit.is_backward, error, detail)
            (verdict.faults if culprit else verdict.rounding).append(finding)

    with _inspected_by(audit):
        yield verdict


@contextlib.contextmanager
def _inspected_by(inspect: Inspector | None) -> Iterator[None]:
    token = inspector.set(inspect)
    try:
        yield
    finally:
        inspector.reset(token)

"""The templates of the sequential primitives. Each is written once, for a team of any size."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from glassnet.codegen.memory import Strided
from glassnet.codegen.steps import Launch
from glassnet.codegen.templates.emitter import Emitter
from glassnet.codegen.templates.routines import boxes, sorting, sums
from glassnet.codegen.templates.teams import Job
from glassnet.graph.ir import Value
from glassnet.graph.primitives.sequential import CumulativeSum, FindMaxima, Sort, Suppress

_TEMPLATES: dict[type, Callable[..., Launch]] = {
    CumulativeSum: sums.cumulative_sum,
    Sort: sorting.sort,
    Suppress: boxes.suppress,
    FindMaxima: boxes.find_maxima,
}


def routine_launch(emitter: Emitter, value: Value, arrays: Sequence[Strided]) -> Launch:
    """Compute `value`. The `arrays` of its operands, and last its own, are row-major."""
    job = Job(emitter.templates.teams(emitter))
    launch = _TEMPLATES[type(value.primitive)](job, value.primitive, *arrays)
    launch.computes = [value]
    return launch

"""Describes a network at the stage that is asked for."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from glassnet._inspection.dumps import stages, text, viewer
from glassnet._inspection.dumps.description import COMMENT_MARKERS, STAGES, Description
from glassnet._inspection.dumps.operators import Operators
from glassnet._inspection.dumps.subject import Subject
from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.codegen.options import Options
from glassnet.codegen.target import cuda_target
from glassnet.graph.dtypes import DType
from glassnet.graph.network import queries
from glassnet.graph.network.nodes import Network
from glassnet.runtime import settings
from glassnet.runtime.memory.devices import HOST, Device

if TYPE_CHECKING:
    from glassnet._inspection.dumps.plan import Steps


def outline(subject: Subject, title: str = "") -> Description:
    """The operators, with what inference alone can tell. The compiler is not even imported."""
    return Operators(subject).describe(title)


def describe(
    subject: Subject,
    stage: str = "operators",
    title: str = "",
    *,
    passes: bool = False,
    code: bool = False,
    device: Device = HOST,
) -> Description:
    """The inference pass at `stage`. Only the operators can be described without compiling.

    Args:
        passes: also report what each pass changed.
        code: include the kernels' source at a stage that does not have code of its own.
        device: whose plan is described, unless the stage is another kind of device's code.
    """
    if stage not in STAGES:
        raise ArgumentError(f"the stage must be one of {', '.join(STAGES)}, not {stage!r}")
    if subject.network.stepwise and stage == "operators" and not passes:
        return outline(subject, title)
    if subject.needs_shape or subject.unsupported:
        if stage == "operators" and not passes:
            return outline(subject, title)
        queries.require_understood(subject.network)
        what = "the passes" if stage == "operators" else f"the {stage} stage"
        raise MXNetError("\n".join([f"{what} cannot be shown without shapes", *subject.notes]))

    from glassnet._inspection.dumps.compilation import Compilation
    from glassnet._inspection.dumps.plan import Steps
    from glassnet._inspection.dumps.primitives import Groups, Primitives

    compilation, operators = Compilation(subject, _options(stage, device)), Operators(subject)
    steps, flops = Steps(compilation), compilation.flops_by_node()
    found = operators.describe(title)
    found.stage, found.kernels = stage, steps.kernels
    found.totals |= {
        "flops": flops.total(),
        "kernels_per_run": sum(kernel.runs == "always" for kernel in steps.kernels.values()),
        "arena_bytes": compilation.arena_bytes,
        "prepared_bytes": compilation.plan.prepared_bytes,
    }
    if subject.network.counted:
        found.notes.append("sizes that depend on the data are counted as if masks kept everything")
    if stage == "operators":
        for node, position in operators.positions.items():
            operators.items[position].flops = flops[node]
        _assign_kernels(operators, steps)
    elif stage in ("primitives", "fused"):
        graph = (Groups if stage == "fused" else Primitives)(compilation, steps.kernels_of)
        found.nodes, found.outputs = graph.items, graph.sources(compilation.graph.outputs)
    else:
        found.nodes, found.outputs = steps.items, []
    if code or stage in COMMENT_MARKERS:
        found.code = steps.code(assembly=stage == "asm")
    if passes:
        found.passes = list(compilation.pass_reports())
    return found


def _options(stage: str, device: Device) -> Options:
    """CUDA can be shown on any machine, as it would be for an H100."""
    from glassnet.runtime.programs.specialization import options_for, processor_of

    if stage == "cuda" and device is HOST:
        return Options(cuda_target(90), 132, deterministic=settings.is_deterministic())
    return options_for(processor_of(HOST if stage in ("llvm", "asm") else device))


def _assign_kernels(operators: Operators, steps: Steps) -> None:
    """Give each operator the kernels that compute it in every run, or else those that ever do."""
    for value, names in steps.kernels_of.items():
        if value.origin in operators.positions:
            operators.items[operators.positions[value.origin]].kernels += names
    for item in operators.items:
        names = list(dict.fromkeys(item.kernels))
        item.kernels = [name for name in names if steps.kernels[name].runs == "always"] or names


def symbol_text(network: Network) -> str:
    return text.render(stages.outline(Subject(network, {}, {})))


def symbol_html(network: Network) -> str:
    return viewer.embedded(stages.outline(Subject(network, {}, {})))


def executor_text(
    network: Network,
    shapes: Mapping[str, tuple[int, ...]],
    dtypes: Mapping[str, DType],
    device: Device,
) -> str:
    subject = Subject(network, shapes, dtypes)
    operators, plan = (
        stages.describe(subject, stage, device=device) for stage in ("operators", "plan")
    )
    # Programs written for MXNet read the memory from the second line from the end.
    return (
        f"{text.render(operators)}\n{text.render(plan)}\n"
        f"Total {(plan.totals.get('arena_bytes') or 0) >> 20} MB allocated\n"
        f"Total {plan.totals.get('kernels_per_run')} kernels per run\n"
    )

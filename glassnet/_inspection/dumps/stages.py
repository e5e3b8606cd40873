"""Describes a network at the stage that is asked for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from glassnet._inspection.dumps import measurements, stages, text, viewer
from glassnet._inspection.dumps.description import COMMENT_MARKERS, STAGES, Description
from glassnet._inspection.dumps.measurements import Measurements
from glassnet._inspection.dumps.operators import Operators
from glassnet._inspection.dumps.subject import Subject
from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.codegen.options import Options
from glassnet.codegen.target import cuda_target
from glassnet.graph.dtypes import DType
from glassnet.graph.network import queries
from glassnet.graph.network.nodes import Network, Node
from glassnet.runtime import settings
from glassnet.runtime.memory.devices import HOST, Device

if TYPE_CHECKING:
    from glassnet._inspection.dumps.plan import Steps
    from glassnet.runtime.watching.profile import KernelTime


def outline(subject: Subject, title: str = "") -> Description:
    """The operators, with what inference alone can tell. The compiler is not even imported."""
    return Operators(subject).describe(title)


def describe(
    subject: Subject,
    stage: str = "operators",
    title: str = "",
    *,
    backward: bool = False,
    passes: bool = False,
    code: bool = False,
    device: Device = HOST,
    measured: Measurements = Measurements(),  # noqa: B008
) -> Description:
    """A network at `stage`. Only the operators can be described without compiling.

    Args:
        backward: a training pass and its backward pass, in place of inference.
        passes: also report what each pass changed.
        code: include the kernels' source at a stage that does not have code of its own.
        device: whose plan is described, unless the stage is another kind of device's code.
        measured: what to show beside the items.
    """
    if stage not in STAGES:
        raise ArgumentError(f"the stage must be one of {', '.join(STAGES)}, not {stage!r}")
    operators, timed = Operators(subject), measured.kernels
    found = operators.describe(title)
    is_incomplete = bool(subject.needs_shape or subject.unsupported)
    has_no_plan = is_incomplete or (subject.network.stepwise and not measured.plans)
    if stage == "operators" and not passes and has_no_plan:
        measurements.attach(measured, found)
        return found
    if is_incomplete:
        queries.require_understood(subject.network)
        what = "the passes" if stage == "operators" else f"the {stage} stage"
        raise MXNetError("\n".join([f"{what} cannot be shown without shapes", *subject.notes]))

    from glassnet._inspection.dumps.compilation import Plans, compile_subject
    from glassnet._inspection.dumps.plan import Steps
    from glassnet._inspection.dumps.primitives import Groups, Primitives

    options = _options(stage, device)
    ran_this_code = bool(measured.plans) and measured.plans[0].plan.target == options.target
    if timed and not ran_this_code:
        raise ArgumentError(f"the {stage} stage has no times, as other code runs on {device}")
    if passes or not ran_this_code:
        plans, reports = compile_subject(subject, options, backward)
        found.passes = list(reports) if passes else []
    if ran_this_code:
        plans = Plans(measured.plans)
    elif subject.network.counted:
        found.notes.append("sizes that depend on the data are counted as if masks kept everything")
    steps = Steps(plans, {kernel.step: kernel.seconds for kernel in timed})
    found.seconds = sum(kernel.seconds for kernel in timed) if timed else None
    flops = plans.flops_by_node()
    found.stage, found.kernels = stage, steps.kernels
    found.totals |= {
        "flops": flops.total(),
        "kernels_per_run": sum(kernel.runs == "always" for kernel in steps.kernels.values()),
        **plans.totals(),
    }
    if subject.network.stepwise:
        found.notes.append("a loop whose sizes depend on the data has the costs of its first step")
    if backward:
        found.notes.append("costs are those of a training pass and its backward pass together")
    if stage == "operators":
        for node, position in operators.positions.items():
            operators.items[position].flops = flops[node]
        _assign_kernels(operators, steps)
        _assign_times(operators, timed)
    elif stage in ("primitives", "fused"):
        is_fused, largest = stage == "fused", options.largest_group
        graph = Groups(subject, steps, largest) if is_fused else Primitives(subject, steps)
        for plan in plans:
            graph.add_plan(plan)
        found.nodes, found.outputs = graph.items, graph.sources(plans.outputs)
    else:
        found.nodes, found.outputs = steps.items, []
    if code or stage in COMMENT_MARKERS:
        found.code = steps.code(assembly=stage == "asm")
    measurements.attach(measured, found)
    return found


def _options(stage: str, device: Device) -> Options:
    """CUDA can be shown on any machine, as it would be for an H100."""
    from glassnet.runtime.programs.specialization import options_for, processor_of

    if stage == "cuda" and device is HOST:
        return Options(cuda_target(90), 132, deterministic=settings.is_deterministic())
    return options_for(processor_of(HOST if stage in ("llvm", "asm") else device))


def _assign_kernels(operators: Operators, steps: Steps) -> None:
    """Give each operator the kernels that compute it in every run, or else those that ever do."""
    from glassnet._inspection.dumps.values import origins

    for value, names in steps.kernels_of.items():
        for node in origins([value]):
            if node in operators.positions:
                operators.items[operators.positions[node]].kernels += names
    for item in operators.items:
        names = list(dict.fromkeys(item.kernels))
        item.kernels = [name for name in names if steps.kernels[name].runs == "always"] or names


def _assign_times(operators: Operators, kernels: Sequence[KernelTime]) -> None:
    from glassnet.runtime.watching.profile import by_node

    backward = by_node(kernel for kernel in kernels if kernel.is_backward)
    for node, seconds in by_node(kernels).items():
        if node in operators.positions:
            item = operators.items[operators.positions[node]]
            item.seconds, item.backward_seconds = seconds, backward.get(node)


def symbol_text(network: Network) -> str:
    return text.render(stages.outline(Subject(network, {}, {})))


def symbol_html(network: Network) -> str:
    return viewer.embedded(stages.outline(Subject(network, {}, {})))


def scored_html(
    subject: Subject, title: str, scores: Mapping[str, Mapping[Node, float]], notes: Sequence[str]
) -> str:
    """The viewer, coloured by numbers for the subject's nodes. Larger is worse."""
    found = outline(subject, title)
    measurements.attach(Measurements(scores=scores, notes=notes), found)
    return viewer.render(found)


def executor_text(
    network: Network,
    shapes: Mapping[str, tuple[int, ...]],
    dtypes: Mapping[str, DType],
    device: Device,
    backward: bool,
) -> str:
    subject = Subject(network, shapes, dtypes)
    operators, plan = (
        stages.describe(subject, stage, device=device, backward=backward)
        for stage in ("operators", "plan")
    )
    allocated = sum(plan.totals.get(kind) or 0 for kind in ("arena_bytes", "saved_bytes"))
    # Programs written for MXNet read the memory from the second line from the end.
    return (
        f"{text.render(operators)}\n{text.render(plan)}\n"
        f"Total {allocated >> 20} MB allocated\n"
        f"Total {plan.totals.get('kernels_per_run')} kernels per run\n"
    )

"""What symbols and executors tell of themselves."""

from __future__ import annotations

from collections.abc import Mapping

from glassnet._inspection.dumps import stages, text, viewer
from glassnet._inspection.dumps.subject import Subject
from glassnet.graph.dtypes import DType
from glassnet.graph.network.nodes import Network
from glassnet.runtime.memory.devices import Device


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

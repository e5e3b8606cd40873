"""All the tensors of one run, be it a model's, a recorded one or ONNX Runtime's."""

from __future__ import annotations

import collections
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from glassnet._formats.files import FileName
from glassnet._inspection.monitors import recording
from glassnet._inspection.monitors.targets import watching
from glassnet._models.predictor import Predictor
from glassnet.executor._programs import Observer, every_name
from glassnet.graph.dtypes import FLOAT32, Tensor, convert, extremes
from glassnet.graph.network import monitoring, provenance
from glassnet.graph.network.nodes import Entry, Identity, Node, Tap
from glassnet.graph.network.sources import Watch

INPUT = "input"
_RANDOM = re.compile(r"_?(npi_)?(random|sample_|shuffle|bernoulli|multinomial)", re.IGNORECASE)


class Grid(NamedTuple):
    """The real numbers that a quantized tensor can hold."""

    scale: float
    offset: float

    def real(self, steps: Tensor) -> Tensor:
        return np.asarray(steps.astype(FLOAT32) * self.scale + self.offset)

    def steps(self, real: Tensor, like: Tensor) -> Tensor:
        nearest = np.rint((np.nan_to_num(real) - self.offset) / self.scale)
        return convert(np.clip(nearest, *extremes(like.dtype)), like.dtype)


@dataclass(eq=False)
class Seen:
    """A tensor. Only one of a model knows the rest of the fields."""

    names: Sequence[str]
    """A model takes the first."""
    values: Tensor
    layer: str
    kind: str = ""
    module: str = ""
    sources: Sequence[Seen] = ()
    weights: int = 0
    """How many parameters go into it beside its sources."""
    grid: Grid | None = None
    """That of a quantized tensor, whose `values` are real all the same."""
    node: Node | None = None

    @property
    def is_random(self) -> bool:
        return bool(_RANDOM.match(self.kind))


@dataclass(eq=False)
class Run:
    tensors: list[Seen]
    """In the order of computation."""
    outputs: dict[str, Seen] = field(default_factory=dict)
    model: Predictor | None = None
    inputs: Mapping[str, Tensor] = field(default_factory=dict)
    heads: Sequence[Entry] = ()


def recorded(path: FileName) -> Run:
    with recording.opened(path) as file:
        return Run([Seen([unquote(key)], file.read(key), node) for key, node in file.nodes.items()])


def of_model(model: Predictor, inputs: Mapping[str, Tensor]) -> Run:
    """With the tensors that depend on the inputs, and that the model's file has names for."""
    heard = _heard(model, inputs, real=False)
    has_grids = any(map(monitoring.has_fixed_steps, heard))
    real = _heard(model, inputs, real=True) if has_grids else {}
    tensors = {name: Seen([name], values, name, INPUT) for name, values in inputs.items()}
    found: dict[Identity, Seen] = dict(tensors.items())
    behind: dict[Identity, tuple[list[Seen], int]] = {
        name: ([], array.size) for name, array in model.params.items()
    }
    outputs, names = dict[str, Seen](), _unique_names(list(heard))
    wanted = set(model.outputs)

    def reached(node: Node) -> tuple[list[Seen], int]:
        parts = [
            ([found[each]], 0) if each in found else behind.get(each, ([], 0))
            for each in (entry.identity for entry in node.inputs)
        ]
        return list(dict.fromkeys(x for seen, _ in parts for x in seen)), sum(n for _, n in parts)

    for entry, values in heard.items():
        node, grid = entry.node, None
        sources, weights = behind[entry] = reached(node)
        if monitoring.has_fixed_steps(entry) and (grid := _grid(values, real[entry])):
            values = real[entry]
        facts = provenance.layer(node), provenance.kind(node), provenance.module(node)
        seen = Seen(
            [*names[entry], *provenance.tensors(entry)],
            values,
            *facts,
            sources,
            weights,
            grid,
            node,
        )
        is_hidden = provenance.is_inside_a_layer(entry) or provenance.is_folded(node)
        is_hidden |= monitoring.is_quantized(entry) and grid is None
        if not is_hidden and (sources or seen.is_random):
            found[entry] = seen
        if entry.name in wanted:
            is_renamed = node.op == "_copy" and entry not in found
            outputs[entry.name] = found.get(node.inputs[0].identity, seen) if is_renamed else seen
    suffix = "_output" if model._model.imported else ""  # which the file's outputs do not have
    ordered = {
        name.removesuffix(suffix): outputs[name] for name in model.outputs if name in outputs
    }
    return Run(
        list(found.values()),
        ordered,
        model,
        inputs,
        [each for each in heard if each.name in wanted],
    )


def repeat(run: Run, replace: Mapping[str, Tensor]) -> None:
    """Give the tensors of a model's `run` the values that they have when some are replaced."""
    assert run.model is not None
    heard = _heard(run.model, run.inputs, real=True, replace=replace)
    values = {names[0]: heard[entry] for entry, names in _unique_names(list(heard)).items()}
    values |= replace
    for seen in {*run.tensors, *run.outputs.values()}:
        seen.values = values.get(seen.names[0], seen.values)


def _heard(
    model: Predictor, inputs: Mapping[str, Tensor], real: bool, replace: Mapping[str, Tensor] = {}
) -> dict[Entry, Tensor]:
    heard: dict[Entry, Tensor] = {}

    def hear(tap: Tap, array: Any) -> None:
        if tap.name == tap.entry.name:
            heard[tap.entry] = array._array.read()

    with watching(model, lambda: Observer(hear, Watch(every_name, False, real=real))):
        model(inputs, replace=replace)
    return heard


def _unique_names(entries: Sequence[Entry]) -> dict[Entry, list[str]]:
    """One that several have is numbered, and a recording leaves out the `#1`."""
    counts, so_far = collections.Counter(each.name for each in entries), collections.Counter[str]()
    names = {}
    for entry in entries:
        so_far[name := entry.name] += 1
        numbered = [f"{name}#{so_far[name]}"] * (counts[name] > 1)
        names[entry] = numbered + [name] * (so_far[name] == 1)
    return names


def _grid(steps: Tensor, real: Tensor) -> Grid | None:
    """None unless one scale serves the whole tensor."""
    if not steps.size or (span := float(steps.max()) - float(steps.min())) == 0:
        return None
    scale = float(np.ptp(real)) / span
    grid = Grid(scale, float(real.min()) - float(steps.min()) * scale)
    return grid if np.allclose(grid.real(steps), real, rtol=0, atol=scale / 4) and scale else None

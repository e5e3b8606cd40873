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


class _Origin(NamedTuple):
    """What leads to a tensor, through those that are not compared."""

    sources: Sequence[Seen] = ()
    weights: int = 0
    product: Node | None = None
    """The quantized layer among them, which gives its name to the real numbers that follow."""

    @staticmethod
    def joined(parts: Sequence[_Origin]) -> _Origin:
        sources = dict.fromkeys(source for each in parts for source in each.sources)
        product = next((each.product for each in parts if each.product), None)
        return _Origin(list(sources), sum(each.weights for each in parts), product)


def of_model(model: Predictor, inputs: Mapping[str, Tensor]) -> Run:
    """With the tensors that depend on the inputs, and that the model's file has names for."""
    heard = _heard(model, inputs, real=False)
    real = _heard(model, inputs, real=True) if any(map(monitoring.has_fixed_steps, heard)) else {}
    tensors = [Seen([name], values, name, INPUT) for name, values in inputs.items()]
    origins: dict[Identity, _Origin] = {n: _Origin((), x.size) for n, x in model.params.items()}
    origins |= {each.names[0]: _Origin([each]) for each in tensors}
    every: dict[Entry, Seen] = {}
    for entry, names in _unique_names(list(heard)).items():
        node, values = entry.node, heard[entry]
        origin = _Origin.joined([origins.get(each.identity, _Origin()) for each in node.inputs])
        grid = _grid(values, real[entry]) if monitoring.has_fixed_steps(entry) else None
        named = origin.product or node
        seen = every[entry] = Seen(
            [*names, *provenance.tensors(entry)], real[entry] if grid else values,
            provenance.layer(named), provenance.kind(named), provenance.module(named),
            origin.sources, origin.weights, grid, named,
        )  # fmt: skip
        if monitoring.is_quantized(entry) and not grid:
            origin = origin._replace(product=named if origin.sources and origin.weights else None)
        elif _is_comparable(entry) and (origin.sources or seen.is_random):
            tensors.append(seen)
            origin = _Origin([seen])
        elif node.op == "_copy" and node.inputs[0] in every:  # which only names an output
            every[entry] = every[node.inputs[0]]
        origins[entry] = origin
    by_name = {entry.name: entry for entry in heard}
    heads = [by_name[name] for name in model.outputs if name in by_name]
    suffix = "_output" if model._model.imported else ""  # which the file's outputs do not have
    outputs = {each.name.removesuffix(suffix): every[each] for each in heads}
    return Run(tensors, outputs, model, inputs, heads)


def _is_comparable(entry: Entry) -> bool:
    return not (provenance.is_inside_a_layer(entry) or provenance.is_folded(entry.node))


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

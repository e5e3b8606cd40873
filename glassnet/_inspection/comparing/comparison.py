"""Which layers make two runs differ.

What a layer *makes* is measured by one more run of a model, in which every paired tensor is noted
and then replaced by its counterpart. So each layer starts from the other run's values.
"""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from glassnet._formats.files import FileName, file_name
from glassnet._inspection.comparing import pairing, peer, runs
from glassnet._inspection.comparing.distances import decibels, relative_error
from glassnet._inspection.comparing.drawing import Drawing
from glassnet._inspection.comparing.pairing import values_of
from glassnet._inspection.comparing.runs import INPUT, Run, Seen
from glassnet._models.parts import as_values
from glassnet._models.predictor import Predictor, load
from glassnet._support.errors import ArgumentError, MXNetError, listing
from glassnet._support.text import printable
from glassnet.graph.dtypes import Tensor, convert

Side: TypeAlias = "Predictor | FileName"

ENGINE = "onnxruntime"
PRECISIONS = ("bfloat16", "tf32")
ROUNDING = {"float64": 1e-10, "float32": 1e-4, "tf32": 8e-3, "float16": 8e-3, "bfloat16": 6e-2}
"""The relative error of an output that a format's rounding may add up to."""
_QUIET = 1e-6


class Layer(NamedTuple):
    """The work between tensors that both runs have. Errors are relative, in the L2 norm."""

    name: str
    kind: str
    """Its operator."""
    module: str
    tensor: str
    """The name of its result."""
    error: float
    made: float | None
    """Its error when it starts from the other run's values. None if neither can be run again."""
    inherited: float | None
    """How much the errors of its inputs move its result."""

    @property
    def snr(self) -> float:
        """The signal-to-noise ratio of its result, in decibels."""
        return decibels(self.error)


@dataclass(frozen=True)
class Comparison:
    layers: Sequence[Layer]
    """In the order of computation."""
    outputs: Mapping[str, float]
    """The relative error of each."""
    max_error: float
    unpaired: int
    """How many tensors have no counterpart. They count as part of the next layer."""
    _drawing: Drawing = field(repr=False, compare=False)

    @property
    def agrees(self) -> bool:
        return all(error <= self.max_error for error in self.outputs.values())

    def top(self, count: int = 10) -> list[Layer]:
        """The layers that make most. Without that measure, where the error leaps to a new high."""
        harm, worst = [], _QUIET
        for layer in self.layers:
            leap = layer.error / worst if worst < math.inf else 0
            harm.append(leap if layer.made is None else layer.made)
            worst = max(worst, layer.error)
        order = sorted(range(len(harm)), key=lambda index: -harm[index])
        return [self.layers[index] for index in order[:count]]

    @property
    def verdict(self) -> str:
        name, error = max(self.outputs.items(), key=lambda each: each[1])
        judgement = "agree within" if self.agrees else "differ by more than"
        amount = f"{name} is off by {error:.2g} ({decibels(error):.1f} dB)"
        made = [math.inf if each.made is None else each.made for each in self.layers]
        if not self.agrees and max(made, default=math.inf) <= _QUIET:
            amount += ", yet no layer makes more than rounding, so the model amplifies that"
        return printable(f"the outputs {judgement} {self.max_error:g}: {amount}")

    def html(self) -> str:
        """The viewer's page, coloured by what each layer makes, inherits, or has in all."""
        fields = {"error made": "made", "error inherited": "inherited", "error": "error"}
        scores = {title: [getattr(x, name) for x in self.layers] for title, name in fields.items()}
        return self._drawing.page(scores, self.verdict)

    def __str__(self) -> str:
        return "\n".join([*lines(self.top()), self.verdict])


def lines(layers: Sequence[Layer]) -> list[str]:
    names, kinds = [printable(x.name) for x in layers], [printable(x.kind) for x in layers]
    name_width, kind_width = (max(map(len, each), default=0) for each in (names, kinds))
    found = []
    for name, kind, layer in zip(names, kinds, layers):
        parts = (
            f"makes {layer.made:7.1e}  inherits {layer.inherited:7.1e}  "
            if layer.made is not None
            else ""
        )
        module = "" if layer.module in name.replace("/", ".") else printable(layer.module)
        line = f"{name:{name_width}}  {kind:{kind_width}}  {parts}SNR {layer.snr:5.1f} dB  {module}"
        found.append(line.rstrip())
    return found


def compare_models(
    reference: Side, other: Side, inputs: Any = None, *, max_error: float | None = None
) -> Comparison:
    """Find the layers at which `other` departs from `reference`.

    Args:
        reference: a loaded model, a model's file, or an .npz file of tensors from any source.
        other: the same, or `"onnxruntime"`, or a precision such as `"bfloat16"` in which to run
            the reference.
        inputs: a model's only input, or a dict of them. By default a recording provides them.
        max_error: the relative error up to which outputs agree. By default it is what rounding
            explains, in the coarsest format of real numbers that either side uses.
    """
    if not (max_error is None or max_error >= 0):
        raise ArgumentError(f"max_error cannot be {max_error}")
    expected, found = _runs(reference, other, inputs)
    shown, beside = (expected, found) if expected.model or not found.model else (found, expected)
    pairs = pairing.pair(shown, beside)
    if all(each.kind == INPUT for each in pairs):
        raise MXNetError("the two have no tensor in common, be it by name, structure or value")
    errors, layers, drawing = _Errors(expected, found, pairs), [], Drawing(shown)
    for seen, counterpart in pairs.items():
        error, (made, inherited) = errors.between(seen, counterpart), errors.parts(seen)
        is_unread = shown.model and made is None  # only its shape is used
        if not (is_unread or seen.is_random or (seen.kind == INPUT and not error)):
            named = max(_unpaired_behind(seen, pairs), key=lambda each: each.weights)
            facts = named.layer, named.kind, named.module, seen.names[-1]
            layers.append(Layer(*facts, error, made, inherited))
            drawing.nodes.append(named.node)
    outputs = {
        name: errors.between(seen, counterpart) if counterpart else math.inf
        for name, seen, counterpart in pairing.outputs(shown, beside, pairs)
    }
    limit = _rounding(expected, found) if max_error is None else max_error
    unpaired = sum(each not in pairs and each.kind != INPUT for each in shown.tensors)
    return Comparison(layers, outputs, limit, unpaired, drawing)


def is_recording(side: Side) -> bool:
    """An .npz file may also be a checkpoint's parameters, beside its symbol file."""
    if isinstance(side, Predictor) or not (path := file_name(side)).lower().endswith(".npz"):
        return False
    stem, _, epoch = path[:-4].rpartition("-")
    return not (epoch.isdigit() and os.path.exists(f"{stem}-symbol.json"))


def _runs(reference: Side, other: Side, inputs: Any) -> tuple[Run, Run]:
    """The run that is trusted comes first."""

    def opened(side: Side) -> Run | Predictor:
        if is_recording(side):
            return runs.recorded(side)  # type: ignore[arg-type]
        return side if isinstance(side, Predictor) else load(side)

    def ran(side: Run | Predictor, partner: Run | Predictor) -> Run:
        if isinstance(side, Run):
            return side
        return runs.of_model(side, _inputs_for(side, inputs, partner))

    first = opened(reference)
    if other not in (ENGINE, *PRECISIONS):
        second = opened(other)
    elif isinstance(first, Run):
        raise ArgumentError(f"a recording cannot be run in {other}; name a model")
    elif other == ENGINE:
        own = ran(first, first)
        return peer.in_onnxruntime(own), own
    else:
        second = first._in_precision(other)
    return ran(first, second), ran(second, first)


def _inputs_for(model: Predictor, given: Any, partner: Run | Predictor) -> dict[str, Tensor]:
    names = model.inputs
    if given is None:
        recorded = partner.tensors if isinstance(partner, Run) else ()
        given = {each.names[0]: each.values for each in recorded if each.names[0] in names}
    elif not isinstance(given, Mapping):
        if len(names) != 1:
            raise ArgumentError(f"give the models their inputs by name: {listing(names, most=40)}")
        given = {names[0]: given}
    elif isinstance(partner, Predictor) and names != partner.inputs:
        if len(names) == len(given) == 1 and list(given) == partner.inputs:
            given = dict(zip(names, given.values()))
        given = {
            name: x for name, x in given.items() if name in names or name not in partner.inputs
        }
    return {name: as_values(name, each) for name, each in given.items()}


class _Errors:
    """Each is relative to the tensor of the `expected` run."""

    def __init__(self, expected: Run, found: Run, pairs: Mapping[Seen, Seen]) -> None:
        self._expected = {*expected.tensors, *expected.outputs.values()}
        self._parts: dict[Seen, tuple[float, float]] = {}
        run, counterparts = found if found.model else expected, {**pairs}
        counterparts |= {other: one for one, other in pairs.items()}
        if run.model is not None:
            own = [(each, counterparts[each]) for each in run.tensors if each in counterparts]
            if draws := {a.names[0]: b.values for a, b in own if _is_drawn_alike(a, b)}:
                runs.repeat(run, draws)
            replace = {a.names[0]: functools.partial(self._exchange, a, b) for a, b in own}
            run.model(run.inputs, replace=replace)

    def between(self, one: Seen, other: Seen) -> float:
        return pairing.error(one, other) if one in self._expected else pairing.error(other, one)

    def parts(self, seen: Seen) -> tuple[float, float] | tuple[None, None]:
        """What its layer makes, and what it inherits."""
        return self._parts.get(seen, (None, None))

    def _exchange(self, seen: Seen, other: Seen, given: Tensor) -> Tensor:
        """`given` is what the layer of `seen` computes from the other run's values."""
        alone, theirs = seen.grid.real(given) if seen.grid else given, values_of(other, seen)
        scale = seen.values if seen in self._expected else theirs
        parts = relative_error(theirs, alone, scale), relative_error(alone, seen.values, scale)
        self._parts[seen] = self._parts[other] = parts
        if theirs.size != given.size:
            return given
        theirs = theirs.reshape(given.shape)
        return seen.grid.steps(theirs, given) if seen.grid else convert(theirs, given.dtype)


def _is_drawn_alike(seen: Seen, other: Seen) -> bool:
    return seen.is_random and seen.values.shape == other.values.shape


def _unpaired_behind(seen: Seen, pairs: Mapping[Seen, Seen]) -> Iterator[Seen]:
    """The tensors of the layer that ends in `seen`, which comes first."""
    met, waiting = {seen}, [seen]
    while waiting:
        yield (current := waiting.pop())
        new = [each for each in current.sources if each not in pairs and each not in met]
        met.update(new)
        waiting += new


def _rounding(*both: Run) -> float:
    formats = {each.values.dtype.name for run in both for each in run.tensors if each.kind != INPUT}
    formats |= {each for each in PRECISIONS for x in both if x.model and x.model._precision == each}
    return max(ROUNDING.get(each, 0) for each in formats)

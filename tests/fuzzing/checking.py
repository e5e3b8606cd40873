"""Runs a case twice, and judges what it computes.

The first run has one thread and taps every tensor. Each tensor must lie within the bounds that
follow from the tensors before it, as the run reported them, so errors do not pile up along the
graph. The second run has several threads and no taps, and must give the same bits.
"""

from collections import Counter, defaultdict
from typing import NamedTuple
from unittest import mock

import numpy as np

import glassnet as mx
from fuzzing import machine
from fuzzing.bounds import Bounds, Interpreter, same
from glassnet._support.errors import MXNetError
from glassnet.graph import gradients, ir, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dtypes import UINT8
from glassnet.graph.network.differentiation import differentiate
from glassnet.graph.network.lowering import lower
from glassnet.graph.network.sources import Source, Watch
from glassnet.graph.operators.control.ledger import Ledger, using
from glassnet.graph.operators.registry import Role
from glassnet.graph.primitives.contraction import Convolution, TransposedConvolution
from glassnet.graph.primitives.windows import ReduceWindows
from glassnet.runtime import random
from glassnet.runtime.memory.storage import Array

_OUTPUTS = Watch(lambda name: True, inputs_too=False)
_EVERYTHING = Watch(lambda name: True, inputs_too=True)


class Finding(Exception):
    def __init__(self, kind, detail):
        super().__init__(kind, detail)
        self.kind, self.detail = kind, detail

    def __str__(self):
        return f"{self.kind}: {self.detail}"


class Traced(NamedTuple):
    """A case at fixed sizes and before any pass, with a name for each input and output."""

    graph: ir.Graph
    inputs: list
    outputs: list
    size: ir.Sizer

    def shape(self, value):
        return tuple(map(self.size, value.shape))


def _in_any_order(parts, in_order=gradients._sum):
    """The order in which gradients add up follows what is known of sizes, and none is wrong."""
    return in_order(parts) if len(parts) < 3 else p.stack(parts, 0).sum([0])


def trace(case, round, watch=None):
    types = {
        name: (shape, np.dtype(case.variables[name].dtype))
        for name, shape in case.rounds[round].items()
    }
    for name, (_, mask) in case.network.counted.items():
        types[name] = (int(np.count_nonzero(case.given(round, mask.node.name))),), UINT8
    with (assumptions := sizes.Assumptions()).active():
        source = Source(case.network, types, types, case.training, watch)
        lowered = lower(source, marked=bool(case.requests))
        with mock.patch.object(gradients, "_sum", _in_any_order):
            step = differentiate(lowered, case.requests, watch) if case.requests else None
    heads = range(len(case.heads))
    inputs = [*types, "key"]
    outputs = [*(f"output {i}" for i in heads), *lowered.updated, *_tap_names(lowered.taps)]
    if step is None:
        return Traced(lowered.graph, inputs, outputs, assumptions.hint)
    written, added = (
        [f"gradient {name}" for name, request in case.requests.items() if request == kind]
        for kind in ("write", "add")
    )
    inputs = [*(f"head {i}" for i in heads), *added, *inputs]
    outputs += [*written, *added, *step.updated, *_tap_names(step.taps, len(lowered.taps))]
    return Traced(step.graph, inputs, outputs, assumptions.hint)


def _tap_names(taps, first=0):
    return [f"tap {index}, {tap.name}" for index, tap in enumerate(taps, first)]


def check(case, context):
    """Raise a `Finding`, or return some figures."""
    watch = _EVERYTHING if case.seed % 4 == 0 else _OUTPUTS
    with machine.configured(case, threads=1, flip=case.seed % 2):
        tapped = list(_run(case, context, watch))
    figures = Counter()
    for round, results in enumerate(tapped):
        figures += _judge(case, round, results, watch)
    with machine.configured(case, threads=case.threads, flip=1 - case.seed % 2):
        for round, (plain, wanted) in enumerate(zip(_run(case, context, None), tapped)):
            if "error" in plain and "error" not in wanted:
                raise Finding("refusal without taps", plain["error"])
            for name, array in plain.items() if "error" not in wanted else ():
                holds = _identical(array, wanted[name])
                _require(holds, "other bits", round, name, array, wanted[name])
    return figures


def _run(case, context, watch):
    """For each round, all that an executor gives, by name. Shared weights make it reuse code."""
    symbol, bound = case.symbol(), {}
    roles = case.network.variable_roles

    def array(values):
        return mx.nd.array(values, context, values.dtype)

    for round in range(len(case.rounds)):
        for name in case.variables:
            if name not in case.weights or name not in bound:
                bound[name] = array(case.given(round, name))
            elif round % 2 == 0 or roles[name] & (Role.UPDATED | Role.AUXILIARY):
                array(case.given(round, name)).copyto(bound[name])
        targets = {
            name: array(
                case.given(round, f"gradient {name}", (bound[name].shape, bound[name].dtype))
            )
            for name in case.requests
        }
        results = {}

        def tapped(name, array, results=results):
            results[f"tap {len(results)}, {name}"] = array.asnumpy()

        try:
            executor = symbol.bind(context, bound, targets, case.requests, bound)
            if watch:
                executor.set_monitor_callback(tapped, watch.inputs_too)
            mx.random.seed(case.seed)
            outputs = executor.forward(is_train=case.training)
            if case.requests:
                types = enumerate((each.shape, each.dtype) for each in outputs)
                executor.backward([array(case.given(round, f"head {i}", t)) for i, t in types])
        except MXNetError as error:
            yield {**results, "error": str(error)}
            continue
        arrays = {f"output {index}": each for index, each in enumerate(outputs)} | bound
        arrays |= {f"gradient {name}": each for name, each in targets.items()}
        yield results | {name: each.asnumpy() for name, each in arrays.items()}


def _judge(case, round, results, watch):
    error, figures = results.get("error"), Counter(runs=1)
    try:
        traced = trace(case, round, watch)
    except MXNetError as refusal:
        if error is None:
            raise Finding("no refusal", f"round {round}: {refusal}") from None
        return Counter(refusals=1)
    names, graph = defaultdict(list), traced.graph
    for name, value in zip(traced.outputs, graph.outputs, strict=True):
        if name in results:
            names[value].append(name)
        elif error is None:
            raise Finding("missing result", f"round {round}: {name}")
    bypassed = _bypassed(graph)

    def observe(value, bounds):
        for name in names.get(value, ()):
            got = results[name]
            if (got.shape, got.dtype) != (bounds.low.shape, bounds.low.dtype):
                raise Finding("wrong type", f"{name} is {got.dtype} {got.shape}, not {value}")
            _require(bounds.admits(got), "wrong value", round, name, got, *bounds)
            figures.update(elements=got.size, open=int(bounds.open.sum()))
        return Bounds.exactly(got) if value in names and value not in bypassed else bounds

    inputs = {
        name: case.given(round, name, (traced.shape(value), value.dtype))
        for name, value in zip(traced.inputs, graph.inputs, strict=True)
    }
    random.seed(case.seed)
    inputs["key"] = np.int64(random.next_key())
    interpreter = Interpreter(traced.size)
    arrays = [Array.from_numpy(np.asarray(each)) for each in inputs.values()]
    try:
        with using(Ledger(mx.cpu()), list(inputs), arrays):
            interpreter.run(graph, list(map(Bounds.exactly, inputs.values())), observe)
    except MXNetError as refusal:
        if error is None:
            raise Finding("no refusal", f"round {round}: {refusal}") from None
        return Counter(refusals=1)
    if error is not None:
        if not interpreter.has_guessed:
            raise Finding("refusal", f"round {round}: {error}")
        return Counter(refusals=1)
    for name in case.variables.keys() - traced.outputs:
        _require(
            same(results[name], inputs[name]),
            "changed input",
            round,
            name,
            results[name],
            inputs[name],
        )
    return figures


def _bypassed(graph):
    """What lies between a pointwise convolution and a sum pooling, which a pass may swap."""
    pooled = [
        v
        for v in graph.values
        if isinstance(v.primitive, ReduceWindows) and v.primitive.fold == "add"
    ]
    found = set()
    for value in ir.ancestors(each.operands[0] for each in pooled):
        convolves = isinstance(value.primitive, (Convolution, TransposedConvolution))
        if convolves or not found.isdisjoint(value.operands):
            found.add(value)
    return found


def _identical(left, right):
    """Equal in every bit, except those of a NaN."""
    return same(left, right) & ((np.signbit(left) == np.signbit(right)) | (left != left))


def _require(holds, kind, round, name, got, *wanted):
    if not np.all(holds):
        wrong = np.argwhere(~np.asarray(holds))
        at = tuple(wrong[0].tolist())
        wanted = " to ".join(dict.fromkeys(str(each[at]) for each in wanted))
        place = f"round {round}, {name}, {len(wrong)} of {got.shape}"
        raise Finding(kind, f"{place}: {at} is {got[at]!s}, not {wanted}")

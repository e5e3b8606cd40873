"""Runs networks, such as those of hybridized blocks, whose inputs or outputs are sparse."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from glassnet._formats.compressed import Compressed
from glassnet.graph.dtypes import DENSE
from glassnet.graph.network.expansion import Expansion, expand
from glassnet.graph.network.nodes import Entry, Node, reachable

from .. import _computation
from .._computation import Computation
from .._functions import call
from .._tape import is_tracked, mode
from ..ndarray import NDArray
from . import _parts


def taken_apart(expansion: Expansion, given: Mapping[str, NDArray]) -> dict[str, Compressed]:
    """The sparse arrays whose parts an expanded network reads."""
    found: dict[Node, Any] = {}
    for node in reachable(map(Entry, expansion.taken_apart.values())):
        if node.is_variable:
            found[node] = given[node.name]
        else:
            known = node.instance.operator.signature.attributes
            attributes = {key: text for key, text in node.attrs.items() if key in known}
            found[node] = call(node.op, *(found[each.node] for each in node.inputs), **attributes)
    return {name: found[node]._parts.ordered() for name, node in expansion.taken_apart.items()}


def run(computation: Computation, inputs: Sequence[NDArray], *rest: Any) -> list[NDArray]:
    """`Computation.run`. An input that is to get a gradient is read as a dense copy."""
    given: dict[str, Any] = dict(zip(computation.inputs, inputs))
    formats = {name: each.stype for name, each in given.items() if each.stype != DENSE}
    whole = tuple(name for name in formats if mode.recording and is_tracked(given[name]))
    key = tuple(formats.items()), whole, mode.recording
    if key not in computation.expansions:
        expansion = expand(computation.network, formats, whole, gathers=mode.recording)
        names = expansion.inputs(computation.inputs)
        inner = Computation(expansion.network, names, True, computation.parameters)
        computation.expansions[key] = expansion, inner
    expansion, inner = computation.expansions[key]
    taken = taken_apart(expansion, given)
    for name, (source, part) in expansion.parts.items():
        (given[name],) = _parts.operands(taken[source], inputs[0].context, part)
    outputs: list[NDArray] = inner.run_dense([given[name] for name in inner.inputs], *rest)
    for position, stype in expansion.formats.items():
        if pattern := expansion.patterns.get(position):
            outputs[position] = _parts.holding(outputs[position], taken[pattern])
        else:
            outputs[position] = outputs[position].tostype(stype)
    return outputs


_computation.run_on_sparse, _computation.summed_rows = run, _parts.summed_rows

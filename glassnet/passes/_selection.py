"""MXNet's ways of selecting a pass: `Symbol.optimize_for`, and a variable of the environment."""

from __future__ import annotations

from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

from glassnet._support.errors import ArgumentError, MXNetError, listing
from glassnet.graph.network import editing
from glassnet.graph.network.nodes import Network
from glassnet.symbol import Symbol
from glassnet.symbol._passes import apply


def optimize_for(
    symbol: Symbol, name: str, args: Any, aux: Any, options: Mapping[str, Any]
) -> Symbol:
    """Apply a pass, and put the parameters that it gives into the caller's dicts."""
    given = {"args": args, "aux": aux}
    names = symbol.list_arguments(), symbol.list_auxiliary_states()
    before = list(map(_by_name, given, given.values(), names))
    result, *after = apply(name, symbol, *before, **options)
    changed = {
        what: new
        for what, old, new in zip(given, before, after)
        if _identities(old) != _identities(new)
    }
    for what in changed:
        if not isinstance(given[what], MutableMapping):
            raise ArgumentError(f"{name} changes the parameters, so {what} must be a dict")
    for what, new in changed.items():
        given[what].clear()
        given[what].update(new)
    return result


def for_binding(symbol: Symbol, name: str) -> Network:
    """What runs in place of `symbol` when the environment selects the pass `name`."""
    try:
        result, args, aux = apply(name, symbol)
    except MXNetError as error:
        raise MXNetError(f"MXNET_SUBGRAPH_BACKEND: {error}") from None
    old, new = symbol._network(), Network(editing.rebuild(result._network().heads))
    differing = {*args, *aux} | (old.variables.keys() ^ new.variables.keys())
    differing |= set(old.auxiliary_states) ^ set(new.auxiliary_states)
    if differing or len(old.heads) != len(new.heads):
        what = listing(sorted(differing)) if differing else "the number of outputs"
        raise MXNetError(
            f"MXNET_SUBGRAPH_BACKEND: {name} changes {what}, which a pass cannot do while a symbol "
            "is bound; apply it before, with optimize_for"
        )
    # Arrays may be bound by position, so the variables keep their order.
    new.variables = {each: new.variables[each] for each in old.variables}
    new.auxiliary_states = old.auxiliary_states
    return new


def _by_name(what: str, arrays: Any, names: Sequence[str]) -> dict[str, Any]:
    if arrays is None or isinstance(arrays, Mapping):
        return dict(arrays or {})
    if not isinstance(arrays, (list, tuple)) or len(arrays) not in (0, len(names)):
        raise ArgumentError(f"{what} must be a dict, or a list with an array for {listing(names)}")
    return {name: array for name, array in zip(names, arrays) if array is not None}


def _identities(arrays: Mapping[str, Any]) -> dict[str, int]:
    return {name: id(array) for name, array in arrays.items()}

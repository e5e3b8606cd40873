"""Back ends: a selector that picks nodes, and a pass that rewrites each partition of them."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from glassnet._support.errors import ArgumentError, MXNetError, listing
from glassnet.graph.network import editing, nodes, partitions
from glassnet.graph.network.editing import unused_name
from glassnet.graph.network.nodes import VARIABLE, Entry, Network
from glassnet.passes._nodes import Node, view
from glassnet.symbol import Symbol
from glassnet.symbol._passes import Model, Parameters, Pass, register, run


def register_backend(
    name: str, select: Callable[[Node], object], rewrite: Pass | None = None
) -> None:
    """Register a pass that gathers connected operators for which `select` is true into partitions.

    `rewrite` is a pass that is run on each partition, and must keep its number of outputs. It gets
    the parameters that nothing outside the partition reads, so it may change or drop them.
    """
    if not callable(select) or not (rewrite is None or callable(rewrite)):
        raise ArgumentError(f"the selector and the rewrite of {name!r} must be functions")

    @register(name)
    def backend(
        symbol: Symbol, args: Parameters, aux: Parameters, ctx: Any = None, **options: Any
    ) -> Model:
        if rewrite is None and options:
            raise ArgumentError(f"{name} has no rewrite to take {listing(options)}")

        def rewritten(model: Model) -> Model:
            return model if rewrite is None else run(name, rewrite, model, {"ctx": ctx, **options})

        return _Partitioner(name, symbol._network(), args, aux, rewritten).divide(select)


class _Partitioner:
    """Copies a network group by group."""

    def __init__(
        self,
        name: str,
        network: Network,
        args: Parameters,
        aux: Parameters,
        rewrite: Callable[[Model], Model],
    ) -> None:
        self._name, self._network, self._rewrite = name, network, rewrite
        self._parameters = dict(args), dict(aux)
        self._counts = editing.output_counts(network)
        self._uses = self._count_uses([network.heads, *(node.inputs for node in network.nodes)])
        self._names = set(network.variables)
        self._numbers = itertools.count()
        self._copies: dict[Entry, Entry] = {
            Entry(node): Entry(editing.copied(node, ())) for node in network.variables.values()
        }

    def divide(self, select: Callable[[Node], object]) -> Model:
        selected = {
            node
            for node, count in self._counts.items()
            if not node.is_variable and select(view(node, count))
        }
        for group in partitions.divide(self._network, selected):
            node = group[0]
            if node in selected:
                self._add_partition(group)
            elif not node.is_variable:
                copy = editing.copied(node, tuple(map(self._copy_of, node.inputs)))
                self._copies.update((e, Entry(copy, e.output)) for e in self._outputs(node))
        return Symbol(map(self._copy_of, self._network.heads)), *self._parameters

    def _add_partition(self, group: Sequence[nodes.Node]) -> None:
        uses = self._count_uses([node.inputs for node in group])
        exposed = [e for node in group for e in self._outputs(node) if self._uses[e] > uses[e]]
        heads, reads = self._cut(group, exposed)
        own = [n for n, e in reads.items() if e.node.is_variable and self._uses[e] == uses[e]]
        args, aux = ({n: kind.pop(n) for n in own if n in kind} for kind in self._parameters)

        symbol, args, aux = self._rewrite((Symbol(heads), args, aux))
        body = symbol._network()
        if len(body.heads) != len(exposed):
            raise MXNetError(
                f"{self._name}: the partition of {listing(node.name for node in group)} has "
                f"{len(exposed)} outputs, but its rewrite has {len(body.heads)}"
            )
        added = body.variables.keys() - reads.keys()
        if clashing := sorted((added | ({*args, *aux} - set(own))) & self._names):
            raise MXNetError(
                f"{self._name}: a rewrite defines {listing(clashing)}, "
                "which another part of the graph has too"
            )
        self._names |= added
        for kind, new in zip(self._parameters, (args, aux)):
            kind.update(new)

        inputs = {name: self._copy_of(entry) for name, entry in reads.items()}
        inputs |= {name: Entry(editing.copied(body.variables[name], ())) for name in added}
        node = partitions.enclosed(f"{self._name}{next(self._numbers)}", body.heads, inputs)
        self._copies.update((entry, Entry(node, index)) for index, entry in enumerate(exposed))

    def _cut(
        self, group: Sequence[nodes.Node], exposed: Sequence[Entry]
    ) -> tuple[list[Entry], dict[str, Entry]]:
        """The `exposed` entries in a copy of `group`, and what each of its variables stands for."""
        inside: dict[Entry, Entry] = {}
        reads: dict[str, Entry] = {}
        for node in group:
            inputs = list(map(self._canonical, node.inputs))
            for entry in (each for each in inputs if each not in inside):
                if entry.node.is_variable:
                    variable = editing.copied(entry.node, ())
                else:
                    taken = collections.ChainMap[str, Any](reads, self._network.variables)
                    variable = nodes.Node(VARIABLE, unused_name(editing.entry_name(entry), taken))
                inside[entry], reads[variable.name] = Entry(variable), entry
            copy = editing.copied(node, tuple(inside[entry] for entry in inputs))
            inside.update((entry, Entry(copy, entry.output)) for entry in self._outputs(node))
        return [inside[entry] for entry in exposed], reads

    def _count_uses(self, lists: Sequence[Sequence[Entry]]) -> collections.Counter[Entry]:
        return collections.Counter(map(self._canonical, itertools.chain(*lists)))

    def _outputs(self, node: nodes.Node) -> list[Entry]:
        return [Entry(node, index) for index in range(self._counts[node])]

    def _canonical(self, entry: Entry) -> Entry:
        return Entry(self._network.variables[entry.node.name]) if entry.node.is_variable else entry

    def _copy_of(self, entry: Entry) -> Entry:
        return self._copies[self._canonical(entry)]

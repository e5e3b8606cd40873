"""Rewrites a network to read its sparse variables as their parts, which are dense arrays.

An operator with a form on parts takes that. Any other reads a dense array that the graph makes from
them, so the rest of the compiler knows nothing of sparse formats.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from glassnet.graph.dtypes import CSR, DENSE
from glassnet.graph.network import editing, storage
from glassnet.graph.network.nodes import VARIABLE, Entry, Network, Node
from glassnet.graph.network.storage import Formats
from glassnet.graph.operators.registry import Role

Part = Literal["values", "extent", "rows", "columns", "used", "slots"]
"""`used` are a CSR matrix's distinct columns, and `slots` each value's position among those."""

_REARRANGING = storage.UNIONS | {"Concat", "cast_storage", "elemwise_mul", "slice", "zeros_like"}
"""The operators whose results store other positions than their inputs."""


class Expansion(NamedTuple):
    network: Network
    parts: Mapping[str, tuple[str, Part]]
    """What each new variable is of which sparse one."""
    taken_apart: Mapping[str, Node]
    """Sparse variables, and nodes that rearrange only those, which the caller computes."""
    formats: Mapping[int, str]
    """Of the sparse outputs, by position."""
    patterns: Mapping[int, str]
    """The outputs that are only values, each with the variable that stores the same positions."""

    def inputs(self, given: Sequence[str]) -> list[str]:
        """The variables to give in place of the original network's."""
        return [*(name for name in given if name not in self.taken_apart), *self.parts]


def expand(
    network: Network, variables: Formats, whole: Collection[str], gathers: bool
) -> Expansion:
    """For these formats of the `variables`, of which at least the `whole` ones stay dense.

    If it `gathers`, a product looks up the rows that it needs, so their gradient has only those.
    """
    sparse = storage.sparse_nodes(network, variables)
    formats = {at: sparse[node] for at, (node, _) in enumerate(network.heads) if node in sparse}
    whole = {*whole, *_needed_whole(network, sparse)}
    if not (apart := {name: stype for name, stype in variables.items() if name not in whole}):
        return Expansion(network, {}, {}, formats, {})
    rewriter = _Rewriter(sparse, apart, gathers)
    heads = editing.rebuild(network.heads, rewriter.replace)
    stored = {at: rewriter.stored[head] for at, head in enumerate(heads) if head in rewriter.stored}
    expanded = Network(stored[at].values if at in stored else x for at, x in enumerate(heads))
    parts = {name: part for name, part in rewriter.parts.items() if name in expanded.variables}
    patterns = {at: each.pattern for at, each in stored.items()}
    return Expansion(expanded, parts, rewriter.sources, formats, patterns)


def _needed_whole(network: Network, sparse: Mapping[Node, str]) -> Iterator[str]:
    """The states, and the row-sparse tables, which are not worth making dense in every run."""
    for node in network.nodes if sparse else ():
        for (source, _), role in zip(node.inputs, node.roles()):
            if source.is_variable and source in sparse:
                has_form = node in sparse or node.instance.operator.name in storage.FOLDS
                is_table = sparse[source] != CSR and (node.op == "dot" or not has_form)
                if is_table or role & (Role.AUXILIARY | Role.UPDATED | Role.EXPOSED):
                    yield source.name


class _Stored(NamedTuple):
    values: Entry
    pattern: str
    """The variable that stores the same positions."""


class _Rewriter:
    """Gives every node a dense result, and notes the parts too. What nothing reads falls away."""

    def __init__(self, sparse: Mapping[Node, str], apart: Formats, gathers: bool) -> None:
        self._sparse, self._apart, self._gathers = sparse, dict(apart), gathers
        self._known: set[Node] = set()
        """The nodes that depend on nothing but variables that are taken apart."""
        self.sources: dict[str, Node] = {}
        self._copies: dict[Node, Sequence[Entry]] = {}
        """The inputs that each original node has been given."""
        self._part, self._rows = functools.cache(self._new_part), functools.cache(self._looked_up)
        self.parts: dict[str, tuple[str, Part]] = {}
        self.stored: dict[Entry, _Stored] = {}
        """The parts of some dense results."""

    def replace(self, node: Node, inputs: Sequence[Entry]) -> Sequence[Entry] | None:
        self._copies[node] = inputs
        if node.is_variable:
            return [self._given(node, node.name)] if node.name in self._apart else None
        if not any(stored := list(map(self.stored.get, inputs))):
            return None
        if node in self._sparse and all(each.node in self._known for each in node.inputs):
            self._known.add(node)
            if node.instance.operator.name in _REARRANGING:
                return [
                    self._given(node, editing.unused_name(f"{node.name}'s result", self._apart))
                ]
        result = self._mapped(node, inputs, stored) or self._contracted(node, inputs, stored)
        return result and [result]

    def _given(self, node: Node, name: str) -> Entry:
        self._known.add(node)
        self.sources[name], self._apart[name] = node, self._sparse[node]
        return self._dense(node, _Stored(self._part(name, "values"), name))

    def _mapped(
        self, node: Node, inputs: Sequence[Entry], stored: Sequence[_Stored | None]
    ) -> Entry | None:
        """The result of a node that keeps the positions of one input."""
        given = [self._sparse.get(each.node, DENSE) for each in node.inputs]
        if (first := stored[0]) and storage.maps_entries(node.instance, given[0]):
            if node.op == "_square_sum":  # whose rows are narrower than its pattern's
                return None
            values = _made(node, node.op, [first.values], f"{node.name}_stored", **node.attrs)
            return self._dense(node, _Stored(values, first.pattern))
        position = storage.scaled_input(node.instance, given)
        if position is None or (own := stored[position]) is None:
            return None
        other, exact = inputs[1 - position], not node.op.startswith("broadcast")
        if not (exact or given[position] == CSR):  # the row-sparse one may be broadcast
            return None
        met = self._on(node, "_parts_aligned", other, own.pattern, "aligned", exact=exact)
        operands = [met, own.values] if position else [own.values, met]
        values = _made(node, node.op, operands, f"{node.name}_stored")
        return self._dense(node, _Stored(values, own.pattern))

    def _contracted(
        self, node: Node, inputs: Sequence[Entry], stored: Sequence[_Stored | None]
    ) -> Entry | None:
        """The result of a node that sums over the stored values."""
        if node.instance.operator.name in storage.FOLDS and stored[0]:
            kind = node.instance.operator.name
            return self._on(node, "_parts_fold", *stored[0], "", **node.attrs, kind=kind)
        matrices = [each if each and self._apart[each.pattern] == CSR else None for each in stored]
        if node.op != "dot" or (matrix := matrices[0] or matrices[1]) is None:
            return None
        is_right = matrices[0] is None
        parts = [matrix.values, *self._indices(matrix.pattern), inputs[not is_right]]
        if is_gathered := self._gathers and storage.multiplies_rows(node, self._sparse):
            rows = self._rows(node.inputs[1].node, inputs[1], matrix.pattern)
            parts[-2:] = self._part(matrix.pattern, "slots"), rows
        options = {**node.attrs, "is_right": is_right, "is_gathered": is_gathered}
        return _made(node, "_parts_dot", parts, node.name, **options)

    def _looked_up(self, original: Node, table: Entry, pattern: str) -> Entry:
        """The rows of `table` that a product needs. Work on single rows is done on only those."""
        later: list[Node] = []
        while storage.keeps_rows(original, self._sparse):
            later.append(original)
            original, table = original.inputs[0].node, self._copies[original][0]
        if later:
            rows = self._rows(original, table, pattern)
            for node in reversed(later):
                rows = _made(node, node.op, [rows], f"{node.name}_rows", **node.attrs)
            return rows
        operands = [self._part(pattern, "used"), table, self._part(pattern, "extent")]
        return _made(original, "_parts_lookup", operands, f"{original.name}_rows")

    def _dense(self, node: Node, stored: _Stored) -> Entry:
        dense = self._on(node, "_parts_dense", *stored, "")
        self.stored[dense] = stored
        return dense

    def _on(
        self, node: Node, op: str, first: Entry, pattern: str, suffix: str, /, **attributes: object
    ) -> Entry:
        name, inputs = f"{node.name}_{suffix}" if suffix else node.name, self._indices(pattern)
        return _made(node, op, [first, *inputs], name, **attributes, stype=self._apart[pattern])

    def _indices(self, pattern: str) -> list[Entry]:
        parts: tuple[Part, ...] = ("extent", "rows", "columns")
        return [self._part(pattern, part) for part in parts[: 2 + (self._apart[pattern] == CSR)]]

    def _new_part(self, variable: str, part: Part) -> Entry:
        self.parts[name := f"{variable}'s {part}"] = variable, part
        return Entry(Node(VARIABLE, name))


def _made(origin: Node, op: str, inputs: Sequence[Entry], name: str, /, **attrs: object) -> Entry:
    texts = {key: str(value) for key, value in attrs.items()}
    return Entry(Node(op, name, texts, tuple(inputs), origin.source))

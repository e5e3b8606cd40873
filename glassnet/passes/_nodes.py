"""How a pass looks at the nodes of a symbol, and replaces them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from glassnet._support.errors import ArgumentError, MXNetError
from glassnet.graph.network import editing, nodes
from glassnet.graph.network.nodes import Entry
from glassnet.symbol import Symbol


class Node:
    """A view of the operator or variable whose output `symbol` is."""

    def __init__(self, symbol: Symbol) -> None:
        node = symbol._node()
        if node is None:
            raise ArgumentError(f"{symbol} has outputs of several nodes; pick one")
        self._node, self._symbol = node, symbol

    def __repr__(self) -> str:
        return repr(self._node)

    @property
    def op(self) -> str:
        """The operator's name as glassnet saves it, or "null" for a variable."""
        node = self._node
        return node.instance.operator.name if editing.is_understood(node) else node.op

    @property
    def name(self) -> str:
        return self._node.name

    @property
    def attrs(self) -> dict[str, str]:
        """A copy of the attributes that are set, as text."""
        return dict(self._node.attrs)

    @property
    def inputs(self) -> list[Symbol]:
        return [Symbol([entry]) for entry in self._node.inputs]

    @property
    def symbol(self) -> Symbol:
        return self._symbol


def replace(symbol: Symbol, function: Callable[[Node], Symbol | None]) -> Symbol:
    """A copy of `symbol` in which what `function` returns for a node takes the place of that node.

    It sees each node once, with its inputs already replaced, and returns None to keep it.
    """
    network = symbol._network()
    counts = editing.output_counts(network)
    variables: dict[str, Sequence[Entry]] = {}

    def outputs(node: nodes.Node, inputs: Sequence[Entry]) -> Sequence[Entry]:
        if node.is_variable and node.name in variables:
            return variables[node.name]
        own = view(editing.copied(node, tuple(inputs)), counts[node])
        found = function(own)
        found = own.symbol if found is None else found
        if not isinstance(found, Symbol) or len(found) != counts[node]:
            wanted = f"a Symbol with {counts[node]} outputs, or None"
            raise MXNetError(f"{node}: its replacement must be {wanted}, but is {found!r}")
        if node.is_variable:
            variables[node.name] = found._heads
        return found._heads

    return Symbol(editing.rebuild(network.heads, outputs))


def view(node: nodes.Node, outputs: int) -> Node:
    return Node(Symbol(Entry(node, index) for index in range(outputs)))

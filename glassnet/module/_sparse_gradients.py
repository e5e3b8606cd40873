"""Finds the parameters whose gradients MXNet stores by rows, and so updates lazily."""

from __future__ import annotations

from glassnet.graph.network.nodes import Network, Node
from glassnet.graph.operators.attributes import parser_for

_CSR = "2"
"""As a variable's `__storage_type__`."""
_KEEPING_CSR = frozenset({
    "slice", "_copy", "BlockGrad", "_mul_scalar", "_div_scalar", "negative", "abs", "sign", "relu",
    "square", "sqrt", "log1p", "tanh",
})  # fmt: skip


def row_sparse_gradients(network: Network) -> set[str]:
    """The variables of which every reader takes only some rows."""
    found = set(network.variables).difference(head.node.name for head in network.heads)
    for node in network.nodes:
        for position, (source, _) in enumerate(node.inputs):
            if source.is_variable and not (position == 1 and _takes_rows(node)):
                found.discard(source.name)
    return found


def _takes_rows(node: Node) -> bool:
    """Of its second input."""

    def says(attribute: str) -> bool:
        return bool(parser_for(bool)(node.attrs.get(attribute, "False")))

    if node.op == "dot":
        return _is_csr(node.inputs[0].node) and not (says("transpose_a") or says("transpose_b"))
    return node.op == "_contrib_SparseEmbedding" or (node.op == "Embedding" and says("sparse_grad"))


def _is_csr(node: Node) -> bool:
    while not node.is_variable and node.instance.operator.name in _KEEPING_CSR:
        node = node.inputs[0].node
    if node.op == "cast_storage":
        return node.attrs.get("stype") == "csr"
    return node.is_variable and node.attrs.get("__storage_type__") == _CSR

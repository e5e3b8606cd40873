"""Turns a training graph into one that only predicts."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from glassnet._support.errors import MXNetError, require_known
from glassnet.graph.network import editing
from glassnet.graph.network.nodes import Entry, Network, Node
from glassnet.graph.operators.registry import Role

_PREDICTIONS = {
    "SoftmaxOutput": "softmax",
    "LogisticRegressionOutput": "sigmoid",
    **dict.fromkeys(
        ("LinearRegressionOutput", "MAERegressionOutput", "SVMOutput", "MakeLoss", "make_loss"),
        "_copy",
    ),
    "IdentityAttachKLSparseReg": "_copy",
}


def strip(network: Network, label_names: Collection[str] | None) -> list[Entry]:
    """The new heads."""
    if label_names is None:
        labels = {name for name in network.variables if name.endswith("label")}
        labels |= network.variables_only_behind(Role.LABEL)
        labels -= network.variables_only_behind(Role.WEIGHT)
    else:
        labels = {label_names} if isinstance(label_names, str) else set(label_names)
        require_known(labels, network.variables)
    network = Network(editing.rebuild(network.heads, _prediction))
    supervised = _depending_on(network, labels)
    heads = [head for head in network.heads if head.node not in supervised]
    if not heads:
        inputs = network.variables.keys() - network.variables_only_behind(Role.WEIGHT)
        predictions = _depending_on(network, inputs) - supervised
        read = (entry for node in network.nodes if node in supervised for entry in node.inputs)
        heads = [e for e in dict.fromkeys(read) if e.node in predictions and not e.node.is_variable]
    if not heads:
        raise MXNetError("nothing in the graph is computed without a label; see label_names")
    return heads


def _prediction(node: Node, inputs: Sequence[Entry]) -> list[Entry] | None:
    op = _PREDICTIONS.get(node.instance.operator.name) if editing.is_understood(node) else None
    if op is None:
        return None

    def made(op: str, suffix: str, *inputs: Entry, **attrs: str) -> Entry:
        return Entry(Node(op, node.name + suffix, attrs, inputs, node.source))

    own, data = node.instance.attributes, inputs[0]
    if own.get("multi_output"):
        return [made(op, "", data, axis="1")]
    if op != "softmax" or own["preserve_shape"] or _is_matrix(data.node):
        return [made(op, "", data)]
    # The classes are all axes but the first, and their number is not known before binding.
    return [made("reshape_like", "", made(op, "_rows", made("Flatten", "_flatten", data)), data)]


def _is_matrix(node: Node) -> bool:
    if not editing.is_understood(node):
        return False
    op = node.instance.operator.name
    return op == "Flatten" or (op == "FullyConnected" and node.instance.attributes["flatten"])


def _depending_on(network: Network, variables: Collection[str]) -> set[Node]:
    found = {node for node in network.nodes if node.is_variable and node.name in variables}
    for node in network.nodes:
        if any(entry.node in found for entry in node.inputs):
            found.add(node)
    return found

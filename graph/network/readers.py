"""Which variables may be overwritten between a forward pass and its backward.

MXNet stores every node's output, so its backward reads a variable only for the gradient of a node
that reads it itself. glassnet computes some outputs again, and for those needs the earlier values.
"""

from __future__ import annotations

from collections.abc import Callable

from glassnet.graph.network.nodes import Network
from glassnet.graph.operators.registry import Operator, Role

_WITH_COEFFICIENTS = frozenset({
    "elemwise_mul", "broadcast_mul", "elemwise_div", "broadcast_div", "dot", "batch_dot",
    "softmax_cross_entropy",
})  # fmt: skip
_SELECTING = frozenset({"pick", "batch_take", "where"})


def settled_by_forward(network: Network) -> set[str]:
    """The variables that a program has no reason to set only after the forward pass.

    It may well do so with a label, an index or a coefficient, such as a reward, and then counts on
    backward to read the new values.
    """
    return _only_data_to(network, lambda operator: operator.name not in _WITH_COEFFICIENTS)


def selectors(network: Network) -> set[str]:
    """The variables that choose among values, as an action does among probabilities."""
    return {
        source.name
        for node in network.nodes
        if node.op in _SELECTING
        for (source, _), role in zip(node.inputs, node.roles())
        if source.is_variable and Role.OWN_TYPE in role
    }


def only_moved(network: Network) -> set[str]:
    """The variables that are only sliced, reshaped and the like, which no gradient depends on."""
    return _only_data_to(network, lambda operator: operator.moves_data)


def _only_data_to(network: Network, accepts: Callable[[Operator], bool]) -> set[str]:
    found = set(network.variables)
    for node in network.nodes:
        for (source, _), role in zip(node.inputs, node.roles()):
            if source.is_variable and not (role is Role.DATA and accepts(node.instance.operator)):
                found.discard(source.name)
    return found

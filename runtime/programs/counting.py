"""Finds the sizes that depend on the data, as `boolean_mask`'s does.

Each such size is first counted, by running what its mask depends on with the random numbers of the
real run. It then enters the network as the length of one more input. So it is a symbolic size like
any other: a new count compiles nothing, and gradients and monitors need not know.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from glassnet.graph.dtypes import UINT8, Tensor
from glassnet.graph.network.nodes import Entry, Network
from glassnet.graph.operators.registry import Role
from glassnet.runtime.memory.storage import Array

Probe = Callable[..., Sequence[Array]]
"""Computes a mask from the inputs and a `draw_key`, and leaves the network's states alone."""


class Counter:
    """Extends a network's `inputs` by an array for each size that depends on the data."""

    def __init__(
        self, network: Network, inputs: Sequence[str], probe: Callable[[Network, list[str]], Probe]
    ) -> None:
        self.inputs = list(inputs)
        self._masks: list[int | Probe] = []
        self._measures: list[Callable[[Tensor], int]] = []
        for name, (node, mask) in network.counted.items():
            if mask.node.is_variable and mask.node.name in inputs:
                self._masks.append(inputs.index(mask.node.name))
            elif _needed_variables(mask) <= set(inputs):
                self._masks.append(probe(_up_to(mask, network), self.inputs))
            else:
                continue  # it only prepares a label that was left out
            self.inputs.append(name)
            is_measured = any(Role.MEASURED in role for role in node.roles())
            self._measures.append(_value if is_measured else np.count_nonzero)

    def with_counts(self, inputs: Sequence[Array], draw_key: Callable[[], int]) -> list[Array]:
        arrays = list(inputs)
        for source, measure in zip(self._masks, self._measures):
            if isinstance(source, int):
                mask = arrays[source]
            else:
                (mask,) = source(arrays, draw_key=draw_key)
            arrays.append(Array((int(measure(mask.read())),), UINT8, device=mask.device))
        return arrays


def _up_to(mask: Entry, network: Network) -> Network:
    """The part of `network` that runs before `mask` is known, with the same random numbers."""
    part = network.with_heads([mask])
    makers = (node for node in network.nodes if not (node.is_variable or node.inputs))
    if not any(node.instance.operator.signature.takes_call for node in makers):
        # No node takes its shape from later ones.
        part.nodes = network.nodes[: network.nodes.index(mask.node) + 1]
    return part


def _value(array: Tensor) -> int:
    return max(int(array.item()), 0)


def _needed_variables(entry: Entry) -> set[str]:
    network = Network([entry])
    return network.variables.keys() - network.variables_only_behind(Role.LABEL)

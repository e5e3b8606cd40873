"""What a monitor is told about a tensor, besides its numbers."""

from __future__ import annotations

import enum
from typing import NamedTuple

from glassnet.graph.network.nodes import Entry, Node


class Side(enum.Enum):
    """What a tensor is to the node that it is reported at."""

    VARIABLE = enum.auto()  # a variable that the node reads, under the variable's own name
    INPUT = enum.auto()
    OUTPUT = enum.auto()
    BACKWARD_INPUT = enum.auto()  # the gradient that arrives at an output
    BACKWARD_OUTPUT = enum.auto()  # the node's contribution to the gradient of an input


class Tap(NamedTuple):
    """A reported tensor. Nodes may share a name, so only `node` tells them apart."""

    name: str
    node: Node
    side: Side
    entry: Entry
    """Where the tensor comes from, or what it is a gradient of."""

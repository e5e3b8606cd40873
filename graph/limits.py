"""How large a graph or an array may be. Real ones stay far below; docs/limits.md lists these."""

from __future__ import annotations

from glassnet._support.errors import MXNetError

MOST_NODES = 10_000_000
"""In one graph, counting its variables."""
DEEPEST_NESTING = 32
"""How many subgraphs may lie within each other in a file."""
MOST_PORTS = 2**16
"""How many inputs or outputs an attribute, such as `num_outputs`, may ask for."""
MOST_UNROLLED = 2**14
"""How many copies of its work one operator may trace: RNN layers, im2col's kernel positions."""
MOST_AXES = 32
"""Of an array that is made or loaded: the most that every supported NumPy can view."""
MOST_GRAPH_AXES = 64
"""Of a tensor in a graph, where operators may add axes."""
MOST_BYTES = 2**47
"""Of one array, or of one file that is read whole: all that a process can address."""


def require_nodes(count: int) -> None:
    if count > MOST_NODES:
        raise MXNetError(f"the graph has {count:,} nodes, but the limit is {MOST_NODES:,}")


def require_unrolled(what: str, count: int) -> None:
    if count > MOST_UNROLLED:
        raise MXNetError(f"{what} is {count:,}, but the limit is {MOST_UNROLLED:,}")


def require_axes(what: str, count: int, most: int = MOST_GRAPH_AXES) -> None:
    if count > most:
        raise MXNetError(f"{what} has {count:,} axes, but the limit is {most}")


def numbered(prefix: str, count: int) -> list[str]:
    if not 1 <= count <= MOST_PORTS:
        raise MXNetError(f"the number of arrays must be from 1 to {MOST_PORTS}, not {count}")
    return [f"{prefix}{index}" for index in range(count)]


def output_names(num_outputs: int) -> list[str]:
    """A single output has no number."""
    return ["output"] if num_outputs == 1 else numbered("output", num_outputs)

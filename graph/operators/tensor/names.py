"""Names for inputs and outputs whose number an attribute gives."""

from __future__ import annotations

from glassnet._support.errors import MXNetError
from glassnet.graph.limits import MOST_PORTS


def numbered(prefix: str, count: int) -> list[str]:
    if not 1 <= count <= MOST_PORTS:
        raise MXNetError(f"the number of arrays must be from 1 to {MOST_PORTS}, not {count}")
    return [f"{prefix}{index}" for index in range(count)]


def output_names(num_outputs: int) -> list[str]:
    """A single output has no number."""
    return ["output"] if num_outputs == 1 else numbered("output", num_outputs)

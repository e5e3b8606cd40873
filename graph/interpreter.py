"""Runs a primitive graph in NumPy: the oracle for generated code, and never a fallback for it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from glassnet.graph import sizes
from glassnet.graph.dtypes import Tensor
from glassnet.graph.ir import Graph, Sizer, Value


def interpret(graph: Graph, inputs: Sequence[Tensor], size: Sizer = sizes.concrete) -> list[Tensor]:
    """The graph's outputs. `size` gives the values of symbolic dimensions."""
    known: dict[Value, Any] = dict(zip(graph.inputs, inputs, strict=True))
    with np.errstate(all="ignore"):
        for value in graph.values:
            if value not in known:
                known[value] = value.primitive.evaluate(size, *(known[v] for v in value.operands))
    return [known[value] for value in graph.outputs]

"""Rewrites the primitives that no ONNX node means exactly, in terms of those that one does."""

from __future__ import annotations

from glassnet._onnx.exporting.expansions import (
    arithmetic,
    detection,
    host_calls,
    indexing,
    products,
)
from glassnet.graph.ir import Value

_RULES = (products.expand, arithmetic.expand, indexing.expand, detection.expand, host_calls.expand)


def expand(value: Value) -> Value | None:
    return next((found for rule in _RULES if (found := rule(value)) is not None), None)

"""The nodes of MXNet's `mx.np` that have another form in its files."""

from __future__ import annotations

import re
from typing import Any

from glassnet.graph.network.nodes import Entry, Node

_WITH_NUMPY_SHAPES = {
    "_full": "_npi_full",
    "_linalg_det": "_npi_det",
    "_linalg_slogdet": "_npi_slogdet",
    "_random_randint": "_npi_random_randint",
}
"""The operators that can give a scalar in a file with NumPy's shapes, and their names for that."""

_WRITTEN_IN_PYTHON = {"resize_fallback": "_np_resize", "unravel_index_fallback": "_unravel_index"}


def translate(node: Node, has_numpy_shapes: bool) -> None:
    """Change a node that has just been read into what `mx.sym.np` makes for the same call."""
    attrs = node.attrs
    if has_numpy_shapes and node.op in _WITH_NUMPY_SHAPES:
        node.op = _WITH_NUMPY_SHAPES[node.op]
    elif node.op == "Custom" and attrs.get("op_type") in _WRITTEN_IN_PYTHON:
        node.op = _WRITTEN_IN_PYTHON[attrs.pop("op_type")]
        if "new_shape" in attrs:
            attrs["shape"] = attrs.pop("new_shape")
    elif node.op == "_npi_unique" and node.inputs:
        _measure(node, "_np_unique_like", "_np_count_unique", "axis")
    elif node.op == "_npi_bincount" and node.inputs:
        _measure(node, "_np_bincount_like", "_np_count_bins", "minlength")


def declare_numpy_shapes(document: dict[str, Any]) -> None:
    """Mark a graph's JSON so. A variable's unknown sizes become -1, as 0 would be an empty axis."""
    document["attrs"]["is_np_shape"] = ["int", 1]
    for record in document["nodes"]:
        if "__shape__" in (attrs := record.get("attrs", {})):
            attrs["__shape__"] = re.sub(r"\b0\b", "-1", attrs["__shape__"])


def _measure(node: Node, operator: str, counter: str, attribute: str) -> None:
    """The length of the result becomes the second input, which two new nodes find."""
    attrs = {key: text for key, text in node.attrs.items() if key == attribute}
    count = Node(counter, f"{node.name}_count", attrs, node.inputs[:1], node.source)
    extent = Node("_onnx_extent", f"{node.name}_extent", {}, (Entry(count),), node.source)
    node.op, node.inputs = operator, (node.inputs[0], Entry(extent), *node.inputs[1:])

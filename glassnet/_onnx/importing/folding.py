"""Finds the elements of small results during import, as numbers or as formulas over sizes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from glassnet.graph.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, DType, is_real, is_signed
from glassnet.graph.dtypes import Tensor as Array
from glassnet.graph.network.nodes import Node
from glassnet.graph.operators.registry import Role

from .sizes import Axis, Element, NoFormula, formula, is_number, product

LARGEST = 4096
"""The most elements that are followed through a graph."""

Run = Callable[[Sequence[Array]], list[Array]]
"""Computes a node's results from numbers."""

_FOLLOWED = (BOOL, INT32, INT64, FLOAT32, FLOAT64)
_MOVES = """
    _copy _onnx_expand _onnx_expect _onnx_gather _onnx_gather_elements _onnx_gather_nd _onnx_reshape
    _onnx_slice _onnx_tile _onnx_where Concat expand_dims Flatten Reshape reverse slice_axis squeeze
    transpose
"""
_OVERWRITES = ("_onnx_scatter_nd", "_onnx_scatter_elements")
_TEMPLATES = {
    "broadcast_add": "({} + {})",
    "broadcast_sub": "({} - {})",
    "broadcast_mul": "({} * {})",
    "broadcast_div": "({} / {})",
    "broadcast_mod": "({} % {})",
    "broadcast_maximum": "max({}, {})",
    "broadcast_minimum": "min({}, {})",
    "broadcast_equal": "({} == {})",
    "broadcast_lesser": "({} < {})",
    "broadcast_greater": "({1} < {0})",
    "broadcast_lesser_equal": "(1 - ({1} < {0}))",
    "broadcast_greater_equal": "(1 - ({} < {}))",
    "broadcast_logical_and": "({} * {})",
    "broadcast_logical_or": "max({}, {})",
    "logical_not": "(1 - {})",
    "negative": "(-{})",
    "abs": "max({}, -{})",
    "floor": "floor({})",
    "ceil": "ceil({})",
    "sqrt": "sqrt({})",
    "reciprocal": "(1 / {})",
    "_onnx_where": "({1} if {0} else {2})",
}


def is_numeric(contents: Array) -> bool:
    return contents.dtype != object


def fold(node: Node, operands: Sequence[Array], dtypes: Sequence[DType], run: Run) -> list[Array]:
    """The elements of the node's results, or nothing. `dtypes` are its inputs', then a result's."""
    if all(map(is_numeric, operands)):
        return run(operands)
    if not set(dtypes) <= set(_FOLLOWED):
        return []
    is_index = [Role.OWN_TYPE in role for role in node.roles()]
    indices_known = all(is_numeric(each) for each, index in zip(operands, is_index) if index)
    overwrites = node.op in _OVERWRITES and node.attrs["reduction"] == "none"
    try:
        if indices_known and (node.op in _MOVES.split() or overwrites):
            results = _moved(operands, is_index, run)
        else:
            results = _computed(node, [each.astype(object) for each in operands], dtypes)
    except NoFormula:
        return []
    return [each.astype(dtypes[-1]) if all(map(is_number, each.flat)) else each for each in results]


def _moved(operands: Sequence[Array], is_index: Sequence[bool], run: Run) -> list[Array]:
    """Number the elements, and let the operator move the numbers."""
    elements: list[Element] = []

    def numbered(contents: Array) -> Array:
        elements.extend(contents.astype(object).flat)
        return np.arange(len(elements) - contents.size, len(elements)).reshape(contents.shape)

    results = run([each if index else numbered(each) for each, index in zip(operands, is_index)])
    table = np.array(elements, object)
    return [table[each.astype(INT64).ravel()].reshape(each.shape) for each in results]


def _computed(node: Node, operands: Sequence[Array], dtypes: Sequence[DType]) -> list[Array]:
    source, dtype = dtypes[0], dtypes[-1]
    if node.op == "prod" and operands[0].ndim == 1 and is_signed(dtype):
        return [np.array([product(list(operands[0]))], object)]
    if node.op == "Cast":
        template = _conversion(source, dtype)
    elif node.op in _TEMPLATES and (node.op != "broadcast_mod" or is_signed(dtype)):
        template = _TEMPLATES[node.op]
        if node.op == "broadcast_div" and is_signed(dtype):
            template = "trunc({} / {})"
    else:
        return []
    if dtype == FLOAT32 and node.op not in ("floor", "ceil"):
        template = f"float32({template})"

    def element(*items: Element) -> Element:
        match node.op, items:
            case "broadcast_equal", (Axis(), int(number)) if number < 0:
                return 0  # how exporters look for a -1 among sizes
            case "abs", (item,):
                items = item, item
        return items[0] if template == "{}" else formula(template, *items)

    return [np.asarray(np.frompyfunc(element, len(operands), 1)(*operands), object)]


def _conversion(source: DType, target: DType) -> str:
    if target == BOOL:
        return "(1 - ({} == 0))"
    return "trunc({})" if is_real(source) and is_signed(target) else "{}"

"""Which results and gradients are sparse. Graphs and eager calls follow the same rules."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from glassnet.graph.dtypes import CSR, DENSE, ROW_SPARSE
from glassnet.graph.network.nodes import Network, Node
from glassnet.graph.operators.attributes import parser_for
from glassnet.graph.operators.registry import Instance

Formats = Mapping[str, str]
"""The format of each sparse variable."""

FOLDS = frozenset({"_contrib_getnnz", "_square_sum", "mean", "norm", "sum"})
"""The reductions that need only the stored values."""
UNIONS = frozenset({
    "_grad_add", "_hypot", "_maximum", "_minimum", "add_n", "elemwise_add", "elemwise_sub",
})  # fmt: skip
"""The operators whose result is zero where all their inputs are."""

_DECLARED = {"1": ROW_SPARSE, "2": CSR}
_LINEAR = frozenset({"_copy", "_div_scalar", "_mul_scalar", "negative"})
_KEEPING_ZEROS = _LINEAR | {
    "BlockGrad", "_scatter_minus_scalar", "_scatter_plus_scalar", "abs", "arcsin", "arcsinh",
    "arctan", "arctanh", "cbrt", "ceil", "degrees", "expm1", "fix", "floor", "log1p", "radians",
    "relu", "rint", "round", "sign", "sin", "sinh", "sqrt", "square", "tan", "tanh", "trunc",
}  # fmt: skip
_AT_ZERO: dict[str, Callable[[float, float], object]] = {
    "_plus_scalar": operator.add,
    "_minus_scalar": operator.sub,
    "_equal_scalar": operator.eq,
    "_not_equal_scalar": operator.ne,
    "_greater_scalar": operator.gt,
    "_greater_equal_scalar": operator.ge,
    "_lesser_scalar": operator.lt,
    "_lesser_equal_scalar": operator.le,
}
_CONVERTING = frozenset({"_sparse_retain", "batch_dot", "cast_storage", "dot"})
"""The operators that may give a sparse result for dense inputs."""


def maps_entries(instance: Instance, stype: str) -> bool:
    """Whether an operator of one array can be run on the stored values alone."""
    name, attributes = instance.operator.name, instance.attributes
    if name in _AT_ZERO:
        return not _AT_ZERO[name](0, attributes["scalar"])
    if name == "clip":
        return bool(attributes["a_min"] <= 0 <= attributes["a_max"])
    if name == "_contrib_quadratic":
        return not attributes["c"]
    if name == "_square_sum":
        wanted = stype, attributes["axis"], attributes["keepdims"], attributes["exclude"]
        return wanted == (ROW_SPARSE, (1,), True, False)
    return name in _KEEPING_ZEROS


def scaled_input(instance: Instance, given: Sequence[str]) -> int | None:
    """The position of the sparse input whose stored values the operator only scales by another."""
    match instance.operator.name, *given:
        case ("elemwise_mul" | "broadcast_mul", "csr" | "row_sparse", "default"):
            return 0
        case ("elemwise_mul", "default", "csr" | "row_sparse"):
            return 1
        case ("broadcast_div", "csr", "default") | ("_scatter_elemwise_div", "row_sparse", _):
            return 0
    return None


def result_format(instance: Instance, given: Sequence[str]) -> str:
    """For inputs in the `given` formats. They are MXNet's, or sparse where that falls back."""
    name, attributes = instance.operator.name, instance.attributes
    if name == "cast_storage":
        return str(attributes["stype"])
    if name == "_sparse_retain":
        return ROW_SPARSE
    if name in ("batch_dot", "dot"):
        return attributes["forward_stype"] or (
            _of_dot(attributes, *given) if name == "dot" else DENSE
        )
    if set(given) <= {DENSE}:
        return DENSE
    if (position := scaled_input(instance, given)) is not None:
        return given[position]
    first, is_uniform = given[0], len(set(given)) == 1
    if name in UNIONS or name == "elemwise_mul":
        return first if is_uniform else DENSE
    if name == "zeros_like" or maps_entries(instance, first):
        return first
    keeps_csr = (
        (name == "Concat" and is_uniform and attributes["dim"] == 0)
        or (name == "slice" and set(attributes["step"]) <= {None, 1})
        or (name == "take" and given[1] == DENSE and attributes["axis"] == 0)
    )
    return CSR if first == CSR and keeps_csr else DENSE


def _of_dot(attributes: Mapping[str, Any], lhs: str, rhs: str) -> str:
    if attributes["transpose_a"]:
        return ROW_SPARSE if lhs == CSR != rhs and not attributes["transpose_b"] else DENSE
    return CSR if (lhs, rhs) == (DENSE, CSR) else DENSE


def declared_formats(network: Network) -> dict[str, str]:
    """What the variables say of themselves."""
    said = {name: n.attrs.get("__storage_type__", "") for name, n in network.variables.items()}
    return {name: _DECLARED[number] for name, number in said.items() if number in _DECLARED}


def sparse_nodes(network: Network, variables: Formats) -> dict[Node, str]:
    """The format of each node whose result is sparse."""
    found: dict[Node, str] = {}
    for node in network.nodes:
        if node.is_variable:
            stype = variables.get(node.name, DENSE)
        elif node.op in _CONVERTING or (found and any(x.node in found for x in node.inputs)):
            stype = result_format(node.instance, [found.get(x.node, DENSE) for x in node.inputs])
        else:
            continue
        if stype != DENSE:
            found[node] = stype
    return found


def keeps_rows(node: Node, sparse: Mapping[Node, str]) -> bool:
    """Whether each row of the result comes from that row of its one input, as does a gradient."""
    if node.is_variable:
        return False
    is_sparse = sparse.get(node) == ROW_SPARSE
    return node.instance.operator.name in _LINEAR or (
        is_sparse and maps_entries(node.instance, ROW_SPARSE)
    )


def is_lookup(node: Node) -> bool:
    """Whether it takes rows of its second input, which is to get a gradient for only those."""
    if node.op == "Embedding":
        return bool(parser_for(bool)(node.attrs.get("sparse_grad", "False")))
    return node.op in ("_contrib_SparseEmbedding", "_parts_lookup")


def multiplies_rows(node: Node, sparse: Mapping[Node, str]) -> bool:
    """Whether it is a product that reads only the rows for which a CSR matrix has columns."""
    if node.op != "dot" or sparse.get(node.inputs[0].node) != CSR:
        return False
    return not (node.instance.attributes["transpose_a"] or node.instance.attributes["transpose_b"])


def tables(network: Network) -> set[str]:
    """The variables that only lookups read, and whose gradients a plan can give as rows."""
    return _read_by_rows(network, is_lookup, lambda node: False)


def row_sparse_gradients(network: Network, variables: Formats) -> set[str]:
    """The variables whose gradients are row-sparse, unless the user gives another array."""
    sparse = sparse_nodes(network, variables)
    return _read_by_rows(
        network,
        lambda node: is_lookup(node) or multiplies_rows(node, sparse),
        lambda node: keeps_rows(node, sparse),
    )


def _read_by_rows(
    network: Network, takes_rows: Callable[[Node], bool], passes_rows: Callable[[Node], bool]
) -> set[str]:
    if not (takers := set(filter(takes_rows, network.nodes))):
        return set()
    whole = {head.node for head in network.heads}
    for node in reversed(network.nodes):
        if node in whole or not passes_rows(node):
            others = (x for at, x in enumerate(node.inputs) if at != 1 or node not in takers)
            whole.update(each.node for each in others)
    return set(network.variables).difference(node.name for node in whole if node.is_variable)

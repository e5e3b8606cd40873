"""Finds the dtype of every entry from those that are given, forwards and backwards."""

from __future__ import annotations

from collections.abc import Mapping

from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import FLOAT32, INT8, NAMES, DType, as_dtype, widened
from glassnet.graph.network.fixed_point import Facts, settle
from glassnet.graph.network.nodes import Entry, Network, Node
from glassnet.graph.network.tracing import explain
from glassnet.graph.operators.registry import Role


def declared_dtype(variable: Node) -> DType | None:
    """The dtype in a variable's `__dtype__` attribute."""
    text = variable.attrs.get("__dtype__", "-1")
    if text == "-1":
        return None
    try:
        return as_dtype({str(code): dtype for code, dtype in enumerate(NAMES)}.get(text, text))
    except MXNetError as error:
        raise MXNetError(f"{variable}: __dtype__: {error}") from None


def infer_dtypes(network: Network, given: Mapping[str, DType], complete: bool) -> Facts[DType]:
    """The dtypes that follow from `given` and the variables' declarations.

    With `complete`, variables that nothing determines become float32, one at a time.
    """
    dtypes: Facts[DType] = Facts()
    for name, entry in network.sources.items():
        dtype = given[name] if name in given else declared_dtype(entry.node)
        if dtype is not None:
            dtypes[entry] = dtype

    def explained(node: Node) -> bool:
        try:
            return _visit(node, dtypes)
        except MXNetError as error:
            raise explain(node, error, [dtypes.get(entry) for entry in node.inputs]) from None

    visit = dtypes.memoised(network, explained)
    waiting = settle(network, visit, lambda: len(dtypes))
    for node in waiting if complete else ():
        if not visit(node):
            for entry, role in zip(node.inputs, node.roles()):
                if dtypes.get(entry) is None and (Role.OWN_TYPE in role or not visit(node)):
                    dtypes[entry] = FLOAT32
            visit(node)
    for entry in network.heads if complete else ():
        if entry.node.is_variable and dtypes.get(entry) is None:
            dtypes[entry] = FLOAT32
    return dtypes


def _visit(node: Node, dtypes: Facts[DType]) -> bool:
    instance = node.instance

    def assign(name: str, entry: Entry, dtype: DType | None) -> None:
        known = dtypes.get(entry)
        if dtype is not None and known is None:
            dtypes[entry] = dtype
        elif dtype is not None and known != dtype:
            raise MXNetError(f"{name} should have dtype {dtype}, but has {known}")

    if instance.definition is not None:
        ports = node.ports()
        for position, found in instance.definition.dtypes(list(map(dtypes.get, ports))):
            assign(ports[position].name, ports[position], found)
        return all(dtypes.get(entry) is not None for entry in ports)

    outputs = node.outputs
    shared = [
        entry
        for entry, slot in zip(node.inputs, instance.inputs)
        if not slot.role & (Role.OWN_TYPE | Role.WIDE)
    ]
    if instance.output_dtypes(None)[0] is None:
        shared.append(outputs[0])
    common = next((dtype for dtype in map(dtypes.get, shared) if dtype is not None), None)
    if common is None and any(Role.TYPED in slot.role for slot in instance.inputs):
        common = instance.attributes["dtype"]

    for entry, slot in zip(node.inputs, instance.inputs):
        if slot.role & (Role.INT8 | Role.FLOAT32):
            assign(slot.name, entry, INT8 if Role.INT8 in slot.role else FLOAT32)
        elif common is not None and Role.OWN_TYPE not in slot.role:
            assign(slot.name, entry, widened(common) if Role.WIDE in slot.role else common)
    results = instance.output_dtypes(common, [dtypes.get(entry) for entry in node.inputs])
    for name, entry, dtype in zip(instance.outputs, outputs, results):
        assign(name, entry, dtype)
    return all(dtypes.get(entry) is not None for entry in (*node.inputs, *outputs))

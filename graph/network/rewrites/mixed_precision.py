"""Adds casts, so that products run on 16-bit numbers and what needs more keeps float32."""

from __future__ import annotations

import collections
import enum
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from glassnet.graph.dtypes import FLOAT32, DType, code_of
from glassnet.graph.network import editing
from glassnet.graph.network.dtype_inference import infer_dtypes
from glassnet.graph.network.nodes import Entry, Network, Node
from glassnet.graph.operators.registry import Operator, Role

_KEEPS_ITS_TYPE = Role.OWN_TYPE | Role.WIDE | Role.AUXILIARY | Role.UPDATED


class Need(enum.Enum):
    """The precision in which an operator is to run."""

    NARROW = enum.auto()
    SINGLE = enum.auto()
    WIDEST = enum.auto()  # that of its widest input


class Policy(NamedTuple):
    dtype: DType
    narrow: Collection[Operator]
    single: Collection[Operator]
    conditions: Sequence[tuple[Operator, str, Collection[str]]]
    """Operators that need float32 if an attribute has one of some values."""

    def need(self, operator: Operator, attributes: Mapping[str, Any]) -> Need:
        for which, name, values in self.conditions:
            if which is operator and str(attributes.get(name)) in values:
                return Need.SINGLE
        if operator in self.narrow:
            return Need.NARROW
        return Need.SINGLE if operator in self.single else Need.WIDEST


def is_shared(role: Role) -> bool:
    """Whether an input in this role has the dtype in which its operator runs."""
    return not role & _KEEPS_ITS_TYPE


def cast(entry: Entry, dtype: DType) -> Entry:
    name = f"{editing.entry_name(entry)}_amp_cast_{dtype.name}"
    return Entry(Node("amp_cast", name, {"dtype": dtype.name}, (entry,), entry.node.source))


def convert(
    network: Network, policy: Policy, excluded: Collection[str], narrowable: Collection[str]
) -> list[Entry]:
    """The new heads, whose dtypes are the old ones'. Only float32 tensors are ever narrowed.

    The `excluded` nodes keep float32. A `narrowable` variable that is only read narrow is so too.
    """
    dtypes = infer_dtypes(network, {}, complete=True)
    casts: dict[Entry, Entry] = {}
    narrow: set[Entry] = set()

    def given_as(is_narrow: bool, entry: Entry) -> Entry:
        if (entry in narrow) == is_narrow:
            return entry
        if entry.node.is_variable:  # behind a cast, nothing tells its dtype any more
            entry.node.attrs["__dtype__"] = str(code_of(FLOAT32))
        if entry not in casts:
            casts[entry] = cast(entry, policy.dtype if is_narrow else FLOAT32)
        return casts[entry]

    def replace(node: Node, inputs: Sequence[Entry]) -> list[Entry] | None:
        if node.is_variable:
            return None
        instance, before = node.instance, [dtypes.get(entry) for entry in node.inputs]
        shared = [i for i, role in enumerate(node.roles()) if is_shared(role)]
        need = policy.need(instance.operator, instance.attributes)
        data = [inputs[i] for i in shared if Role.WEIGHT not in node.roles()[i]]
        follows = need is Need.WIDEST and bool(data) and narrow.issuperset(data)
        is_narrow = need is Need.NARROW or follows
        is_narrow &= node.name not in excluded and instance.definition is None
        is_narrow &= all(before[i] == FLOAT32 for i in shared)
        given = [given_as(is_narrow and i in shared, entry) for i, entry in enumerate(inputs)]
        outputs = editing.copied(node, tuple(given)).outputs
        if is_narrow:
            after = [policy.dtype if i in shared else dtype for i, dtype in enumerate(before)]
            results = zip(outputs, node.outputs, instance.output_dtypes(policy.dtype, after))
            narrow.update(new for new, old, dtype in results if dtype != dtypes.get(old))
        return outputs

    heads = [given_as(False, head) for head in editing.rebuild(network.heads, replace)]
    return _with_narrow_variables(Network(heads), policy.dtype, narrowable)


def _with_narrow_variables(network: Network, dtype: DType, names: Collection[str]) -> list[Entry]:
    readers: dict[str, list[Node | None]] = collections.defaultdict(list)
    for reader, entries in ((None, network.heads), *((n, n.inputs) for n in network.nodes)):
        for source, _ in entries:
            if source.is_variable and source.name in names:
                readers[source.name].append(reader)
    spared = {
        node
        for nodes in readers.values()
        if all(n and n.op == "amp_cast" and n.instance.attributes["dtype"] == dtype for n in nodes)
        for node in nodes
    }

    def replace(node: Node, inputs: Sequence[Entry]) -> Sequence[Entry] | None:
        if node not in spared:
            return None
        inputs[0].node.attrs["__dtype__"] = str(code_of(dtype))
        return inputs

    return editing.rebuild(network.heads, replace)

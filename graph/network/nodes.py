"""The operator graph: MXNet's operators and variables, under the user's names."""

from __future__ import annotations

import collections
import enum
import hashlib
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from glassnet._support.errors import MXNetError, did_you_mean
from glassnet.graph.limits import require_nodes
from glassnet.graph.operators import registry
from glassnet.graph.operators.registry import Instance, Role

VARIABLE = "null"
PARTITION = "_CachedOp"
DECLARED_WEIGHT = "__weight__"
"""The attribute of a variable that is a weight to whichever operators read it."""


@dataclass(eq=False, repr=False)
class Node:
    """A variable, or one use of an operator. Attributes are text, as in a symbol file."""

    op: str
    name: str
    attrs: dict[str, str] = field(default_factory=dict)
    inputs: tuple[Entry, ...] = ()
    source: str = ""
    """Where the user made it: `file:line`, or the file that it was loaded from."""
    subgraphs: tuple[Network, ...] = ()
    """The graphs inside a control-flow or fused node. No other node shares them."""
    is_local: bool = False
    """Whether this is a subgraph's variable, whose name means nothing outside that subgraph."""

    def __repr__(self) -> str:
        kind = "variable" if self.is_variable else self.op
        return f"{self.name} ({kind}, {self.source})" if self.source else f"{self.name} ({kind})"

    @property
    def is_variable(self) -> bool:
        return self.op == VARIABLE

    @property
    def is_known(self) -> bool:
        """Whether this is an operator that glassnet implements."""
        if "instance" in self.__dict__:
            return True
        operator = None if self.is_variable else registry.find(self.op)
        return operator is not None and operator.is_defined_for(self.attrs)

    @cached_property
    def instance(self) -> Instance:
        """The operator with this node's attributes parsed."""
        operator = registry.find(self.op)
        if operator is None:
            hint = did_you_mean(self.op, registry.names())
            raise MXNetError(
                f"{self}: the operator {self.op!r} is not supported{hint}; "
                "get_internals() gives the parts of the graph above it"
            )
        try:
            instance = operator.instantiate(self.attrs, len(self.inputs), self.subgraphs)
        except MXNetError as error:
            raise MXNetError(f"{self}: {error}") from None
        if len(self.inputs) != len(instance.inputs):
            wanted = ", ".join(slot.name for slot in instance.inputs) or "none"
            raise MXNetError(f"{self}: has {len(self.inputs)} inputs, but takes {wanted}")
        return instance

    @property
    def is_stepwise(self) -> bool:
        """Whether it is a loop or a branch whose sizes depend on data, which no plan can hold."""
        if not (self.subgraphs and self.is_known):
            return False
        is_ragged = self.instance.attributes.get("ragged", False)
        return is_ragged or any(each.has_sizes_from_data for each in self.subgraphs)

    @property
    def outputs(self) -> list[Entry]:
        return [Entry(self, index) for index in range(len(self.instance.outputs))]

    def ports(self) -> list[Entry]:
        """The inputs, the outputs, and then each subgraph's variables and outputs."""
        ports = [*self.inputs, *self.outputs]
        for subgraph in self.subgraphs:
            ports += [*map(Entry, subgraph.variables.values()), *subgraph.heads]
        return ports

    def roles(self) -> Sequence[Role]:
        """The role of each input. An unknown operator's inputs have none."""
        if not self.is_known:
            return [Role.DATA] * len(self.inputs)
        return self.instance.roles


class Entry(NamedTuple):
    """One output of a node."""

    node: Node
    output: int = 0

    @property
    def identity(self) -> Identity:
        node = self.node
        return node.name if node.op == VARIABLE and not node.is_local else self

    @property
    def name(self) -> str:
        node = self.node
        if node.is_variable:
            return node.name
        if node.is_known:
            return f"{node.name}_{node.instance.outputs[self.output]}"
        return f"{node.name}_output{self.output or ''}"


Identity: TypeAlias = Entry | str
"""What tells entries apart. For a variable, other than a subgraph's, that is its name."""


def reachable(heads: Iterable[Entry]) -> list[Node]:
    """All nodes behind `heads`, in MXNet's order: depth first, a node after its inputs."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack: list[tuple[Node | None, Any]] = [(None, iter(heads))]
    while stack:
        node, inputs = stack[-1]
        for following, _ in inputs:
            if following not in seen:
                seen.add(following)
                stack.append((following, iter(following.inputs)))
                break
        else:
            stack.pop()
            if node is not None:
                order.append(node)
    return order


class Network:
    """The graph behind some outputs. Variables that share a name are one variable."""

    def __init__(self, heads: Iterable[Entry]) -> None:
        self.heads = tuple(heads)
        self.nodes = reachable(self.heads)
        require_nodes(len(self.nodes))
        self.carried: dict[str, Entry] = {}
        """In a segment, the results of earlier ones, under names that no variable can have."""
        self.announced: Sequence[Node] = ()
        """In a segment, nodes that have run just before it, of which it only tells a monitor."""
        self._only_behind: dict[Role, frozenset[str]] = {}

    @cached_property
    def positions(self) -> dict[Node, int]:
        """Of each node in the whole network."""
        return {node: position for position, node in enumerate(self.nodes)}

    @cached_property
    def sources(self) -> dict[str, Entry]:
        """What a run may be given, by name."""
        return {name: Entry(node) for name, node in self.variables.items()} | self.carried

    @cached_property
    def variables(self) -> dict[str, Node]:
        found: dict[str, Node] = {}
        for node in self.nodes:
            if node.is_variable:
                found.setdefault(node.name, node)
        return found

    @cached_property
    def nested_nodes(self) -> list[Node]:
        """The nodes at every depth. One with subgraphs stands both before and after theirs."""
        found = []
        for node in self.nodes:
            found.append(node)
            if node.subgraphs:
                found += [*(each for inner in node.subgraphs for each in inner.nested_nodes), node]
        return found

    @cached_property
    def runs_user_code(self) -> bool:
        return any(node.op == "Custom" for node in self.nested_nodes)

    @cached_property
    def digest(self) -> str:
        """Of all that a compilation can see of it. Empty if the user's code has a say in that."""
        numbers = {node: number for number, node in enumerate(self.nodes)}

        def spelt(entries: Iterable[Entry]) -> list[tuple[int, int]]:
            return [(numbers.setdefault(node, len(numbers)), index) for node, index in entries]

        described: list[object] = [type(self).__name__]
        for node in self.nodes:
            inner = [each.digest for each in node.subgraphs]
            if node.op == "Custom" or not (all(inner) and (node.is_variable or _is_own(node.op))):
                return ""
            place = self.positions[node], node.name, node.source, node.is_local
            described.append((node.op, place, node.attrs, spelt(node.inputs), inner))
        described += spelt(self.heads), list(self.carried), spelt(self.carried.values())
        return hashlib.sha256(ascii(described).encode()).hexdigest()

    @cached_property
    def ports(self) -> dict[Node, tuple[Identity, ...]]:
        """The ports of each known operator, at every depth."""
        return {
            node: tuple([entry.identity for entry in node.ports()])
            for node in self.nested_nodes
            if node.is_known
        }

    @cached_property
    def forks(self) -> set[Identity]:
        """The entries that are read more than once, be it by nodes or as outputs."""
        read = itertools.chain(self.heads, *(node.inputs for node in self.nodes))
        counts = collections.Counter(entry.identity for entry in read)
        return {identity for identity, count in counts.items() if count > 1}

    @cached_property
    def _special_inputs(self) -> dict[Role, list[tuple[Node, Entry]]]:
        """The inputs that are more than data, each with its reader, by role."""
        found: dict[Role, list[tuple[Node, Entry]]] = {}
        for node in self.nodes:
            for entry, role in zip(node.inputs, node.roles()) if node.inputs else ():
                if role is not Role.DATA:
                    found.setdefault(role, []).append((node, entry))
        return found

    def _inputs_with(self, role: Role, unless: Role = Role.DATA) -> list[tuple[Node, Entry]]:
        fitting = (own for own in self._special_inputs if role in own and not own & unless)
        return [reading for own in fitting for reading in self._special_inputs[own]]

    @cached_property
    def variable_roles(self) -> dict[str, Role]:
        """For each variable, all the roles in which operators read it."""
        found = dict.fromkeys(self.variables, Role.DATA)
        for role, readings in self._special_inputs.items():
            for _, (source, _) in readings:
                if source.is_variable:
                    found[source.name] |= role
        return found

    @cached_property
    def auxiliary_states(self) -> list[str]:
        readings = self._inputs_with(Role.AUXILIARY, unless=Role.ENCLOSED)
        kept = {source.name for _, (source, _) in readings if source.is_variable}
        return [name for name in self.variables if name in kept]

    @cached_property
    def counted(self) -> dict[str, tuple[Node, Entry]]:
        """The nodes whose size depends on the data, each with the input that is counted for it.

        The keys, which no variable can have, name the arrays whose lengths stand for those sizes.
        """
        masks = dict(self._inputs_with(Role.COUNTED))
        return {f"\0count {self.positions[n]}": (n, masks[n]) for n in self.nodes if n in masks}

    @cached_property
    def stepwise(self) -> list[Node]:
        return [node for node in self.nodes if node.is_stepwise]

    @cached_property
    def has_sizes_from_data(self) -> bool:
        return bool(self.counted or self.stepwise)

    @cached_property
    def arguments(self) -> list[str]:
        auxiliary = set(self.auxiliary_states)
        return [name for name in self.variables if name not in auxiliary]

    def variables_only_behind(self, role: Role) -> frozenset[str]:
        """The variables whose every path to an output passes an input with `role`."""
        if role not in self._only_behind:
            self._only_behind[role] = frozenset(self.variables) - self._exposed_variables(role)
        return self._only_behind[role]

    def _exposed_variables(self, role: Role) -> set[str]:
        shielding = [own for own in self._special_inputs if role in own]
        exposed = {entry.node for entry in self.heads}
        for node in reversed(self.nodes):
            if node.inputs and node in exposed:
                exposed.update(
                    [e.node for e, r in zip(node.inputs, node.roles()) if r not in shielding]
                )
        if role is Role.WEIGHT:
            exposed = {node for node in exposed if DECLARED_WEIGHT not in node.attrs}
        return {node.name for node in exposed if node.is_variable}


def _is_own(op: str) -> bool:
    operator = registry.find(op)
    return operator is not None and str(operator.function.__module__).startswith("glassnet.")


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
    steps: tuple[int, ...] = ()
    """For each loop around the node, the step that is running. The name ends in them."""

"""The network that is being described, and all that follows from the types that are given."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Mapping

from glassnet._inspection.dumps.description import Role, TensorType
from glassnet._support.errors import MXNetError, listing, require_known
from glassnet.graph.dtypes import DType
from glassnet.graph.network import queries
from glassnet.graph.network.dtype_inference import infer_dtypes
from glassnet.graph.network.nodes import Entry, Network, Node
from glassnet.graph.operators import registry

_RANKS = range(1, 6)
_MOST_PROBED_INPUTS = 8
"""Each rank of each input costs one inference over the whole network."""

_PARAMETER_SUFFIXES = ("weight", "bias", "gamma", "beta")


class Subject:
    """Any of the shapes may be missing, and the network may have operators that cannot run.

    Args:
        saved: variables that are known to be parameters, whichever operators read them.
    """

    def __init__(
        self,
        network: Network,
        shapes: Mapping[str, tuple[int, ...]],
        dtypes: Mapping[str, DType],
        saved: Collection[str] = (),
    ) -> None:
        require_known([*shapes, *dtypes], network.variables)
        self.network = network
        self.roles = variable_roles(network, saved)
        self._given = dict(shapes)
        self._shapes = queries.infer(network, shapes)
        self._dtypes = infer_dtypes(network, dtypes, complete=True)
        self._partial: dict[str, TensorType] = {}
        for name in self._incomplete("input")[:_MOST_PROBED_INPUTS]:
            self._probe(name)

    def type_of(self, entry: Entry) -> TensorType:
        dtype = self._dtypes.get(entry)
        return TensorType(self._shapes.current_sizes(entry), None if dtype is None else dtype.name)

    def variable_type(self, name: str) -> TensorType:
        return self.type_of(Entry(self.network.variables[name]))

    @property
    def needs_shape(self) -> dict[str, TensorType]:
        """The variables whose shapes would determine the others, and what is known of them."""
        names = self._incomplete("input") or self._incomplete("parameter", "state")
        return {name: self._partial.get(name) or self.variable_type(name) for name in names}

    @property
    def unsupported(self) -> list[Node]:
        return [n for n in self.network.nested_nodes if not (n.is_variable or n.is_known)]

    @property
    def notes(self) -> list[str]:
        needed = self.needs_shape
        notes = [
            f"{name} needs a shape{_what_is_fixed(type, name in self._partial)}"
            for name, type in needed.items()
        ]
        if unsupported := dict.fromkeys(node.op for node in self.unsupported):
            notes.append(f"these operators are not supported: {listing(unsupported)}")
        return notes

    def _incomplete(self, *roles: Role) -> list[str]:
        return [
            name
            for name, role in self.roles.items()
            if role in roles and self.variable_type(name).size is None
        ]

    def _probe(self, name: str) -> None:
        """Inference waits for an input's rank, so find the ranks that the network accepts."""
        entry = Entry(self.network.variables[name])
        if self._shapes[entry] is not None:
            return
        accepted = {}
        for rank in _RANKS:
            with contextlib.suppress(MXNetError):
                accepted[rank] = queries.infer(self.network, {**self._given, name: (0,) * rank})
        if len(accepted) == 1:
            ((rank, self._shapes),) = accepted.items()
            self._given[name] = (0,) * rank
        elif fixed := [
            s for each in accepted.values() if any(s := each.current_sizes(entry) or ())
        ]:
            self._partial[name] = TensorType(fixed[0], self.type_of(entry).dtype)


def variable_roles(network: Network, saved: Collection[str] = ()) -> dict[str, Role]:
    """What each variable is to the user."""
    labels = network.variables_only_behind(registry.Role.LABEL)
    weights = network.variables_only_behind(registry.Role.WEIGHT)
    states = {n for n, role in network.variable_roles.items() if registry.Role.AUXILIARY in role}

    def role(name: str) -> Role:
        if name in labels:
            return "label"
        if name in states:
            return "state"
        # MXNet's initializers go by these suffixes too, as `dot` cannot tell a weight from data.
        is_parameter = name in weights or name in saved or name.endswith(_PARAMETER_SUFFIXES)
        return "parameter" if is_parameter else "input"

    return {name: role(name) for name in network.variables}


def _what_is_fixed(type: TensorType, has_other_ranks: bool) -> str:
    if type.shape is None:
        return ""
    if not any(type.shape):
        return f" with {len(type.shape)} axes"
    shape = ",".join("?" if size is None else str(size) for size in type.shape)
    condition = f"with {len(type.shape)} axes, " * has_other_ranks
    return f"; {condition}the network and its weights fix {shape}"

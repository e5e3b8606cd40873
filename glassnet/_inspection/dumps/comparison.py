"""Compares two networks by their structure.

Nodes are paired from certain seeds outwards along the edges. Whatever the pairing, no difference is
reported only if it maps one network exactly onto the other.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence

from glassnet._inspection.dumps.subject import variable_roles
from glassnet.graph.network import editing
from glassnet.graph.network.dtype_inference import declared_dtype
from glassnet.graph.network.nodes import Entry, Network, Node
from glassnet.graph.operators.attributes import parser_for

_RADIUS = 4
"""How far around a node is searched for something that makes it unique."""

_parse_shape = parser_for(tuple[int, ...] | None)


class _Side:
    def __init__(self, network: Network, named: Collection[str]) -> None:
        """The variables in `named` are told apart by name, and all other nodes by what they do."""
        self._network = network
        self.nodes = list(editing.output_counts(network))
        self.heads = list(map(self._merged, network.heads))
        self.inputs = {node: list(map(self._merged, node.inputs)) for node in self.nodes}
        self.settings = {node: _settings(node) for node in self.nodes}
        self.kinds = {
            n: _kind(n) + f" {n.name}" * (n.is_variable and n.name in named) for n in self.nodes
        }
        self.labels = {
            n: ascii((self.kinds[n], sorted(self.settings[n].items()))) for n in self.nodes
        }
        self.readers: dict[Node, list[tuple[Node, int]]] = {node: [] for node in self.nodes}
        for node, inputs in self.inputs.items():
            for position, entry in enumerate(inputs):
                self.readers[entry.node].append((node, position))

    def _merged(self, entry: Entry) -> Entry:
        return Entry(self._network.variables[entry.node.name]) if entry.node.is_variable else entry

    def surroundings(self) -> dict[Node, list[str]]:
        """For each node, a hash of its neighbourhood at each radius."""
        import networkx

        graph = networkx.Graph()
        graph.add_nodes_from((node, {"label": label}) for node, label in self.labels.items())
        for node, readers in self.readers.items():
            graph.add_edges_from((node, reader, {"slot": str(slot)}) for reader, slot in readers)
        return dict(networkx.weisfeiler_lehman_subgraph_hashes(graph, "slot", "label", _RADIUS))

    def fingerprint(self) -> int:
        """Equal for networks that are the same, whose nodes come in the same order."""
        positions = {node: position for position, node in enumerate(self.nodes)}
        wiring = (
            tuple((positions[node], output) for node, output in entries)
            for entries in (*self.inputs.values(), self.heads)
        )
        return hash((*self.labels.values(), *wiring))


class Comparison:
    def __init__(self, old: Network, new: Network) -> None:
        inputs = [
            {n for n, r in variable_roles(each).items() if r == "input"} for each in (old, new)
        ]
        self._old, self._new = (_Side(each, inputs[0] & inputs[1]) for each in (old, new))
        self.pairs: dict[Node, Node] = {}
        self._taken: set[Node] = set()
        self._match()

    def differences(self) -> Iterator[str]:
        old, new = self._old, self._new
        yield from (f"- {_title(node)}" for node in old.nodes if node not in self.pairs)
        yield from (f"+ {_title(node)}" for node in new.nodes if node not in self._taken)
        for before in filter(self.pairs.__contains__, old.nodes):
            after = self.pairs[before]
            was, now = old.settings[before], new.settings[after]
            changes = [
                f"{key} {was.get(key, 'unset')} -> {now.get(key, 'unset')}"
                for key in was | now
                if was.get(key) != now.get(key) and key != "subgraphs"
            ]
            if was.get("subgraphs") != now.get("subgraphs"):
                changes.append("its subgraphs differ")
            changes += self._rewiring("input", old.inputs[before], new.inputs[after])
            if changes:
                renamed = f", now {after.name}" * (before.name != after.name)
                yield f"~ {_title(before)}{renamed}: {'; '.join(changes)}"
        yield from (f"~ {change}" for change in self._rewiring("output", old.heads, new.heads))

    def _rewiring(self, what: str, old: Sequence[Entry], new: Sequence[Entry]) -> Iterator[str]:
        for position, (before, after) in enumerate(zip(old, new)):
            if (self.pairs.get(before.node), before.output) != after:
                names = map(editing.entry_name, (before, after))
                yield f"{what} {position} {' -> '.join(names)}"
        if len(old) != len(new):
            yield f"{len(old)} -> {len(new)} {what}s"

    def _match(self) -> None:
        old, new = self._old, self._new
        heads = [(before.node, after.node) for before, after in zip(old.heads, new.heads)]
        self._spread(heads, exactly=True)
        self._spread(self._unique(lambda side, node: side.labels[node]), exactly=True)
        if len(self.pairs) < min(len(old.nodes), len(new.nodes)):
            hashes = {side: side.surroundings() for side in (old, new)}
            for radius in reversed(range(_RADIUS)):
                self._spread(self._unique(lambda s, n, r=radius: hashes[s][n][r]), exactly=True)
        self._spread([*heads, *self.pairs.items()], exactly=False)
        self._spread(self._unique(lambda side, node: (node.name, side.kinds[node])), exactly=False)

    def _unique(self, key: Callable[..., Hashable]) -> list[tuple[Node, Node]]:
        """The unpaired operators and inputs that are alone with their key, on both sides."""
        old, new = (
            [
                (node, key(side, node))
                for node in side.nodes
                if node not in done and side.kinds[node] != "variable"
            ]
            for side, done in ((self._old, self.pairs), (self._new, self._taken))
        )
        return _alone_on_both_sides(old, new)

    def _spread(self, seeds: Iterable[tuple[Node, Node]], exactly: bool) -> None:
        """Pair the seeds and their neighbours for as long as they are equal, or of one kind."""
        old, new = self._old, self._new
        old_keys, new_keys = (side.labels if exactly else side.kinds for side in (old, new))
        waiting, seen = collections.deque(seeds), set()
        while waiting:
            before, after = waiting.popleft()
            if before not in self.pairs and after not in self._taken:
                if old_keys[before] != new_keys[after]:
                    continue
                self.pairs[before] = after
                self._taken.add(after)
            if before in seen or self.pairs.get(before) is not after:
                continue
            seen.add(before)
            waiting += [(a.node, b.node) for a, b in zip(old.inputs[before], new.inputs[after])]
            waiting += _alone_on_both_sides(
                [(node, (slot, old_keys[node])) for node, slot in old.readers[before]],
                [(node, (slot, new_keys[node])) for node, slot in new.readers[after]],
            )


def _alone_on_both_sides(*sides: Iterable[tuple[Node, Hashable]]) -> list[tuple[Node, Node]]:
    found: dict[Hashable, tuple[list[Node], ...]] = collections.defaultdict(lambda: ([], []))
    for index, side in enumerate(sides):
        for node, key in side:
            found[key][index].append(node)
    return [(old[0], new[0]) for old, new in found.values() if len(old) == len(new) == 1]


def _kind(node: Node) -> str:
    """The operator, whichever of its names the file uses."""
    if node.is_variable:
        return "variable"
    return node.instance.operator.name if editing.is_understood(node) else node.op


def _title(node: Node) -> str:
    return f"{node.name} ({_kind(node)})"


def _settings(node: Node) -> dict[str, str]:
    """What decides a node's results, spelt in one way and with the defaults filled in."""
    if node.is_variable:
        shape, dtype = _parse_shape(node.attrs.get("__shape__", "None")), declared_dtype(node)
        declared = {"shape": shape or None, "dtype": dtype}
        return {key: str(fact) for key, fact in declared.items() if fact is not None}
    settings = {key: text for key, text in node.attrs.items() if not key.startswith("__")}
    if editing.is_understood(node):
        operator, parsed = node.instance.operator, node.instance.attributes
        settings |= {
            key: str(parsed[key])
            for key in operator.signature.attributes
            if key in parsed and key != "definition"
        }
        settings = {key: text for key, text in settings.items() if key not in operator.ignored}
    if node.subgraphs:
        settings["subgraphs"] = str([_Side(body, ()).fingerprint() for body in node.subgraphs])
    return settings

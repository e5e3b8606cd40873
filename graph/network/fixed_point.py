"""What shape inference and dtype inference share: a table of facts, and sweeps that fill it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Generic, TypeAlias, TypeVar

from glassnet.graph.network.nodes import Entry, Identity, Network, Node
from glassnet.graph.operators.registry import Instance

T = TypeVar("T")

Visitor: TypeAlias = Callable[[Node], bool]
"""Adds to the facts about a node's entries, and says whether the node has nothing more to tell."""


class Facts(Generic[T]):
    """One fact for each entry. Variables, other than a subgraph's, are told apart by name."""

    def __init__(self) -> None:
        self._facts: dict[Identity, T] = {}

    def __len__(self) -> int:
        return len(self._facts)

    def __getitem__(self, entry: Entry) -> T:
        return self._facts[entry.identity]

    def __setitem__(self, entry: Entry, fact: T) -> None:
        self._facts[entry.identity] = fact

    def get(self, entry: Entry) -> T | None:
        return self._facts.get(entry.identity)

    def values(self) -> Iterable[T]:
        return self._facts.values()

    def at(self, identities: tuple[Identity, ...]) -> tuple[T | None, ...]:
        return tuple(map(self._facts.get, identities))

    def memoised(
        self, network: Network, visit: Visitor, is_typical: Callable[[bool], bool] = lambda _: True
    ) -> Visitor:
        """`visit`, but a node with the facts of an earlier one just learns what that one did.

        `is_typical` hears a visit's result, and says whether only those facts decided the visit.
        """
        memo: dict[tuple[Instance, tuple[T | None, ...]], tuple[list[tuple[int, T]], bool]] = {}

        def visit_once(node: Node) -> bool:
            ports = network.ports[node]
            if len(set(ports)) < len(ports):  # what one port learns, another would too
                return visit(node)
            before = self.at(ports)
            if (earlier := memo.get((node.instance, before))) is not None:
                learned, finished = earlier
                for position, fact in learned:
                    self._facts[ports[position]] = fact
            elif is_typical(finished := visit(node)):
                changes = enumerate(zip(before, self.at(ports)))
                learned = [
                    (i, new) for i, (old, new) in changes if new is not None and new is not old
                ]
                memo[node.instance, before] = learned, finished
            return finished

        return visit_once


def settle(network: Network, visit: Visitor, knowledge: Callable[[], int]) -> list[Node]:
    """Sweep forwards and backwards until `knowledge()` stops growing.

    Returns the nodes that still have something to tell.
    """
    waiting = [node for node in network.nested_nodes if node in network.ports]
    before = None
    while waiting and before != (now := (knowledge(), len(waiting))):
        before = now
        waiting = [node for node in waiting if not visit(node)]
        waiting = [node for node in reversed(waiting) if not visit(node)][::-1]
    return waiting

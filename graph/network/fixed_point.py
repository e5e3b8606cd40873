"""What shape inference and dtype inference share: a table of facts, and sweeps that fill it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

from glassnet.graph.network.nodes import Entry, Network, Node

T = TypeVar("T")


class Facts(Generic[T]):
    """One fact for each entry. Variables, other than a subgraph's, are told apart by name."""

    def __init__(self) -> None:
        self._facts: dict[Entry | str, T] = {}

    def __len__(self) -> int:
        return len(self._facts)

    def __getitem__(self, entry: Entry) -> T:
        return self._facts[_key(entry)]

    def __setitem__(self, entry: Entry, fact: T) -> None:
        self._facts[_key(entry)] = fact

    def get(self, entry: Entry) -> T | None:
        return self._facts.get(_key(entry))


def _key(entry: Entry) -> Entry | str:
    node = entry.node
    return node.name if node.is_variable and not node.is_local else entry


def settle(
    network: Network, visit: Callable[[Node], bool], knowledge: Callable[[], int]
) -> list[Node]:
    """Sweep forwards and backwards until `knowledge()` stops growing.

    `visit` returns whether a node has nothing more to tell. Returns the nodes that still have.
    """
    waiting = [node for node in network.nested_nodes if node.is_known]
    before = None
    while waiting and before != (now := (knowledge(), len(waiting))):
        before = now
        waiting = [node for node in waiting if not visit(node)]
        waiting = [node for node in reversed(waiting) if not visit(node)][::-1]
    return waiting

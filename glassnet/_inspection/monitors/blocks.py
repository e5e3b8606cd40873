"""Lends a monitor to a Gluon block.

A hybridized block is a network like any other. Of one that runs eagerly, the monitor hears what
crosses the borders of the blocks inside it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from glassnet.executor._summaries import summarize
from glassnet.gluon import Block, HybridBlock
from glassnet.graph.network.nodes import VARIABLE, Entry, Node, Side, Tap
from glassnet.ndarray import NDArray
from glassnet.runtime.programs.program import Listener


def compiled_parts(block: Block) -> list[HybridBlock]:
    if _is_compiled(block):
        assert isinstance(block, HybridBlock)
        return [block]
    return [part for child in block._children.values() for part in compiled_parts(child)]


def _is_compiled(block: Block) -> bool:
    return isinstance(block, HybridBlock) and block._active


def _called_eagerly(block: Block) -> Iterator[Block]:
    yield block
    for child in () if _is_compiled(block) else block._children.values():
        yield from _called_eagerly(child)


@contextlib.contextmanager
def borders_reported(root: Block, listener: Listener) -> Iterator[None]:
    borders = _Borders(root, listener)
    with contextlib.ExitStack() as hooks:
        for block in () if _is_compiled(root) else dict.fromkeys(_called_eagerly(root)):
            hooks.callback(block.register_forward_pre_hook(borders.enter).detach)
            hooks.callback(block.register_forward_hook(borders.leave).detach)
        yield


class _Borders:
    """An array that no block has given is the work of the block that hands it on."""

    def __init__(self, root: Block, listener: Listener) -> None:
        self._root, self._listener = root, listener
        self._watch, self._report = listener()
        self._running: list[Node] = []
        self._told: set[object] = set()

    def enter(self, block: Block, arguments: Sequence[Any]) -> None:
        if block is self._root:  # an earlier call may have failed
            self._running, self._told = [], set()
            self._listener()
        arrays, node = _arrays(arguments), Node(type(block).__name__, block.name)
        for index, array in enumerate(arrays):
            name = f"{node.name}_input{index}"
            if _contents(array) not in self._told and self._running:
                self._tell(name, self._running[-1], Side.OUTPUT, array)
            elif _contents(array) not in self._told:
                self._tell(f"data{index}" if arrays[1:] else "data", node, Side.VARIABLE, array)
            if not _is_compiled(block):
                self._tell(name, node, Side.INPUT, array)
        self._running.append(node)

    def leave(self, block: Block, arguments: Sequence[Any], result: Any) -> None:
        node, arrays = self._running.pop(), _arrays(result)
        if _is_compiled(block):
            self._told.update(map(_contents, arrays))
            return
        for like in arrays[:1] if self._watch.inputs_too else ():
            for parameter in block._reg_params.values():  # only now is each sure to have a value
                self._tell(parameter.name, node, Side.VARIABLE, parameter.data(like.context))
        for index, array in enumerate(arrays):
            if _contents(array) not in self._told:
                name = f"{node.name}_output{index if arrays[1:] else ''}"
                self._tell(name, node, Side.OUTPUT, array)

    def _tell(self, name: str, node: Node, side: Side, array: NDArray) -> None:
        self._told.add(_contents(array))
        if self._watch.matches(name) and (side is Side.OUTPUT or self._watch.inputs_too):
            source = node if side is Side.OUTPUT else Node(VARIABLE, name)
            values = array._array
            heard = summarize(name, values) if self._watch.summarize else values
            self._report(Tap(name, node, side, Entry(source)), heard)


def _arrays(nested: Any) -> list[NDArray]:
    if isinstance(nested, (list, tuple)):
        return [array for each in nested for array in _arrays(each)]
    return [nested] if isinstance(nested, NDArray) and nested.stype == "default" else []


def _contents(array: NDArray) -> object:
    """Differs after a write."""
    return array._array, array._array.storage.last_write

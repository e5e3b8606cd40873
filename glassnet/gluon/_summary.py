"""The table that `Block.summary` prints."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from glassnet.symbol import Symbol

from . import _structure
from .parameter import Parameter

if TYPE_CHECKING:
    from ._block import Block

_WIDTH = 80


def table(root: Block, inputs: Sequence[Any]) -> str:
    """Hybridized blocks run eagerly for it, as their layers cannot be seen otherwise."""
    rows: list[tuple[str, str, list[Parameter]]] = [("Input", _shapes(inputs), [])]

    def note(block: Block, inputs: Any, output: Any) -> None:
        is_traced = any(isinstance(each, Symbol) for each in _structure.leaves(output))
        if not is_traced and not block._only_chains:
            label = f"{type(block).__name__}-{len(rows)}"
            rows.append((label, _shapes(output), list(block.params.values())))

    with contextlib.ExitStack() as undo:
        for block in dict.fromkeys(block for _, block in root._walk()):
            undo.enter_context(block.register_forward_hook(note))
            if getattr(block, "_active", False):
                undo.callback(vars(block).update, _active=True)
                vars(block).update(_active=False)
        root(*inputs)

    used = [each for _, _, parameters in rows for each in parameters]
    total, unique = _size(used), _size(set(used))
    trainable = _size(each for each in used if each.grad_req != "null")
    row = "{:>20}  {:>42} {:>15}".format
    return "\n".join(
        [
            "-" * _WIDTH,
            row("Layer (type)", "Output Shape", "Param #"),
            "=" * _WIDTH,
            *(row(label, shapes, _size(parameters)) for label, shapes, parameters in rows),
            "=" * _WIDTH,
            "Parameters in forward computation graph, duplicate included",
            f"   Total params: {total}",
            f"   Trainable params: {trainable}",
            f"   Non-trainable params: {total - trainable}",
            f"Shared params in forward computation graph: {total - unique}",
            f"Unique parameters in model: {unique}",
            "-" * _WIDTH,
        ]
    )


def _shapes(nested: Any) -> str:
    return ", ".join(str(each.shape) for each in _structure.leaves(nested))


def _size(parameters: Iterable[Parameter]) -> int:
    return sum(math.prod(each.shape or (0,)) for each in parameters)

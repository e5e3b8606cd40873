"""The attributes of a convolution that bear on its algorithm, and not on its meaning."""

from __future__ import annotations

from typing import TYPE_CHECKING

from glassnet._support.errors import MXNetError

if TYPE_CHECKING:
    from glassnet.graph.network.nodes import Node

ATTRIBUTES = ("workspace", "cudnn_tune", "cudnn_off")

_DEFAULT_MEGABYTES = {"Convolution": 1024, "Deconvolution": 512}
_TIMED = {"None": None, "off": False, "limited_workspace": True, "fastest": True}


def workspace_bytes(node: Node | None) -> int | None:
    """The most that an algorithm may use for the node's products, if it sets a limit."""
    if node is None or node.is_variable or node.instance.operator.name not in _DEFAULT_MEGABYTES:
        return None
    text = node.attrs.get("workspace", str(_DEFAULT_MEGABYTES[node.instance.operator.name]))
    if not (digits := text.strip().removesuffix("L")).isdecimal():
        raise MXNetError(f"{node}: workspace must be a number of megabytes, not {text!r}")
    return int(digits) * 2**20


def asks_for_timing(node: Node | None, on_gpu: bool) -> bool | None:
    """Whether the node wants its algorithms timed, or None if it does not say.

    Old files, and all that were made from them, spell out MXNet's default for a GPU. Nobody chose
    that for a CPU, where MXNet ignores it.
    """
    text = node.attrs.get("cudnn_tune", "None") if node else "None"
    if text not in _TIMED:
        raise MXNetError(f"{node}: cudnn_tune must be one of {', '.join(_TIMED)}, not {text!r}")
    return None if text == "limited_workspace" and not on_gpu else _TIMED[text]

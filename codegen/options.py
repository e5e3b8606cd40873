"""What a schedule depends on, beside its graph."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from glassnet.codegen.target import Target
from glassnet.graph.dims import Dim

if TYPE_CHECKING:
    from glassnet.graph.ir import Value

Precision: TypeAlias = Literal["float32", "tf32", "bfloat16", "float16"]
"""What the factors of float32 products are rounded to. `"float16"` is about imported models of that
dtype instead, and rounds the result of each operator."""

Chooser: TypeAlias = Callable[["Value", Mapping[str, Dim]], str | None]
"""Names a product's algorithm, or leaves that to the cost model.

It is given each algorithm's name, with a number that is positive if it fits in the workspace.
"""


class Algorithm(NamedTuple):
    name: str
    pays: Dim = 1
    """Positive at the sizes where the cost model prefers it to those that follow."""
    workspace: Dim = 0
    """The bytes that it needs beyond its operands and its result."""


class Options(NamedTuple):
    target: Target
    threads: int
    """How finely work is cut: a CPU's threads, which change no result, or a GPU's processors."""
    largest_group: int = 64
    """Bounds the compile time and the register pressure of one kernel."""
    winograd: bool = True
    summarize: bool = False
    """Whether taps report statistics in place of tensors."""
    deterministic: bool = False
    """Whether to avoid atomic additions, whose order varies. Only a GPU has any."""
    chooser: Chooser | None = None
    precision: Precision = "float32"
    cache_bytes: int = 2**20
    """Of a core's level 2 cache. It changes no result."""

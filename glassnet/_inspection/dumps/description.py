"""A graph as people read it. Its fields are also the keys of the JSON format."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np

from glassnet.graph.network import provenance
from glassnet.graph.network.nodes import Node
from glassnet.runtime.plans.reports import Statistics

STAGES = ("operators", "primitives", "fused", "plan", "llvm", "asm", "cuda")
COMMENT_MARKERS = {"llvm": ";", "asm": "#", "cuda": "//"}
"""For each stage that is code."""

Role: TypeAlias = Literal["input", "label", "parameter", "state", "constant", "operation"]
Runs: TypeAlias = Literal["always", "once", "sometimes", "never"]
"""At the given sizes: in every run, when a parameter has changed, as the data decides, or not."""


@dataclass(frozen=True)
class TensorType:
    """None stands for a rank, a size or a dtype that is unknown."""

    shape: tuple[int | None, ...] | None
    dtype: str | None

    @property
    def size(self) -> int | None:
        if self.shape is None or None in self.shape:
            return None
        return math.prod(size or 0 for size in self.shape)

    @property
    def bytes(self) -> int | None:
        if self.size is None or self.dtype is None:
            return None
        return self.size * np.dtype(self.dtype).itemsize


@dataclass
class Item:
    """An operator, a primitive, a fused group or a step of the plan. None is an unknown count."""

    name: str
    op: str
    role: Role = "operation"
    inputs: list[tuple[int, int]] = field(default_factory=list)
    """The position of an item, and which of its outputs. In a plan, the steps that come before."""
    outputs: list[TensorType] = field(default_factory=list)
    attributes: dict[str, str] = field(default_factory=dict)
    origins: list[Node] = field(default_factory=list)
    """The user's nodes that it is, or that it computes a part of."""
    module: str = ""
    """The path of the module that an export has put it in."""
    aliases: list[str] = field(default_factory=list)
    """What an ONNX file calls its outputs."""
    plan: str = ""
    """If a run has several: forward or backward, and which segment."""
    inside: tuple[str, ...] = ()
    """The loops and branches around it, the outermost first."""
    source: str = ""
    parameters: int | None = 0
    flops: int | None = 0
    bytes: int | None = 0
    """How much it reads and writes. For a variable, its size."""
    kernels: list[str] = field(default_factory=list)
    runs: Runs = "always"
    seconds: float | None = None
    backward_seconds: float | None = None
    """The part of an operator's `seconds` that its gradients take."""
    tensors: list[Statistics] = field(default_factory=list)
    """The outputs of the nodes that end in it."""
    gradients: list[Statistics] = field(default_factory=list)
    """What those nodes contribute to the gradients of their inputs."""
    scores: dict[str, float] = field(default_factory=dict)

    @property
    def untold_module(self) -> str:
        """Its module, unless a name such as `/encoder/dense/MatMul` spells that out."""
        return "" if any(node.name.startswith("/") for node in self.origins[:1]) else self.module

    @property
    def origin_names(self) -> list[str]:
        return [node.name for node in self.origins]

    @property
    def is_stored(self) -> bool:
        """Whether it comes with the model, and so would only clutter a drawing."""
        return self.role in ("parameter", "state", "constant")


@dataclass
class Kernel:
    """One launch of the plan."""

    algorithm: str
    origins: list[str]
    runs: Runs
    seconds: float | None = None
    functions: list[str] = field(default_factory=list)
    """Keys of `Description.code`: its own function, then those that this calls."""


@dataclass
class PassReport:
    name: str
    values_before: int
    values_after: int
    changes: dict[str, dict[str, int]]
    """For each of the user's nodes, how many more primitives of each kind it has afterwards."""


@dataclass
class Finding:
    position: int | None
    """Of its item, if this stage has one."""
    story: str


@dataclass
class Description:
    title: str
    stage: str
    nodes: list[Item]
    outputs: list[tuple[int, int]] = field(default_factory=list)
    totals: dict[str, int | None] = field(default_factory=dict)
    needs_shape: dict[str, TensorType] = field(default_factory=dict)
    """The inputs without a shape, with what the rest of the network fixes of it."""
    notes: list[str] = field(default_factory=list)
    kernels: dict[str, Kernel] = field(default_factory=dict)
    code: dict[str, str] = field(default_factory=dict)
    passes: list[PassReport] = field(default_factory=list)
    seconds: float | None = None
    """Of all kernels. Those that only copy may belong to no item."""
    first_non_finite: Finding | None = None

    def to_json(self) -> str:
        return json.dumps(plain(self), indent=1) + "\n"


def plain(value: Any) -> Any:
    """As JSON can hold it. A NaN or an infinity becomes the text that JavaScript reads it from."""
    match value:
        case None | int() | str():
            return value
        case float() | np.floating():
            return float(value) if math.isfinite(value) else json.dumps(float(value))
        case Node() | np.dtype():
            return value.name
        case Statistics():
            return plain(value._asdict())
        case list() | tuple():
            return list(map(plain, value))
        case dict():
            return {key: plain(each) for key, each in value.items()}
    return plain(vars(value))


def module_of(nodes: Iterable[Node]) -> str:
    """That of the first which has one."""
    return next(filter(None, map(provenance.module, nodes)), "")


def total(counts: Iterable[int | None]) -> int | None:
    """The sum, which is unknown if a term is."""
    terms = list(counts)
    return None if None in terms else sum(filter(None, terms))


_VARIABLE, _OTHER = "#e5e7eb", "#ffffff"
_FAMILIES = {
    "conv(ol|tr|int|$)|fullyconnected|matmul|matrix product|dot$|gemm|embedding": "#c7dbf7",
    "rnn|scan|foreach|while_loop|cond$|branch|repeat |variant": "#e0d4f7",
    "norm|lrn": "#cdebd3",
    "pool|reduc|^(sum|mean|max|min)$": "#c8ecec",
    "activation|relu|sigmoid|tanh|softmax": "#fcdcc5",
    "reshape|flatten|transpos|concat|slice|split|crop|swapaxis|^broadcast$|copy": "#f3ecc8",
}


def color_of(item: Item) -> str:
    if item.role != "operation":
        return _VARIABLE
    found = (color for words, color in _FAMILIES.items() if re.search(words, item.op, re.I))
    return next(found, _OTHER)

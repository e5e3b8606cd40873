"""Names the algorithm of a step, for people."""

from __future__ import annotations

import re

from glassnet.codegen.steps import HostStep, Launch
from glassnet.graph.primitives.contraction import Convolution, MatMul
from glassnet.graph.primitives.windows import ReduceWindows


def algorithm_of(step: Launch | HostStep) -> str:
    """A template with variants gives its kernels a `variant`. Others go by their class's name."""
    if isinstance(step, HostStep):
        return "host call"
    kinds = {type(value.primitive) for value in step.computes}
    words = re.findall("[A-Z][a-z]*", type(step.kernel).__name__.removesuffix("Kernel"))
    name = " ".join(words).lower()
    if name in ("contraction", "product"):
        name = "matmul" if MatMul in kinds else "direct"
    elif name == "map" and ReduceWindows in kinds:
        name = "pooling"
    elif name == "map" and Convolution in kinds:
        name = "depthwise"
    elif name == "map" and not kinds:
        name = "copy"
    return f"{name} {getattr(step.kernel, 'variant', '')}".rstrip()

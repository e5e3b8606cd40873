"""Names the algorithm of a step, for people."""

from __future__ import annotations

import re

from glassnet.codegen.steps import HostStep, Launch


def algorithm_of(step: Launch | HostStep) -> str:
    """A template with variants gives its kernels a `variant`. Others go by their class's name."""
    if isinstance(step, HostStep):
        return "host call"
    words = re.findall("[A-Z][a-z]*", type(step.kernel).__name__.removesuffix("Kernel"))
    name = " ".join(words).lower()
    if name in ("contraction", "product", "map"):  # which serve several primitives
        own = (value.primitive.algorithm(value) for value in step.computes)
        name = next(filter(None, own), name if step.computes else "copy")
    return f"{name} {getattr(step.kernel, 'variant', '')}".rstrip()

"""Names the algorithm of a step, for people."""

from __future__ import annotations

import re

from glassnet.codegen.cpu.maps import MapKernel
from glassnet.codegen.cpu.products.contraction import ContractionKernel
from glassnet.codegen.cpu.products.winograd import WinogradKernel
from glassnet.codegen.steps import HostStep, Launch
from glassnet.graph.primitives.contraction import Convolution, MatMul
from glassnet.graph.primitives.windows import ReduceWindows


def algorithm_of(step: Launch | HostStep) -> str:
    if isinstance(step, HostStep):
        return "host call"
    kinds = {type(value.primitive) for value in step.computes}
    match step.kernel:
        case ContractionKernel(tile=tile):
            return f"{'matmul' if MatMul in kinds else 'direct'} {tile.rows}x{tile.columns}"
        case WinogradKernel(form=form):
            return f"winograd F({form.outputs},3)"
        case MapKernel() if ReduceWindows in kinds:
            return "pooling"
        case MapKernel() if Convolution in kinds:
            return "depthwise"
        case MapKernel() if not kinds:
            return "copy"
    words = re.findall("[A-Z][a-z]*", type(step.kernel).__name__.removesuffix("Kernel"))
    return " ".join(words).lower()

"""What this machine offers: an instruction set and some cores."""

from __future__ import annotations

import functools
import os
import platform

from llvmlite import binding as llvm

from glassnet._support.errors import MXNetError
from glassnet.codegen.target import TARGETS, Target
from glassnet.runtime import settings, system

_ARCHITECTURES = {"amd64": "x86_64", "arm64": "aarch64"}


@functools.cache
def runnable_targets() -> list[Target]:
    """The targets whose code this processor executes, the best first."""
    name = platform.machine().lower()
    targets = [t for t in TARGETS.values() if t.architecture == _ARCHITECTURES.get(name, name)]
    if name in ("arm64", "aarch64"):  # where LLVM knows too little of the processor
        features = {"neon": True, "dotprod": system.has_arm_dot_products()}
    else:
        features = dict(llvm.get_host_cpu_features()) if targets else {}
        features["amx-tile"] = features.get("amx-tile", False) and system.allow_matrix_registers()
    return [target for target in targets if all(map(features.get, target.features))]


def target() -> Target:
    """The target that `GLASSNET_CPU` names, or else the best one."""
    runnable = {each.name: each for each in runnable_targets()}
    if not runnable:
        raise MXNetError(
            "glassnet needs an x86-64 processor with AVX2 and FMA, or a 64-bit Arm one"
        )
    name = os.environ.get("GLASSNET_CPU", "").strip().lower() or next(iter(runnable))
    if name not in runnable:
        raise MXNetError(f"GLASSNET_CPU={name}, but this processor runs only {', '.join(runnable)}")
    return runnable[name]


def allows_winograd() -> bool:
    return bool(settings.number("GLASSNET_WINOGRAD", 1, highest=1))

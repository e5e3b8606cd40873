"""The instruction sets that code is generated for."""

from __future__ import annotations

from typing import NamedTuple

from glassnet.graph.dtypes import DType


class Target(NamedTuple):
    name: str
    architecture: str
    features: tuple[str, ...]
    """What the processor must have, in LLVM's spelling."""
    vector_bytes: int
    registers: int

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // dtype.itemsize

    @property
    def is_gpu(self) -> bool:
        return self.architecture == "cuda"


def cuda_target(capability: int) -> Target:
    """The GPUs of a compute capability, such as 90 for 9.0."""
    features = ("mma",) if capability >= 80 else ()
    return Target(f"sm_{capability}", "cuda", features, vector_bytes=16, registers=255)


_AVX2 = ("avx2", "fma", "f16c", "bmi", "bmi2")
_AVX512 = (*_AVX2, "avx512f", "avx512vl", "avx512bw", "avx512dq")

TARGETS = {
    target.name: target
    for target in (
        Target("avx512", "x86_64", _AVX512, vector_bytes=64, registers=32),
        Target("avx2", "x86_64", _AVX2, vector_bytes=32, registers=16),
        Target("neon", "aarch64", ("neon",), vector_bytes=16, registers=32),
    )
}
"""The CPUs by name, the best first."""

"""The instruction sets that code is generated for."""

from __future__ import annotations

from typing import NamedTuple

from glassnet.graph.dtypes import DType

ALIGNMENT = 64
"""Every buffer that glassnet allocates starts on a cache line."""
THREADS = 256
"""In every block of every kernel on a GPU. A launch's items are its blocks."""


class Target(NamedTuple):
    name: str
    architecture: str
    features: tuple[str, ...]
    """What the processor must have, in LLVM's spelling."""
    vector_bytes: int
    registers: int
    shared_bytes: int = 0
    """The most that a block of a GPU's threads can have."""
    emulated: tuple[str, ...] = ()
    """Features whose micro-kernels are used though they are missing, by their definitions."""

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // dtype.itemsize

    @property
    def offered(self) -> tuple[str, ...]:
        return *self.features, *self.emulated

    @property
    def is_gpu(self) -> bool:
        return self.architecture == "cuda"

    @property
    def has_tensor_cores(self) -> bool:
        """Of the kind that multiplies both float16 and TF32."""
        return "mma" in self.features


def cuda_target(capability: int) -> Target:
    """The GPUs of a compute capability, such as 90 for 9.0."""
    features = ("mma",) if capability >= 80 else ()
    kilobytes = _SHARED_KILOBYTES.get(capability, 99 if capability >= 80 else 48)
    return Target(f"sm_{capability}", "cuda", features, 16, 255, kilobytes * 1024)


_SHARED_KILOBYTES = {70: 96, 72: 96, 75: 64, 80: 163, 87: 163, 90: 227, 100: 227}
_AVX2 = ("avx2", "fma", "f16c", "bmi", "bmi2")
_AVX512 = (*_AVX2, "avx512f", "avx512vl", "avx512bw", "avx512dq")
_BF16 = (*_AVX512, "avx512vnni", "avx512bf16")

TARGETS = {
    target.name: target
    for target in (
        Target("amx", "x86_64", (*_BF16, "amx-tile", "amx-int8", "amx-bf16"), 64, 32),
        Target("avx512bf16", "x86_64", _BF16, 64, 32),
        Target("avx512vnni", "x86_64", (*_AVX512, "avx512vnni"), 64, 32),
        Target("avx512", "x86_64", _AVX512, vector_bytes=64, registers=32),
        Target("avxvnni", "x86_64", (*_AVX2, "avxvnni"), 32, 16),
        Target("avx2", "x86_64", _AVX2, vector_bytes=32, registers=16),
        Target("neondot", "aarch64", ("neon", "dotprod"), 16, 32),
        Target("neon", "aarch64", ("neon",), vector_bytes=16, registers=32),
    )
}
"""The CPUs by name, the best first."""

"""What this installation can do, under the names of MXNet's build options."""

from __future__ import annotations

import importlib.util
from collections import OrderedDict
from dataclasses import dataclass
from typing import ClassVar

from glassnet._support.errors import MXNetError, did_you_mean

_NAMES = (
    "CUDA", "CUDNN", "NCCL", "CUDA_RTC", "TENSORRT", "CPU_SSE", "CPU_SSE2", "CPU_SSE3",
    "CPU_SSE4_1", "CPU_SSE4_2", "CPU_SSE4A", "CPU_AVX", "CPU_AVX2", "OPENMP", "SSE", "F16C",
    "JEMALLOC", "BLAS_OPEN", "BLAS_ATLAS", "BLAS_MKL", "BLAS_APPLE", "LAPACK", "MKLDNN", "OPENCV",
    "CAFFE", "PROFILER", "DIST_KVSTORE", "CXX14", "INT64_TENSOR_SIZE", "SIGNAL_HANDLER", "DEBUG",
    "TVM_OP",
)  # fmt: skip
_EVERYWHERE = ("LAPACK", "PROFILER", "INT64_TENSOR_SIZE")
_WITH_AVX2 = (
    "CPU_SSE", "CPU_SSE2", "CPU_SSE3", "CPU_SSE4_1", "CPU_SSE4_2", "CPU_AVX", "CPU_AVX2", "F16C",
)  # fmt: skip


@dataclass(frozen=True)
class Feature:
    name: str
    enabled: bool

    def __repr__(self) -> str:
        return f"{'✔' if self.enabled else '✖'} {self.name}"


def feature_list() -> list[Feature]:
    """Every feature that MXNet knows. The instruction sets are those of the generated code."""
    from glassnet.runtime.native import host  # which loads LLVM

    enabled = {*_EVERYWHERE, *(_WITH_AVX2 if "avx2" in host.target().features else ())}
    if importlib.util.find_spec("mpi4py"):
        enabled.add("DIST_KVSTORE")
    if importlib.util.find_spec("cupy"):
        enabled.add("CUDA")
    return [Feature(name, name in enabled) for name in _NAMES]


class Features(OrderedDict[str, Feature]):
    """`feature_list()` by name."""

    instance: ClassVar[Features | None] = None

    def __new__(cls) -> Features:
        """As in MXNet there is only one, which each call fills anew."""
        if not isinstance(cls.instance, cls):
            cls.instance = super().__new__(cls)
        return cls.instance

    def __init__(self) -> None:
        super().__init__((feature.name, feature) for feature in feature_list())

    def __repr__(self) -> str:
        return repr(list(self.values()))

    def is_enabled(self, feature_name: str) -> bool:
        """Whether a feature is there. Its name may be in either case."""
        if (name := feature_name.upper()) not in self:
            raise MXNetError(f"there is no feature {feature_name!r}{did_you_mean(name, self)}")
        return self[name].enabled

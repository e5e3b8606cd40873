"""`mx.npx`. Its operators are not supported yet; what needs no `mx.np` array works."""

from glassnet._support import errors
from glassnet.context import (
    Context,
    cpu,
    cpu_pinned,
    current_context,
    gpu,
    gpu_memory_info,
    num_gpus,
)
from glassnet.ndarray import waitall
from glassnet.util import is_np_array, is_np_shape, reset_np, set_np

__all__ = [
    "Context", "cpu", "cpu_pinned", "current_context", "gpu", "gpu_memory_info", "is_np_array",
    "is_np_shape", "num_gpus", "reset_np", "set_np", "waitall",
]  # fmt: skip

__getattr__ = errors.not_supported_module("mx.npx", "use mx.nd")

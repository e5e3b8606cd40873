"""A device's context and its kernels, through CUDA's driver.

CuPy's modules would not do, as it never unloads one.
"""

from __future__ import annotations

import array
import collections
import contextlib
import functools
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from glassnet._support.errors import MXNetError
from glassnet.codegen.plan import Kernel, Named
from glassnet.codegen.target import THREADS

MOST_BLOCKS = 2**31 - 1


@functools.cache
def bindings() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise MXNetError(
            f"a GPU needs cuda-bindings ({error}); install glassnet's extra cuda12 or cuda13"
        ) from None
    return driver


class Function:
    """A loaded kernel. Its code stays for as long as this does."""

    def __init__(self, handle: Any, shared_bytes: int) -> None:
        self.handle, self.shared_bytes = handle, shared_bytes


class Context:
    """A device's primary one, which CuPy and PyTorch use too."""

    def __init__(self, index: int) -> None:
        self._index, self._api = index, bindings()
        self._unused: collections.deque[Any] = collections.deque()
        self._peers: set[Context] = set()
        self._check(*self._api.cuInit(0))
        self._device = self._check(*self._api.cuDeviceGet(index))
        self._handle = self._check(*self._api.cuDevicePrimaryCtxRetain(self._device))

    def _check(self, status: Any, result: Any = None) -> Any:
        if status:
            raise MXNetError(f"gpu({self._index}): {status.name}")
        return result

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """Unlike `cudaSetDevice`, this can be undone without starting another device."""
        self._check(*self._api.cuCtxPushCurrent(self._handle))
        try:
            yield
        finally:
            self._api.cuCtxPopCurrent()

    # The rest needs the context to be current.

    def reach(self, peer: Context) -> None:
        """Open a direct way to `peer`. Where the driver has none, copies go through the host."""
        if peer not in self._peers:
            self._peers.add(peer)
            self._api.cuCtxEnablePeerAccess(peer._handle, 0)

    def load(self, kernel: Kernel | Named, cubin: bytes) -> Function:
        api = self._api
        module = self._check(*api.cuModuleLoadData(cubin))
        handle = self._check(*api.cuModuleGetFunction(module, kernel.name.encode()))
        limit = api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        self._check(*api.cuFuncSetAttribute(handle, limit, kernel.shared_bytes))
        function = Function(handle, kernel.shared_bytes)
        weakref.finalize(function, self._unused.append, module)
        return function

    def unload_unused(self, stream: Any) -> None:
        """Launches of a dropped function may still wait in `stream`."""
        while self._unused:
            with contextlib.suppress(IndexError):  # another thread took the last
                module = self._unused.popleft()
                stream.synchronize()
                self._check(*self._api.cuModuleUnload(module))

    def launch(self, stream: int, function: Function, blocks: int, words: Sequence[int]) -> None:
        if blocks > MOST_BLOCKS:
            raise MXNetError(f"a kernel would need {blocks:,} blocks, more than a GPU can launch")
        config = self._api.CUlaunchConfig()
        config.gridDimX, config.blockDimX = blocks, THREADS
        config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1
        config.sharedMemBytes, config.hStream = function.shared_bytes, stream
        values = array.array("q", words)
        first, count = values.buffer_info()
        places = array.array("q", range(first, first + 8 * count, 8))
        self._check(
            *self._api.cuLaunchKernelEx(config, function.handle, places.buffer_info()[0], 0)
        )


class KernelLaunch(NamedTuple):
    """A launch with everything decided."""

    function: Function
    blocks: int
    arguments: Sequence[int]

"""One GPU's memory and stream. Every call that glassnet makes to CuPy for its work is here."""

from __future__ import annotations

import collections
import contextlib
import functools
import gc
import itertools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.codegen.plan import Kernel, Named
from glassnet.codegen.target import cuda_target
from glassnet.graph.dtypes import UINT8, DType, Tensor, convert
from glassnet.runtime import settings
from glassnet.runtime.gpu import nvrtc
from glassnet.runtime.gpu.driver import Context, Function, KernelLaunch
from glassnet.runtime.memory.devices import HOST, Device, Key
from glassnet.runtime.memory.storage import Array

STAGING_BYTES = 4 * 2**20
"""Transfers pass through pinned memory in pieces of at most this size."""
MOST_PENDING = 32
"""The pieces of uploads that may wait in the queue."""
MOST_LOADED = 4096


class Gpu(Device):
    """All work goes into one stream, so memory may be freed while queued kernels still use it."""

    def __init__(self, cupy: Any, index: int) -> None:
        super().__init__()
        self.index, self._cupy, self._cuda = index, cupy, cupy.cuda
        self._reserved_percent = settings.number("MXNET_GPU_MEM_POOL_RESERVE", 5, highest=99)
        self._context, self._pool = Context(index), cupy.cuda.MemoryPool()
        self._pending: collections.deque[tuple[Any, Any]] = collections.deque()
        self._pending_lock = threading.Lock()
        with self._selected():
            # It waits for the default stream, in which CuPy and PyTorch write to shared arrays.
            self._stream = cupy.cuda.Stream(non_blocking=False)
            self._properties = properties = cupy.cuda.runtime.getDeviceProperties(index)
        self.target = cuda_target(10 * properties["major"] + properties["minor"])
        self.processors: int = properties["multiProcessorCount"]
        self.load = functools.lru_cache(MOST_LOADED)(self._load)

    def __repr__(self) -> str:
        return f"gpu({self.index})"

    @property
    def model(self) -> str:
        return f"{self._properties['name'].decode()} with {self.processors} multiprocessors"

    @contextlib.contextmanager
    def _selected(self) -> Iterator[None]:
        runtime, driver = self._cuda.runtime, self._cuda.driver
        try:
            with self._context.current():
                yield
        except (runtime.CUDARuntimeError, driver.CUDADriverError) as error:
            raise MXNetError(f"{self}: {error}") from None

    @contextlib.contextmanager
    def _queueing(self) -> Iterator[None]:
        with self._selected(), self._stream:
            yield

    # Memory

    def memory_info(self) -> tuple[int, int]:
        """The free and the total bytes."""
        with self._selected():
            free, total = self._cuda.runtime.memGetInfo()
        return free, total

    def allocate(self, nbytes: int) -> tuple[Any, int]:
        with self._queueing():
            memory = self._take(nbytes)
            if memory is None:
                gc.collect()  # Python does not know how much its garbage holds here
                self.release()
                memory = self._take(nbytes)
        if memory is None:
            free, total = self.memory_info()
            raise MXNetError(
                f"{self} is out of memory: {nbytes:,} bytes are needed, "
                f"and {free:,} of {total:,} are free"
            )
        return memory, memory.ptr

    def _take(self, nbytes: int) -> Any:
        """Memory from the pool, or None. On growing into the reserve, it frees what is idle."""
        before = self._pool.total_bytes()
        try:
            memory = self._pool.malloc(max(nbytes, 1))
        except (MemoryError, OverflowError):
            return None
        if self._pool.total_bytes() != before:
            free, total = self.memory_info()
            if 100 * free < self._reserved_percent * total:
                self.release()
        return memory

    def release(self) -> None:
        with self._queueing():
            self._stream.synchronize()
            self._pool.free_all_blocks()

    def upload(self, address: int, values: Tensor) -> None:
        source = np.ascontiguousarray(values).reshape(-1).view(UINT8)
        with self._queueing():
            for start, piece, pinned in self._staged(source):
                HOST.upload(pinned.ptr, piece)
                self._transfer(address + start, pinned.ptr, piece.size)
                with self._pending_lock:  # the pinned memory must stay until it has been read
                    self._pending.append((self._stream.record(), pinned))
                    if len(self._pending) > MOST_PENDING:
                        self._pending[0][0].synchronize()
                        self._pending.popleft()

    def download(self, address: int, values: Tensor) -> None:
        with self._queueing():
            for start, piece, pinned in self._staged(values.reshape(-1).view(UINT8)):
                self._transfer(pinned.ptr, address + start, piece.size)
                self._stream.synchronize()
                HOST.download(pinned.ptr, piece)

    def _staged(self, data: Tensor) -> Iterator[tuple[int, Tensor, Any]]:
        for start in range(0, data.size, STAGING_BYTES):
            piece = data[start : start + STAGING_BYTES]
            yield start, piece, self._cuda.alloc_pinned_memory(piece.size)

    def _transfer(self, address: int, source: int, nbytes: int) -> None:
        runtime = self._cuda.runtime
        runtime.memcpyAsync(address, source, nbytes, runtime.memcpyDefault, self._stream.ptr)

    def copy(self, address: int, source: Device, source_address: int, nbytes: int) -> None:
        assert isinstance(source, Gpu)
        if nbytes and source is self:
            with self._queueing():
                self._transfer(address, source_address, nbytes)
        elif nbytes:
            written = source._mark()
            with source._selected():
                source._context.reach(self._context)
            with self._queueing():
                self._context.reach(source._context)
                self._stream.wait_event(written)
                self._cuda.runtime.memcpyPeerAsync(
                    address, self.index, source_address, source.index, nbytes, self._stream.ptr
                )
            read = self._mark()
            with source._selected():
                source._stream.wait_event(read)  # it may overwrite that memory next

    def _mark(self) -> Any:
        """An event after all work so far. Only by being given work does the stream wait for the
        default one."""
        with self._selected():
            return self._stream.record()

    def synchronize(self) -> None:
        with self._selected():
            self._mark().synchronize()

    # Elements

    def select(self, array: Array, key: Key, always_copy: bool = False) -> Array:
        from glassnet.runtime.gpu import elements  # which needs templates, as a plan does not

        return elements.select(array, key, always_copy)

    def assign(self, target: Array, key: Key, source: Array | Tensor, add: bool = False) -> None:
        from glassnet.runtime.gpu import elements

        if isinstance(source, np.ndarray):
            source = Array.from_numpy(convert(source, target.dtype), self)
        is_whole = len(key) == 1 and key[0] is ... and not add
        if is_whole and (source.shape, source.dtype) == (target.shape, target.dtype):
            target.copy_from(source)
        else:
            target.storage.make_writable()
            elements.assign(target, key, source, add)

    # Sharing memory through DLPack

    def export(
        self, address: int, shape: tuple[int, ...], dtype: DType, owner: object, **options: Any
    ) -> Any:
        """A capsule, which keeps `owner` alive. The `options` are those of `__dlpack__`."""
        self.synchronize()
        with self._selected():
            nbytes = math.prod(shape) * dtype.itemsize
            memory = self._cuda.UnownedMemory(address, nbytes, owner, self.index)
            array = self._cupy.ndarray(shape, dtype, self._cuda.MemoryPointer(memory, 0))
            return array.__dlpack__(**options)

    def capsule_of(self, source: Any) -> object:
        """The stream will wait for whatever still writes to it."""
        with self._selected():
            if int(self._cupy.__version__.partition(".")[0]) >= 14:  # which reads the newer form
                with contextlib.suppress(TypeError):  # its library is older than this keyword
                    return source.__dlpack__(stream=self._stream.ptr, max_version=(1, 0))
            return source.__dlpack__(stream=self._stream.ptr)

    def adopt(self, capsule: object) -> Any:
        """A CuPy array on its memory."""
        with self._queueing():
            return self._cupy.from_dlpack(capsule)

    # Kernels

    def _load(self, kernel: Kernel | Named) -> Function:
        cubin = nvrtc.cubin_of(kernel, self.target)
        with self._selected():
            self._context.unload_unused(self._stream)
            return self._context.load(kernel, cubin)

    def launch(self, calls: Sequence[KernelLaunch]) -> None:
        with self._context.current():
            self._issue(calls, self._stream)

    def _issue(self, calls: Sequence[KernelLaunch], stream: Any) -> None:
        for call in calls:
            self._context.launch(stream.ptr, *call)

    def record(self, calls: Sequence[KernelLaunch]) -> Callable[[], None]:
        """A function that makes the calls, as one CUDA graph."""
        # On a stream of its own, the recording cannot catch another thread's work.
        with self._selected(), self._cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                self._issue(calls, stream)
            finally:
                graph = stream.end_capture()

        def replay() -> None:
            with self._selected():
                graph.launch(self._stream)

        return replay

    def measure(self, calls: Sequence[KernelLaunch]) -> list[int]:
        """Make the calls, wait for them, and give the nanoseconds of each."""
        with self._queueing():
            events = [self._stream.record(self._cuda.Event())]
            for call in calls:
                self._issue([call], self._stream)
                events.append(self._stream.record(self._cuda.Event()))
            events[-1].synchronize()
            pairs = itertools.pairwise(events)
            return [round(1e6 * self._cuda.get_elapsed_time(*pair)) for pair in pairs]

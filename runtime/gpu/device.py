"""One GPU. Every call that glassnet makes to CuPy for its work stands in this file."""

from __future__ import annotations

import collections
import contextlib
import functools
import gc
import hashlib
import itertools
import math
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from glassnet.codegen.cuda.blocks import THREADS
from glassnet.codegen.cuda.printer import ENTRY
from glassnet.codegen.steps import Kernel
from glassnet.codegen.target import cuda_target
from glassnet.graph.dtypes import INT64, UINT8, DType, Tensor
from glassnet.graph.errors import MXNetError
from glassnet.runtime import settings
from glassnet.runtime.devices import Device
from glassnet.runtime.gpu import nvrtc

STAGING_BYTES = 16 * 2**20
"""Transfers pass through pinned memory in pieces of at most this size."""
MOST_PENDING = 8
"""The pieces of uploads that may wait in the queue."""
MOST_BLOCKS = 2**31 - 1


class Call(NamedTuple):
    """A launch with everything decided."""

    function: Any
    blocks: int
    arguments: Sequence[int]


class Gpu(Device):
    """All work goes into one stream, so memory may be freed while queued kernels still use it."""

    def __init__(self, cupy: Any, index: int) -> None:
        super().__init__()
        self.index, self._cupy, self._cuda = index, cupy, cupy.cuda
        self._reserved_percent = settings.number("MXNET_GPU_MEM_POOL_RESERVE", 5, highest=99)
        self._handle, self._pool = cupy.cuda.Device(index), cupy.cuda.MemoryPool()
        self._pending: collections.deque[tuple[Any, Any]] = collections.deque()
        self._pending_lock = threading.Lock()
        with self._selected():
            # It waits for the default stream, in which CuPy and PyTorch write to shared arrays.
            self._stream = cupy.cuda.Stream(non_blocking=False)
            self.target = cuda_target(int(self._handle.compute_capability))
            self.processors = int(self._handle.attributes["MultiProcessorCount"])
        self.load = functools.lru_cache(maxsize=4096)(self._load)

    def __repr__(self) -> str:
        return f"gpu({self.index})"

    @property
    def model(self) -> str:
        name = self._cuda.runtime.getDeviceProperties(self.index)["name"]
        return f"{name.decode()} with {self.processors} multiprocessors"

    @contextlib.contextmanager
    def _selected(self) -> Iterator[None]:
        """`with Device(n)` would go back to device 0 in a new thread, and so start it up too."""
        runtime, driver = self._cuda.runtime, self._cuda.driver
        try:
            before = runtime.getDevice()
            must_restore = before != self.index and driver.ctxGetCurrent() != 0
            self._handle.use()
            try:
                yield
            finally:
                if must_restore:
                    runtime.setDevice(before)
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
            free, total = self._handle.mem_info
        return free, total

    def allocate(self, nbytes: int) -> tuple[Any, int]:
        with self._queueing():
            memory = self._take(nbytes)
            if memory is None:
                gc.collect()  # Python does not know how much its garbage holds here
                self.release()
                memory = self._take(nbytes)
        if memory is None:
            self.release()
            free, total = self.memory_info()
            raise MXNetError(
                f"{self} is out of memory: {nbytes:,} bytes are needed, {free:,} of {total:,} are "
                f"free, and MXNET_GPU_MEM_POOL_RESERVE keeps {self._reserved_percent}% free"
            )
        return memory, memory.ptr

    def _take(self, nbytes: int) -> Any:
        """Memory from the pool, or None if the pool cannot grow or would eat into the reserve."""
        before = self._pool.total_bytes()
        try:
            memory = self._pool.malloc(max(nbytes, 1))
        except (MemoryError, OverflowError):
            return None
        if self._pool.total_bytes() != before:
            free, total = self._handle.mem_info
            if 100 * free < self._reserved_percent * total:
                return None
        return memory

    def release(self) -> None:
        with self._queueing():
            self._stream.synchronize()
            self._pool.free_all_blocks()

    def upload(self, address: int, values: Tensor) -> None:
        source = np.ascontiguousarray(values).reshape(-1).view(UINT8)
        with self._queueing():
            for start, piece, pinned in self._staged(source):
                np.frombuffer(pinned, UINT8, piece.size)[:] = piece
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
                piece[:] = np.frombuffer(pinned, UINT8, piece.size)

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
            with self._queueing():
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

    def adopt(self, source: Any) -> Any:
        """A CuPy array on the memory of a capsule, or of an object that can make one."""
        with self._queueing():
            return self._cupy.from_dlpack(source)

    # Kernels

    def _load(self, kernel: Kernel) -> Any:
        """CuPy's own compiler flushes subnormals to zero, so it is given a finished cubin."""
        cubin = nvrtc.cubin_of(kernel, self.target)
        with tempfile.TemporaryDirectory() as folder, self._selected():
            kind = "cubin" if cubin.startswith(b"\x7fELF") else "ptx"
            path = Path(folder, f"{hashlib.sha256(cubin).hexdigest()}.{kind}")  # CuPy's cache key
            path.write_bytes(cubin)
            return self._cupy.RawModule(path=str(path)).get_function(ENTRY)

    def launch(self, calls: Sequence[Call]) -> None:
        with self._queueing():
            _issue(calls)

    def record(self, calls: Sequence[Call]) -> Callable[[], None]:
        """A function that makes the calls, as one CUDA graph."""
        # On a stream of its own, the recording cannot catch another thread's work.
        with self._selected(), self._cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                _issue(calls)
            finally:
                graph = stream.end_capture()

        def replay() -> None:
            with self._selected():
                graph.launch(self._stream)

        return replay

    def measure(self, calls: Sequence[Call]) -> list[int]:
        """Make the calls, wait for them, and give the nanoseconds of each."""
        with self._queueing():
            events = [self._stream.record(self._cuda.Event())]
            for call in calls:
                _issue([call])
                events.append(self._stream.record(self._cuda.Event()))
            events[-1].synchronize()
            pairs = itertools.pairwise(events)
            return [round(1e6 * self._cuda.get_elapsed_time(*pair)) for pair in pairs]


def _issue(calls: Sequence[Call]) -> None:
    for function, blocks, arguments in calls:
        if blocks > MOST_BLOCKS:
            raise MXNetError(f"a kernel would need {blocks:,} blocks, more than a GPU can launch")
        # CuPy does not check arguments against the kernel, so their width must be explicit.
        function((blocks,), (THREADS,), tuple(np.array(arguments, INT64)))

"""The part of CuPy that glassnet uses, on emulated devices.

Like the real thing it is asynchronous: a stream does its work only when somebody waits for it.
"""

import collections
import contextlib
import ctypes
import functools
import threading
import time
import types

import numpy as np

from emulation import memory, sharing
from emulation.launching import CUDADriverError, Driver

_LONGEST_QUEUE = 500
_spare = collections.defaultdict(list)
"""Blocks of pinned memory, by size."""


class CUDARuntimeError(RuntimeError):
    pass


class OutOfMemoryError(MemoryError):
    pass


class Machine:
    """The devices, and a record of what was done with them. `cupy` is the module's stand-in."""

    def __init__(self, devices=2, capability=90, processors=4, capacity=2**33):
        self.devices, self.capability, self.driver = devices, capability, Driver(self)
        self.capacity, self.used = capacity, [0] * devices
        self.backwards = False
        """Reverses the order of blocks, and that of the threads in each."""
        self.started = set()
        """The devices that have a context."""
        self.counts = collections.Counter()
        self.lock = threading.RLock()
        self.thread = _ThreadState()
        self.streams = {}
        self.default_streams = collections.defaultdict(list)
        """Other libraries' work on each device. It runs when a blocking stream is given more."""

        def own(kind):
            return functools.partial(kind, self)

        major, minor = divmod(capability, 10)
        properties = {
            "name": b"Fake",
            "major": major,
            "minor": minor,
            "multiProcessorCount": processors,
        }
        runtime = types.SimpleNamespace(
            CUDARuntimeError=CUDARuntimeError,
            getDeviceCount=lambda: self.devices,
            getDevice=lambda: self.thread.device or 0,
            setDevice=self.set_device,
            getDeviceProperties=lambda device: properties,
            memGetInfo=lambda: (self.capacity - self.used[self.device], self.capacity),
            memcpyDefault=4,
            memcpyAsync=self._copy,
            memcpyPeerAsync=self._copy_from_peer,
        )
        cuda = types.SimpleNamespace(
            runtime=runtime,
            driver=types.SimpleNamespace(CUDADriverError=CUDADriverError),
            Stream=own(Stream),
            Event=Event,
            MemoryPool=own(MemoryPool),
            alloc_pinned_memory=_pinned,
            UnownedMemory=lambda ptr, size, owner, device_id: (ptr, owner),
            MemoryPointer=lambda mem, offset: (mem[0] + offset, mem[1]),
            get_elapsed_time=lambda start, end: 1e3 * (end.time - start.time),
        )
        self.cupy = types.SimpleNamespace(
            __version__="14.0.0",
            cuda=cuda,
            ndarray=sharing.Shared,
            from_dlpack=sharing.from_dlpack,
        )

    def set_device(self, device):
        self.started.add(device)
        self.thread.device = device

    @property
    def device(self):
        """The current one, which starts if it is used."""
        self.set_device(self.thread.device or 0)
        return self.thread.device

    def _copy(self, dst, src, size, kind, stream):
        stream, sides = self.streams[stream], [memory.split(each)[0] for each in (dst, src)]
        assert kind == 4 and set(sides) <= {None, stream.device, self.device}
        assert abs(dst - src) >= size, "the two ends of a copy overlap"
        self.counts["bytes downloaded"] += size * (sides[0] is None)
        stream.put(lambda: ctypes.memmove(memory.split(dst)[1], memory.split(src)[1], size))

    def _copy_from_peer(self, dst, dstDevice, src, srcDevice, size, stream):
        (one, to), (other, source) = memory.split(dst), memory.split(src)
        assert (one, other) == (dstDevice, srcDevice)
        self.streams[stream].put(lambda: ctypes.memmove(to, source, size))


class _ThreadState(threading.local):
    def __init__(self):
        self.device = self.stream = None
        self.outer_devices = []


class Stream:
    def __init__(self, machine, non_blocking):
        self._machine, self.device = machine, machine.device
        self._queue, self._captured = collections.deque(), None
        self._outer, self._is_blocking = threading.local(), not non_blocking

    @property
    def ptr(self):
        self._machine.streams[id(self)] = self
        return id(self)

    def __enter__(self):
        assert self._machine.device == self.device
        vars(self._outer).setdefault("streams", []).append(self._machine.thread.stream)
        self._machine.thread.stream = self
        return self

    def __exit__(self, *exception):
        self._machine.thread.stream = self._outer.streams.pop()

    def put(self, work):
        if self._is_blocking:
            self._queue += self._machine.default_streams.pop(self.device, ())
        (self._queue if self._captured is None else self._captured).append(work)
        if len(self._queue) > _LONGEST_QUEUE:
            self.synchronize()

    def retire(self, block):
        """Keep memory until the work before has been done."""
        self._queue.append(lambda: block)

    def synchronize(self, until=None):
        assert self._captured is None
        with self._machine.lock:
            while self._queue and not (until and until.time):
                self._queue.popleft()()

    def record(self, event=None):
        assert self._machine.device == self.device
        event = event or Event()
        event.stream = self
        self.put(lambda: setattr(event, "time", time.perf_counter()))
        return event

    def wait_event(self, event):
        self.put(event.synchronize)

    def begin_capture(self):
        self._captured = []

    def end_capture(self):
        captured, self._captured = self._captured, None
        self._machine.counts["graphs recorded"] += 1

        def launch(stream):
            assert stream.device == self.device == self._machine.device
            self._machine.counts["graphs launched"] += 1
            stream.put(lambda: [work() for work in captured])

        return types.SimpleNamespace(launch=launch)


class Event:
    time = stream = None

    def synchronize(self):
        self.stream.synchronize(until=self)


class MemoryPool:
    """It keeps count of what it would have pooled, but every block is fresh and guarded."""

    def __init__(self, machine):
        self._machine, self._total = machine, 0
        self._free = collections.defaultdict(list)

    def total_bytes(self):
        return self._total

    def malloc(self, size):
        machine, rounded = self._machine, -(-size // 512) * 512
        with machine.lock:
            if self._free[rounded]:
                self._free[rounded].pop()
            elif machine.used[machine.device] + rounded > machine.capacity:
                raise OutOfMemoryError(size)
            else:
                self._grow(rounded)
        block = memory.Block(machine.device, size)
        return MemoryPointer(block, machine.thread.stream, self._free[rounded])

    def free_all_blocks(self):
        with self._machine.lock:
            for size, blocks in list(self._free.items()):
                while blocks:
                    blocks.pop()
                    self._grow(-size)

    def _grow(self, nbytes):
        self._total += nbytes
        self._machine.used[self._machine.device] += nbytes


class MemoryPointer:
    def __init__(self, block, stream, free):
        self.ptr, self._block, self._stream, self._free = block.address, block, stream, free

    def __del__(self):
        self._stream.retire(self._block)
        self._free.append(None)


class _Pinned(np.ndarray):
    """Spoilt when it is freed, as it would be by whoever gets it next."""

    def __del__(self):
        with contextlib.suppress(AttributeError):  # a view of it
            self.block[:] = 0xFF
            _spare[self.block.size].append(self.block)


def _pinned(size):
    spare = _spare[room := 1 << size.bit_length()]
    block = spare.pop() if spare else np.empty(room, np.uint8)
    pinned = block.view(_Pinned)
    pinned.block, pinned.ptr = block, block.ctypes.data
    return pinned

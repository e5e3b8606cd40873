"""The process's one pool of threads, and the native function that runs plans on it."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from glassnet._support import forking
from glassnet._support.errors import MXNetError
from glassnet.codegen.cpu.pool_state import COPIED_BYTES, LINE, RECORD_WORDS, Field, Log
from glassnet.codegen.options import Options, Precision
from glassnet.codegen.plan import ENTRY, Kernel, Named, Opcode
from glassnet.codegen.target import Target
from glassnet.graph.dtypes import INT64, Tensor
from glassnet.runtime import system
from glassnet.runtime.memory.devices import HOST, Device
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.native import host, jit
from glassnet.runtime.threads import in_threads, thread_count

if TYPE_CHECKING:
    from glassnet.runtime.plans.image import Image
    from glassnet.runtime.plans.reports import Stopwatch

RECORDS_PER_CALL = 1024
"""The timed runner returns to have its log emptied after this many launches."""

_RUN, _word = ctypes.CFUNCTYPE(ctypes.c_int64), ctypes.c_void_p.from_param
"""Each argument must be a `_word`. Declared types would have them converted at every call."""


class Pool:
    """Native threads that share the items of large launches with the thread that runs a plan."""

    device: Device = HOST

    def __init__(self, threads: int) -> None:
        target = host.runnable_targets()[0]
        self.threads = threads
        routines = list(map(_routine, ("Runner", "Worker", "Copier")))
        loaded = in_threads(lambda each: jit.load(each, target), routines, threads)
        self._runner, self._worker, self._copier = loaded.values()
        self._state = Array((Field.CURSORS + threads * LINE,), INT64)
        self.address = self._state.address
        self._run: Callable[..., int] = _RUN(self._runner.address)
        # The threads use this state and code even while the interpreter shuts down.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        self._start()
        forking.register(after_in_child=self._start)

    def options(self, precision: Precision | None) -> Options:
        """The environment never lowers a CPU's precision."""
        options = Options(host.target(), self.threads, winograd=host.allows_winograd())
        cache_bytes = system.level_2_bytes() or options.cache_bytes
        return options._replace(precision=precision or options.precision, cache_bytes=cache_bytes)

    def load(self, kernels: Sequence[Kernel | Named], target: Target) -> Sequence[jit.Code]:
        return jit.load_all(kernels, target)

    def runner(
        self, image: Image, frame: Array, stopwatch: Stopwatch | None = None
    ) -> Callable[[int], int]:
        pool, code, slots = map(_word, (self.address, image.instructions.address, frame.address))
        if stopwatch is None:
            return lambda position: self._run(pool, code, slots, _word(position))
        memory = Array((Log.RECORDS + RECORDS_PER_CALL * RECORD_WORDS,), INT64)
        log = memory.write()
        log[[Log.CLOCK, Log.CAPACITY]] = system.CLOCK[1], RECORDS_PER_CALL

        def run(position: int) -> int:
            log[Log.COUNT] = 0
            position = self._run_timed(pool, code, slots, _word(position), _word(memory.address))
            for record in log[Log.RECORDS :].reshape(-1, RECORD_WORDS)[: log[Log.COUNT]].tolist():
                stopwatch.add(*record)
            return position

        return run

    @functools.cached_property
    def _run_timed(self) -> Callable[..., int]:
        timed = _routine("Runner", system.CLOCK[0])
        self._timed_runner = jit.load(timed, host.runnable_targets()[0])
        return _RUN(self._timed_runner.address)

    def copy(self, destination: int, source: int, nbytes: int) -> None:
        """Copy between ranges that do not overlap."""
        self._launch(self._copier, -(-nbytes // COPIED_BYTES), nbytes, destination, source, nbytes)

    def copy_rows(self, table: Array, rows: Tensor, adjacent: Array, writes: bool) -> None:
        """From `rows` of `table` to `adjacent`, or the other way round."""
        rows, width = np.ascontiguousarray(rows, INT64), adjacent.nbytes // len(rows)
        if rows.min() < 0 or int(rows.max()) >= table.nbytes // width:
            raise MXNetError(f"some of the rows lie outside an array of shape {table.shape}")
        (_held, whole), (_also_held, part) = table.pinned(), adjacent.pinned()
        arguments = whole, part, rows.ctypes.data, width, writes
        self._launch(self._row_copier, len(rows), adjacent.nbytes, *arguments)

    @functools.cached_property
    def _row_copier(self) -> jit.Code:
        return jit.load(_routine("RowCopier"), host.runnable_targets()[0])

    def _launch(self, code: jit.Code, items: int, nbytes: int, *arguments: int) -> None:
        """Run a plan of one kernel that moves `nbytes`, and whose frame starts with `arguments`."""
        count = len(arguments)
        frame = (ctypes.c_int64 * (count + 3))(*arguments, code.address, items, nbytes // 8)
        plan = (ctypes.c_int64 * 10)(Opcode.LAUNCH, count, 0, count + 1, count + 2, Opcode.YIELD)
        position = 0
        while position != 1:
            position = self._run(_word(self.address), plan, frame, _word(position))

    def _start(self) -> None:
        state = self._state.write()
        state[:] = 0
        state[Field.THREADS] = self.threads
        for field, address in system.thread_functions().items():
            state[Field[field]] = address
        system.initialize_lock(self._field(Field.MUTEX), self._field(Field.CONDITION))
        for _ in range(self.threads - 1):
            # A thread that cannot be started is no loss: the others take over its share.
            system.start_thread(self._worker.address, self.address)

    def _field(self, field: int) -> int:
        return self.address + field * INT64.itemsize


def _routine(name: str, *fields: str) -> Named:
    def describe() -> Kernel:
        from glassnet.codegen.cpu import runner

        kernel: Kernel = getattr(runner, name)(*fields)
        return kernel

    return Named(repr((name, fields)), ENTRY, 0, describe)


_pool: Pool | None = None
_lock = forking.lock()


def shared() -> Pool:
    global _pool
    if _pool is None:
        host.target()  # raises on a processor that glassnet does not support
        with _lock:
            _pool = _pool or Pool(thread_count())
            HOST.copy_rows = _pool.copy_rows
            if _pool.threads > 1:
                HOST.copy_in_threads = _pool.copy
    return _pool

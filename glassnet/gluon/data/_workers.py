"""Loading batches ahead of their use, in other processes or threads.

The pools of `concurrent.futures` wait at exit for whatever they have begun, so with one of them a
worker that is stuck would keep its program alive.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
import multiprocessing
import multiprocessing.util
import os
import pickle
import queue
import random
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from glassnet._support.errors import MXNetError
from glassnet.context import Context, cpu
from glassnet.runtime import random as random_state
from glassnet.runtime import system

Load: TypeAlias = Callable[[Any], Any]
"""Makes the batch with the given indices."""

_GRACE = 1.0
"""Seconds that a retired worker may take to end by itself while the program exits."""


def in_threads(
    load: Load, batches: Iterable[Any], workers: int, ahead: int, timeout: float | None
) -> Iterator[Any]:
    return _in_order([_Worker(load, lambda: None)] * workers, batches, ahead, timeout)


def in_processes(
    load: Load, batches: Iterable[Any], workers: int, ahead: int, timeout: float | None
) -> Iterator[Any]:
    # A seed belongs to a batch, so that it does not matter which worker takes it.
    seeds = random.Random(random_state.next_key())
    jobs = ((indices, seeds.getrandbits(63)) for indices in batches)
    packed = load if system.START_METHOD == "fork" else _pickled(load)
    processes = [_Process(packed) for _ in range(workers)]
    try:
        yield from _in_order([_Worker(p.load, p.retire) for p in processes], jobs, ahead, timeout)
    except (_Late, KeyboardInterrupt):
        for process in processes:
            process.kill()
        raise


def _pickled(load: Load) -> bytes:
    """For workers that cannot inherit it."""
    try:
        return bytes(ForkingPickler.dumps(load))
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise MXNetError(
            "on this system a DataLoader's processes need a data set and a batchify_fn that can "
            f"be pickled, or else pass thread_pool=True: {error}"
        ) from error


class _Late(MXNetError):
    """A batch did not arrive in time."""


class _Worker(NamedTuple):
    load: Load
    retire: Callable[[], None]

    def serve(self, waiting: queue.SimpleQueue[tuple[Any, futures.Future[Any]] | None]) -> None:
        for job, batch in iter(waiting.get, None):
            if batch.set_running_or_notify_cancel():
                try:
                    batch.set_result(self.load(job))
                except BaseException as error:
                    batch.set_exception(error)
        self.retire()


def _in_order(
    workers: Sequence[_Worker], jobs: Iterable[Any], ahead: int, timeout: float | None
) -> Iterator[Any]:
    """What the jobs give. Each worker gets a daemon thread, and retires when the pass ends."""
    waiting: queue.SimpleQueue[tuple[Any, futures.Future[Any]] | None] = queue.SimpleQueue()
    pending: collections.deque[futures.Future[Any]] = collections.deque()
    jobs, owner = iter(jobs), os.getpid()

    def submit(count: int) -> None:
        for job in itertools.islice(jobs, count):
            pending.append(futures.Future())
            waiting.put((job, pending[-1]))

    try:
        for worker in workers:
            threading.Thread(None, worker.serve, "glassnet-loader", [waiting], daemon=True).start()
        submit(max(ahead, 1))
        while pending:
            if not futures.wait([pending[0]], timeout).done:
                raise _Late(
                    f"a DataLoader worker gave no batch within timeout={timeout} seconds; "
                    "raise that if loading is merely slow"
                )
            batch = pending.popleft().result()
            submit(1)
            yield batch
    finally:
        if os.getpid() == owner:  # another loader's worker may collect its copy of this generator
            for future in pending:
                future.cancel()
            for _ in workers:
                waiting.put(None)


class _Process:
    """A worker. A forked one inherits the data set, so that may be large and may hold lambdas."""

    def __init__(self, load: Load | bytes) -> None:
        starting: Any = multiprocessing.get_context(system.START_METHOD)
        self._pipe, theirs = starting.Pipe()
        # A pickle waits for the first job, as `start` would block until the worker had read it.
        self._unsent = load if isinstance(load, bytes) else None
        inherited = None if self._unsent else load
        self._process = starting.Process(target=_serve, args=(inherited, theirs))
        with theirs:  # once only the worker has this end, its death shows at the other
            self._process.start()
        self._deadline = 0.0
        self._at_exit = multiprocessing.util.Finalize(None, self._end, exitpriority=0)
        self.kill = self._process.kill

    def load(self, job: Any) -> Any:
        try:
            if self._unsent:
                self._await_greeting()
            self._pipe.send((*job, self._unsent))
            self._unsent = None
            batch, error, where = self._pipe.recv()
        except (EOFError, OSError):
            causes = "it crashed, was killed, or ran out of memory"
            if system.START_METHOD == "spawn":
                causes += ", or the program lacks `if __name__ == '__main__':`"
            raise MXNetError(
                f"a DataLoader worker died: {causes}; num_workers=0 loads in this process"
            ) from None
        if error is not None:
            raise error from MXNetError(f"in a DataLoader worker:\n{where}")
        return batch

    def _await_greeting(self) -> None:
        """On Windows, the pipe does not show the death of a worker that has not yet taken it."""
        if self._pipe not in wait([self._pipe, self._process.sentinel]):
            raise EOFError
        self._pipe.recv()

    def retire(self) -> None:
        self._deadline = time.monotonic() + _GRACE
        with contextlib.suppress(OSError):
            self._pipe.send(None)
        with self._pipe:  # a worker that has had no job may yet greet
            self._process.join()
        self._at_exit.cancel()

    def _end(self) -> None:
        self._process.join(max(self._deadline - time.monotonic(), 0))
        self.kill()


def _serve(load: Load | None, pipe: Connection) -> None:
    Context.default_ctx = cpu()  # the parent's may be a GPU, which does not survive a fork
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if load is None:
        pipe.send("ready")
    for indices, seed, pickled in iter(pipe.recv, None):
        try:
            if load is None:
                load, pickled = pickle.loads(pickled), None
            _seed(seed)
            pipe.send((load(indices), None, ""))
        except BaseException as error:
            where = traceback.format_exc()
            try:
                pipe.send((None, error, where))
            except Exception:  # it cannot be pickled
                pipe.send((None, MXNetError(repr(error)), where))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _seed(seed: int) -> None:
    random_state.seed(seed)
    random.seed(seed)
    # Both are Mersenne twisters, so the same seed would give them the same numbers.
    np.random.seed([random.getrandbits(32) for _ in range(2)])

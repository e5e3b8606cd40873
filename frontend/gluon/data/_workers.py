"""Loading batches ahead of their use, in other processes or threads."""

from __future__ import annotations

import collections
import concurrent.futures as futures
import itertools
import multiprocessing
import os
import random
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from glassnet.context import Context, cpu
from glassnet.graph.errors import MXNetError
from glassnet.runtime import random as random_state

Load: TypeAlias = Callable[[Any], Any]
"""Makes the batch with the given indices."""

_load: Load  # set in a worker process


def in_threads(
    load: Load, batches: Iterable[Any], workers: int, ahead: int, timeout: float | None
) -> Iterator[Any]:
    pool = futures.ThreadPoolExecutor(workers, "glassnet-loader")
    try:
        yield from _in_order((pool.submit(load, each) for each in batches), ahead, timeout)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def in_processes(
    load: Load, batches: Iterable[Any], workers: int, ahead: int, timeout: float | None
) -> Iterator[Any]:
    # Forked workers inherit the data set, so that it may be large and may hold lambdas.
    pool = futures.ProcessPoolExecutor(
        workers, multiprocessing.get_context("fork"), _start, (load,)
    )
    # A seed belongs to a batch, so that it does not matter which worker takes it.
    seeds, owner = random.Random(random_state.next_key()), os.getpid()
    try:
        jobs = (pool.submit(_load_seeded, each, seeds.getrandbits(63)) for each in batches)
        yield from _in_order(jobs, ahead, timeout)
    except futures.BrokenExecutor as error:
        raise MXNetError(
            "a DataLoader worker died: it crashed, was killed, or ran out of memory; "
            "num_workers=0 loads in this process"
        ) from error
    except _Late:
        for process in list(pool._processes.values()):  # the pool would wait for them at exit
            process.kill()
        raise
    finally:
        if os.getpid() == owner:  # another loader's worker may collect its copy of this generator
            pool.shutdown(wait=False, cancel_futures=True)


class _Late(MXNetError):
    """A batch did not arrive in time."""


def _in_order(
    jobs: Iterator[futures.Future[Any]], ahead: int, timeout: float | None
) -> Iterator[Any]:
    pending = collections.deque(itertools.islice(jobs, max(ahead, 1)))
    while pending:
        if not futures.wait([pending[0]], timeout).done:
            raise _Late(
                f"a DataLoader worker gave no batch within timeout={timeout} seconds; "
                "raise that if loading is merely slow"
            )
        batch = pending.popleft().result()
        pending.extend(itertools.islice(jobs, 1))
        yield batch


def _start(load: Load) -> None:
    global _load
    _load = load
    Context.default_ctx = cpu()  # the parent's may be a GPU, which does not survive a fork
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _load_seeded(indices: Any, seed: int) -> Any:
    random_state.seed(seed)
    random.seed(seed)
    # Both are Mersenne twisters, so the same seed would give them the same numbers.
    np.random.seed([random.getrandbits(32) for _ in range(2)])
    return _load(indices)

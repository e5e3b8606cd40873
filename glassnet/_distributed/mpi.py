"""The processes of a job, and what they do together. Only `_heartbeat` also calls MPI."""

from __future__ import annotations

import atexit
import contextlib
import hashlib
import itertools
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from glassnet._distributed import launcher
from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import Tensor

MESSAGE_BYTES = 4 << 20
"""Longer buffers are cut: MPI's scratch then stays in the cache, and its counts within 32 bits."""

_TIMEOUT_SECONDS = 600
_SPIN_SECONDS, _LONGEST_NAP = 0.002, 0.02
_DMLC_VARIABLES = ("DMLC_ROLE", "DMLC_PS_ROOT_URI", "DMLC_NUM_WORKER", "DMLC_NUM_SERVER")


class Job:
    """All ranks must call the same collectives in the same order, or MPI hangs or mixes them up.

    So collectives stand in a `together` block, which first checks that every rank is there. Leaving
    the program is such a block too, and that is how an early exit is noticed.
    """

    def __init__(self, mpi: Any, patience: int) -> None:
        self._mpi, self._world = mpi, mpi.COMM_WORLD.Dup()
        self.rank: int = self._world.rank
        self.size: int = self._world.size
        self._process, self._lock = os.getpid(), threading.Lock()
        self._unfinished: str | None = None
        """The block that this rank is in, or that an exception has thrown it out of."""
        self._stop_beating: Callable[[], None] = lambda: None
        if self.size > 1:
            launcher.end_job_on_exception()
            atexit.register(self._leave)
            if self._world.allreduce(mpi.Query_thread(), mpi.MIN) == mpi.THREAD_MULTIPLE:
                from glassnet._distributed.heartbeat import (
                    Heartbeat,  # few that import this module come here
                )

                self._stop_beating = Heartbeat(mpi, patience, lambda: self._unfinished).stop

    @contextlib.contextmanager
    def together(self, action: str, details: Sequence[str] = ()) -> Iterator[None]:
        """Wait for all ranks, and raise unless they give the same `action` and `details`."""
        if os.getpid() != self._process:
            raise MXNetError("a forked process cannot use its parent's distributed kvstore")
        with self._lock:
            if self._unfinished:
                raise MXNetError(f"rank {self.rank} was interrupted in {self._unfinished}")
            self._unfinished = action
            if not self._is_unanimous("\n".join([action, *details])):
                intents = self._world.allgather((action, list(details)))
                self._unfinished = None
                raise MXNetError(_disagreement(intents))
            yield
            self._unfinished = None

    def agree(self, action: str, details: Sequence[str] = ()) -> None:
        """An empty `together` block."""
        with self.together(action, details):
            pass

    def gather(self, action: str, value: Any) -> list[Any]:
        """Every rank's `value`, in a block of its own."""
        with self.together(action):
            return list(self._world.allgather(value))

    def sum(self, flat: Tensor) -> None:
        """Replace `flat` with its sum over the ranks."""
        for message in _messages(flat):
            self._world.Allreduce(self._mpi.IN_PLACE, message)

    def broadcast(self, flat: Tensor) -> None:
        """Replace `flat` with rank 0's."""
        for message in _messages(flat):
            self._world.Bcast(message)

    def _is_unanimous(self, intent: str) -> bool:
        own = hashlib.blake2b(intent.encode(errors="replace"), digest_size=16).digest()
        every = bytearray(len(own) * self.size)
        request, start = self._world.Iallgather(own, every), time.monotonic()
        # MPI's own waiting spins, on a core that a slower rank may need. Naps add 2% to a wait.
        while not request.Test():
            if (waited := time.monotonic() - start) > _SPIN_SECONDS:
                time.sleep(min(waited / 50, _LONGEST_NAP))
        return every == own * self.size

    def _leave(self) -> None:
        if os.getpid() != self._process or self._mpi.Is_finalized():
            return
        if self._unfinished:
            launcher.end_job(f"rank {self.rank} exits in the middle of {self._unfinished}")
        try:
            self.agree("the end of the program")
        except BaseException as error:
            launcher.end_job(str(error))
        self._stop_beating()


_job: Job | None = None


def join() -> Job:
    """This process's job. The first call returns once every rank has made it."""
    global _job
    _job = _job or _start()
    return _job


def has_peers() -> bool:
    """Whether this process has joined a job with other ranks."""
    return _job is not None and _job.size > 1


def _start() -> Job:
    if found := [name for name in _DMLC_VARIABLES if name in os.environ]:
        raise MXNetError(
            f"{found[0]} is set, but glassnet has no parameter servers and does not work under "
            "MXNet's launch.py; unset the DMLC variables and start with `mpirun -n N python ...`"
        )
    patience = _timeout("GLASSNET_SILENCE_TIMEOUT")
    with _deadline():
        job = Job(_library(), patience)
    if job.size == 1 and (launched := launcher.launched_ranks()) > 1:
        raise MXNetError(
            f"{launched} ranks were launched, but MPI sees only this one; "
            "start them with the mpirun of the MPI library that mpi4py loads, or give srun the "
            "--mpi=... that this library needs"
        )
    return job


def _library() -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise MXNetError(
            "a distributed kvstore needs `pip install 'glassnet[dist]'` and an MPI library, such "
            f"as `pip install mpich` ({str(error).partition(chr(10))[0]})"
        ) from error
    if not MPI.Is_initialized():
        MPI.Init_thread()
    return MPI


def _timeout(variable: str) -> int:
    seconds = os.environ.get(variable, "").strip() or str(_TIMEOUT_SECONDS)
    if not (seconds.isdecimal() and 0 < int(seconds) < 10**9):
        raise MXNetError(f"{variable}={seconds} is not a positive number of seconds")
    return int(seconds)


def _deadline() -> contextlib.AbstractContextManager[None]:
    """A rank that exits before it joins tells no one, so the others may wait only so long."""
    seconds = _timeout("GLASSNET_JOIN_TIMEOUT")
    return launcher.deadline(
        seconds,
        f"some rank has not created its kvstore within {seconds} s, and may have exited; "
        "if it needs longer, set GLASSNET_JOIN_TIMEOUT",
    )


def _messages(flat: Tensor) -> Iterator[Tensor]:
    length = MESSAGE_BYTES // flat.itemsize
    return (flat[start : start + length] for start in range(0, len(flat), length))


def _disagreement(intents: Sequence[tuple[str, list[str]]]) -> str:
    rank = next(rank for rank, intent in enumerate(intents) if intent != intents[0])
    (action, details), (other_action, other_details) = intents[0], intents[rank]
    if action != other_action:
        return (
            f"rank 0 is at {action}, but rank {rank} is at {other_action}; every rank must make "
            "the same calls, and so needs the same number of batches"
        )
    pairs = itertools.zip_longest(details, other_details, fillvalue="nothing more")
    ours, theirs = next(pair for pair in pairs if pair[0] != pair[1])
    return f"the ranks differ at {action}: rank 0 has {ours}, but rank {rank} has {theirs}"

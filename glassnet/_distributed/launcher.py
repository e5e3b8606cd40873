"""What a launcher such as `mpirun` tells a process, and how the process ends the whole job."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from types import TracebackType
from typing import NoReturn

from glassnet.runtime import system

# Slurm comes last: `mpirun` may use it to start one helper of its own on each machine.
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_WATCHDOG = """
import os, sys, threading
process, signal, seconds, reason = sys.argv[1:]
(parent := threading.Thread(target=os.read, args=(0, 1), daemon=True)).start()
parent.join(min(int(seconds), threading.TIMEOUT_MAX))
if parent.is_alive():
    print("glassnet:", reason, file=sys.stderr, flush=True)
    os.kill(int(process), int(signal))
"""


def launched_ranks() -> int:
    """How many processes Open MPI's or MPICH's launcher or Slurm's `srun` has started, or 1."""
    sizes = (os.environ.get(name, "") for name in _SIZE_VARIABLES)
    return next((int(size) for size in sizes if size.isdecimal()), 1)


def end_job_on_exception() -> None:
    """Have an uncaught exception end every rank, of which the others would wait for ever."""
    report, process = sys.excepthook, os.getpid()

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        try:
            report(kind, error, trace)
        finally:
            if os.getpid() == process:  # a forked child is no rank
                end_job()

    sys.excepthook = hook


def end_job(reason: str = "") -> NoReturn:
    """Die of a signal, upon which the launcher ends the other ranks and fails.

    `MPI_Abort` needs a rank that has joined, and MPICH's launcher overlooks the exit status of one
    that has not.
    """
    with contextlib.suppress(Exception):
        sys.stderr.write(reason and f"glassnet: {reason}\n")
        sys.stderr.flush()
        sys.stdout.flush()
    os.kill(os.getpid(), system.KILL)
    os._exit(1)


@contextlib.contextmanager
def deadline(seconds: int, reason: str) -> Iterator[None]:
    """End the job if the block takes longer. A thread cannot: mpi4py starts MPI with the GIL."""
    import subprocess  # every program that reads data imports this module, and few come here

    arguments = map(str, [os.getpid(), int(system.KILL), seconds, reason])
    command = [sys.executable, "-I", "-S", "-c", _WATCHDOG, *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as watchdog:
        try:
            yield
        finally:
            watchdog.kill()

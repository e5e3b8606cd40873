"""Starts real MPI jobs on this machine."""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PATIENCE = 300
"""Seconds after which a job counts as hung."""


def mpirun(ranks, *arguments, cwd=None, **variables):
    """The finished job of `python *arguments`, with both streams in `stdout`."""
    before = shared_segments()
    job = finished(start(ranks, arguments, cwd, variables))
    if job.returncode:
        remove_abandoned(shared_segments() - before)
    return job


def start(ranks, arguments, cwd, variables, within=(), options=()):
    """The launcher's process. `within` is a command that runs it, and `options` are its own."""
    pytest.importorskip("mpi4py")
    folders = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    launcher = shutil.which("mpirun", path=folders) or pytest.skip("there is no mpirun")
    command = map(str, [*within, launcher, *options, "-n", ranks, sys.executable, *arguments])
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen([*command], cwd=cwd, env=os.environ | variables, text=True, **streams)


def finished(job):
    with job:
        try:
            output, _ = job.communicate(timeout=PATIENCE)
        except subprocess.TimeoutExpired:
            job.terminate()  # which the launcher passes on to the ranks
            pytest.fail(f"the job hung:\n{job.communicate()[0]}")
    return subprocess.CompletedProcess(job.args, job.returncode, output)


def succeeded(job):
    assert job.returncode == 0, job.stdout
    return job.stdout


def shared_segments():
    return set(Path("/dev/shm").glob("mpich_shm_*"))


def remove_abandoned(segments):
    """MPICH leaves a failed job's shared memory behind, and a container has little of it."""
    mapped = ""
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            mapped += (process / "maps").read_text(errors="replace")
    for segment in segments:
        with contextlib.suppress(OSError):
            if str(segment) not in mapped:
                segment.unlink()

"""Calls a function of this folder in a process of its own, under an engine's Python."""

from __future__ import annotations

import contextlib
import importlib
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

PEERS = Path(os.environ.get("PEERS") or Path.home() / ".cache" / "glassnet-peers")
ENVIRONMENTS = {"mxnet": "mx", "onnxruntime": "rt", "openvino": "rt", "torch": "rt"}


def environment() -> dict[str, str]:
    """For a process that is timed. Unless it is told, MXNet takes only half the cores."""
    return {"OMP_NUM_THREADS": str(len(os.sched_getaffinity(0))), **os.environ}


class Failure(Exception):
    """A call raised an exception, or its process died."""


def python_of(engine: str) -> Path:
    if engine == "glassnet":
        return Path(sys.executable)
    python = PEERS / ENVIRONMENTS[engine] / "bin" / "python"
    if not python.exists():
        sys.exit(f"{engine} is not installed in {PEERS}: run benchmarks/install_peers.sh")
    return python


class Process:
    """Starts at the first call, and again after a crash. `variables` join its environment."""

    def __init__(self, engine: str, **variables: str) -> None:
        self.engine, self._variables = engine, variables
        self._child: Any = None

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        self.send(function, *arguments)
        return self.receive()

    def send(self, function: Callable[..., Any], *arguments: object) -> None:
        if self._child is None:
            self._log = tempfile.TemporaryFile()  # noqa: SIM115  (it lives as long as the child)
            self._child = subprocess.Popen(
                [python_of(self.engine), __file__],
                env=environment() | self._variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
            )
        # A script's functions call their module `__main__`, so the file gives the name.
        module = Path(function.__code__.co_filename).stem
        _Pickler(self._child.stdin).dump((module, function.__name__, arguments))
        self._child.stdin.flush()

    def receive(self) -> Any:
        try:
            problem, result = pickle.load(self._child.stdout)
        except (EOFError, pickle.UnpicklingError):
            status = self._child.wait()
            self._log.seek(0)
            problem = f"died with status {status}: {self._log.read()[-200:].decode('latin-1')}"
            self.close()
        if problem:
            raise Failure(f"{self.engine}: {' '.join(problem.split())[:300]}")
        return result

    def close(self) -> None:
        if self._child is not None:
            self._child.kill()
            self._child.communicate()
            self._log.close()
            self._child = None

    def __enter__(self) -> Process:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Pickler(pickle.Pickler):
    """Spells arrays so that NumPy 1 and NumPy 2 read each other's."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, np.ndarray):
            return np.ndarray, (value.shape, value.dtype.str, value.tobytes())
        return NotImplemented


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what an engine prints must not mix with the replies
    with contextlib.suppress(EOFError):
        while True:
            module, name, arguments = pickle.load(sys.stdin.buffer)
            try:
                reply = None, getattr(importlib.import_module(module), name)(*arguments)
            except Exception as error:
                reply = f"{type(error).__name__}: {error}", None
            _Pickler(replies).dump(reply)
            replies.flush()


if __name__ == "__main__":
    _serve()

"""Runs cases in another process, so that a crash or a hang is a finding like any other."""

import faulthandler
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from multiprocessing.connection import Connection, Pipe
from typing import NamedTuple

from fuzzing.cases import Case
from fuzzing.checking import Finding, check
from fuzzing.growing import Untraceable, grow
from glassnet.context import _parse

CASES_PER_PROCESS = 300
SILENT_SECONDS = 900
"""After this long, a process that uses no processor time counts as hung too."""


class Settings(NamedTuple):
    context: str = "cpu"
    operators: tuple = ()
    """The only ones to use, if any."""
    prelude: str = ""
    """A `module` that each process imports first, or a `module:function` that it calls."""
    cpu_seconds: float = 120
    """A case that takes more is a hang."""


class Outcome(NamedTuple):
    case: Case | None
    finding: Finding | None
    figures: Counter


class Worker:
    def __init__(self, settings):
        self._settings, self._process = settings, None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop()

    def run(self, request):
        """The outcome of a case, or of the one that grows from a seed."""
        if self._process is None or self._served == CASES_PER_PROCESS:
            self._start()
        self._served += 1
        case = None
        try:
            self._connection.send(request)
            while self._connection.poll(SILENT_SECONDS):
                if isinstance(answer := self._connection.recv(), Outcome):
                    return answer
                case = answer
            kind = "hang"
        except (EOFError, ConnectionError):
            code = self._process.wait()
            name = signal.Signals(-code).name if code < 0 else f"status {code}"
            kind = "hang" if name == "SIGPROF" else f"crash ({name})"
        self._log.seek(0)
        finding = Finding(kind, self._log.read(1500).decode(errors="replace"))
        self._stop()
        return Outcome(case, finding, Counter())

    def _start(self):
        self._stop()
        self._connection, theirs = Pipe()
        self._log, self._served = tempfile.TemporaryFile(), 0  # noqa: SIM115
        code = f"from {__name__} import serve; serve({theirs.fileno()})"
        environment = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", code],
                env=os.environ | environment,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
            )
        self._connection.send(self._settings)

    def _stop(self):
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._connection.close()
            self._log.close()
            self._process = None


def serve(descriptor):
    connection = Connection(descriptor)
    settings = connection.recv()
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)
    warnings.simplefilter("ignore")
    if settings.prelude and callable(prelude := pkgutil.resolve_name(settings.prelude)):
        prelude()
    context = _parse(settings.context)
    while True:
        case, finding, figures = connection.recv(), None, Counter()
        signal.setitimer(signal.ITIMER_PROF, settings.cpu_seconds)
        try:
            case = case if isinstance(case, Case) else grow(case, settings.operators)
            connection.send(case)
            figures = check(case, context)
        except Finding as found:
            finding = found
        except Exception as error:
            if isinstance(error, Untraceable):
                case, error = error.case, error.__cause__
            detail = "".join(traceback.format_exception(error, limit=-4))
            finding = Finding(type(error).__name__, detail)
        connection.send(Outcome(case if isinstance(case, Case) else None, finding, figures))

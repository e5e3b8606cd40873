"""Run an unchanged MXNet program, with `import mxnet` giving glassnet."""

from __future__ import annotations

import argparse
import os
import sys
from types import ModuleType

import glassnet
from glassnet._support.errors import MXNetError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] PROGRAM.py [ARGUMENT ...]"
    parser.add_argument(
        "argv",  # in one piece, because argparse would swallow a "--" after the program's name
        nargs=argparse.REMAINDER,
        metavar="PROGRAM.py [ARGUMENT ...]",
        help="the Python file, and the arguments that it gets",
    )
    parser.set_defaults(refuse=parser.error)


def main(options: argparse.Namespace) -> None:
    if not options.argv:
        options.refuse("name the Python file to run")
    path = os.path.abspath(options.argv[0])
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        raise MXNetError(f"cannot read {options.argv[0]}: {error.strerror}") from None

    # Unlike under runpy, the program stays `__main__` for its threads and exit handlers.
    program = sys.modules["__main__"] = ModuleType("__main__")
    program.__file__ = path
    sys.argv[:] = options.argv
    glassnet.alias_mxnet()
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(program))
    except Exception as error:
        # The program's own traceback, also for the errors that other commands put in one line.
        frames = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        sys.exit(1)

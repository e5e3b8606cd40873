"""Run an unchanged MXNet program, with `import mxnet` giving glassnet."""

from __future__ import annotations

import argparse
import importlib.util
import os
import sys
from importlib.abc import InspectLoader
from pathlib import Path
from types import ModuleType

import glassnet
from glassnet._support.errors import MXNetError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] (PROGRAM.py | -m MODULE) [ARGUMENT ...]"
    parser.add_argument(
        "-m", dest="is_module", action="store_true", help="run a module, as `python -m` does"
    )
    parser.add_argument(
        "argv",  # in one piece, because argparse would swallow a "--" after the program's name
        nargs=argparse.REMAINDER,
        metavar="PROGRAM.py [ARGUMENT ...]",
        help="the Python file or the module, and the arguments that it gets",
    )
    parser.set_defaults(refuse=parser.error)


def main(options: argparse.Namespace) -> None:
    if not options.argv:
        options.refuse("name the Python file or the module to run")
    sys.argv[:] = options.argv
    glassnet.alias_mxnet()
    # Unlike under runpy, the program stays `__main__` for its threads and exit handlers.
    program = sys.modules["__main__"] = ModuleType("__main__")
    source = (_module_source if options.is_module else _file_source)(sys.argv[0], program)
    try:
        exec(compile(source, str(program.__file__), "exec", dont_inherit=True), vars(program))
    except Exception as error:
        # The program's own traceback, also for the errors that other commands put in one line.
        frames = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        sys.exit(1)


def _file_source(name: str, program: ModuleType) -> bytes:
    program.__file__ = os.path.abspath(name)
    sys.path.insert(0, os.path.dirname(os.path.realpath(name)))
    try:
        return Path(name).read_bytes()
    except OSError as error:
        raise MXNetError(f"cannot read {name}: {error.strerror}") from None


def _module_source(name: str, program: ModuleType) -> str:
    sys.path.insert(0, os.getcwd())
    try:
        spec = importlib.util.find_spec(name)
        if spec and spec.submodule_search_locations is not None:
            spec = importlib.util.find_spec(name := f"{name}.__main__")
    except ImportError as error:
        raise MXNetError(f"cannot run {name}: {error}") from None
    loader = spec and spec.loader
    if not (spec and isinstance(loader, InspectLoader) and (source := loader.get_source(name))):
        raise MXNetError(f"cannot run {name}: there is no such Python module")
    vars(program).update(
        __spec__=spec, __package__=spec.parent, __loader__=loader, __file__=spec.origin
    )
    sys.argv[0] = str(spec.origin)
    return source

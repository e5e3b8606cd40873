"""The `glassnet` command.

A subcommand is a module with `add_arguments(parser)` and `main(options)`, whose docstring's first
line is its summary. `main` may return an exit status.
"""

from __future__ import annotations

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence

import glassnet
from glassnet._support.errors import MXNetError
from glassnet.tools import (
    _options,
    _script,
    cache,
    check,
    compare,
    convert,
    diff,
    dump,
    info,
    opperf,
    quantize,
    run,
)

_SUBCOMMANDS = {
    "run": run,
    "check": check,
    "compare": compare,
    "script": _script,
    "dump": dump,
    "diff": diff,
    "convert": convert,
    "quantize": quantize,
    "opperf": opperf,
    "info": info,
    "cache": cache,
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status: 1 for bad input, 2 for wrong usage."""
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may be in any script
    try:
        status: int | None = _SUBCOMMANDS[options.command].main(options)
        sys.stdout.flush()
    except MXNetError as error:
        _options.tell(f"glassnet {options.command}: error: {error}")
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Python flushes once more at exit, which must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status or 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("glassnet", description="Run and inspect MXNet 1.x models.")
    parser.add_argument("--version", action="version", version=f"glassnet {glassnet.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _SUBCOMMANDS.items():
        summary = (module.__doc__ or "").partition("\n")[0]
        module.add_arguments(commands.add_parser(name, help=summary, description=summary))
    return parser


if __name__ == "__main__":
    sys.exit(main())

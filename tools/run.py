"""Run a saved network once, and summarise or save its outputs."""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, get_args

from glassnet._formats import files
from glassnet._support.errors import MXNetError
from glassnet.codegen.options import Precision
from glassnet.graph.dtypes import Tensor
from glassnet.tools import _options, _profile, _running

if TYPE_CHECKING:
    from glassnet.debug import Statistics
    from glassnet.executor import Executor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _options.add_model_arguments(parser)
    _running.add_backward_argument(parser)
    parser.add_argument(
        "--precision", choices=get_args(Precision), help="that of products, as in glassnet.load"
    )
    parser.add_argument(
        "--monitor", nargs="?", const="", metavar="PATTERN",
        help="summarise every operator's outputs; with a regular expression, "
        "the outputs, inputs and weights whose names start with a match",
    )  # fmt: skip
    parser.add_argument(
        "--find-nan", action="store_true",
        help="name the node at which the first NaN or infinity starts, and then exit with status 1",
    )  # fmt: skip
    parser.add_argument(
        "--allow-inf", action="append", default=[], metavar="PATTERN",
        help="let the nodes whose whole names match have infinities, as attention masks do",
    )  # fmt: skip
    parser.add_argument(
        "--inside-loops", action="store_true",
        help="have --monitor, --find-nan and --record look at each step of a loop",
    )  # fmt: skip
    parser.add_argument(
        "--record", metavar="FILE.npz", help="save every tensor, for `glassnet compare`"
    )
    parser.add_argument(
        "--profile", action="store_true",
        help="list each kernel's nodes, algorithm, time, GFLOP/s and GB/s",
    )  # fmt: skip
    _profile.add_runs_argument(parser)
    _profile.add_sort_argument(parser)
    parser.add_argument("-o", "--output", metavar="OUT.npz", help="save the outputs, by name")


def main(options: argparse.Namespace) -> int:
    # Importing the compiler takes a while, which `--help` should not wait for.
    from glassnet._models.predictor import require_precision
    from glassnet.executor._summaries import summarize

    model_options = _options.read_model_options(options)
    _options.refuse_overwriting(model_options, options.output, options.record)
    if options.allow_inf and not options.find_nan:
        raise MXNetError("--allow-inf needs --find-nan")
    if options.inside_loops and not _has_monitors(options):
        raise MXNetError("--inside-loops needs --monitor, --find-nan or --record")
    executor, run = _running.prepare(model_options, options.backward)
    if options.precision is not None:
        require_precision(options.precision, executor._ctx)
        executor._programs.use_precision(options.precision)
    if not _has_monitors(options):
        run()
    elif not _watch(executor, run, options):
        return 1

    names, outputs = executor._symbol.list_outputs(), [each._array for each in executor.outputs]
    if options.output is not None:
        _save(options.output, names, [output.read() for output in outputs])
    _print_table("output", list(map(summarize, names, outputs)))
    if options.profile:
        print("", _profile.report(executor, run, options.runs, options.sort), sep="\n")
    return 0


def _has_monitors(options: argparse.Namespace) -> bool:
    return options.find_nan or options.record is not None or options.monitor is not None


def _watch(executor: Executor, run: Callable[[], None], options: argparse.Namespace) -> bool:
    """Whether no NaN was found. Each monitor has its turn, even if the run fails."""
    from glassnet import debug

    def record() -> None:
        with debug.record(executor, options.record, inside_loops=options.inside_loops):
            run()

    def monitor() -> None:
        _monitor(executor, run, options.monitor, options.inside_loops)

    def find_nan() -> None:
        with debug.find_nan(executor, options.allow_inf, options.inside_loops):
            run()
        print(f"no NaN, and no infinity{' but those allowed' if options.allow_inf else ''}\n")

    wanted = options.record is not None, options.monitor is not None, options.find_nan
    failure, is_finite = None, True
    for job in itertools.compress((record, monitor, find_nan), wanted):
        try:
            job()
        except debug.NonFiniteError as found:
            print(found)
            is_finite = False
        except MXNetError as error:
            failure = failure or error
    if failure is not None:
        raise failure
    return is_finite


def _monitor(executor: Executor, run: Callable[[], None], pattern: str, inside_loops: bool) -> None:
    from glassnet import debug

    with debug.statistics(executor, pattern, bool(pattern), inside_loops) as rows:
        try:
            run()
        finally:  # a run that fails still tells what came before
            if rows:
                # `conv_weight` names a variable, and at once the input that it is.
                _print_table("tensor", [next(same) for _, same in itertools.groupby(rows, repr)])
                print()
    if not rows:
        _options.note(f"no tensor's name matches {pattern!r} from its start")


def _print_table(title: str, rows: Sequence[Statistics]) -> None:
    from glassnet.executor._summaries import Columns

    columns = Columns(title, (row.name for row in rows))
    print(columns.heading, *map(columns.row, rows), sep="\n")


def _save(path: str, names: Sequence[str], outputs: Sequence[Tensor]) -> None:
    from glassnet._formats.open_formats import write_npz

    members: dict[str, Tensor] = {}
    for position, (name, output) in enumerate(zip(names, outputs)):
        while name in members:
            name = f"{name}_{position}"
        members[name] = output
    with files.atomic_write(path) as file:
        write_npz(file, members)

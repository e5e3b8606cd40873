"""Run a saved network once, and summarise or save its outputs."""

from __future__ import annotations

import argparse
import re
import zipfile
from collections.abc import Callable, Sequence

import numpy as np

from glassnet import _files
from glassnet.graph.dtypes import Tensor
from glassnet.graph.errors import MXNetError
from glassnet.tools import _console, _options

_NAME_WIDTH_LIMIT = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _options.add_model_arguments(parser)
    parser.add_argument(
        "--monitor", nargs="?", const="", metavar="PATTERN",
        help="summarise every operator's outputs as they are computed; with a regular expression, "
        "the outputs, inputs and weights whose names start with a match",
    )  # fmt: skip
    parser.add_argument(
        "--profile", action="store_true",
        help="list each kernel's nodes, algorithm, time, GFLOP/s and GB/s",
    )  # fmt: skip
    parser.add_argument(
        "--runs", type=_options.positive, default=10, metavar="N",
        help="how many runs --profile takes the median of (default: 10)",
    )  # fmt: skip
    parser.add_argument("-o", "--output", metavar="OUT.npz", help="save the outputs, by name")


def main(options: argparse.Namespace) -> None:
    # Importing the compiler takes a while, which `--help` should not wait for.
    from glassnet._programs import Observer
    from glassnet.graph.network.lowering import Watch
    from glassnet.tools import _model, _profile

    model_options = _options.read_model_options(options)
    matches = None if options.monitor is None else _matcher(options.monitor)
    symbol, context, arrays = _model.load(model_options)
    executor = symbol.bind(context, arrays, aux_states=arrays)
    names = symbol.list_outputs()
    if matches is not None:
        monitored = _Table("tensor", symbol.get_internals().list_outputs())
        executor._lineage.observer = Observer(
            lambda tap, array: monitored.add(tap.name, array._array.read()),
            Watch(matches, inputs_too=bool(options.monitor)),
        )
    outputs = [output._array.read() for output in executor.forward()]
    if options.output is not None:
        _save(options.output, names, outputs)
    if matches is not None:
        if monitored.is_empty:
            _console.note(f"no tensor's name matches {options.monitor!r} from its start")
        else:
            print()
    table = _Table("output", names)
    for name, output in zip(names, outputs):
        table.add(name, output)
    if options.profile:
        executor.set_monitor_callback(None)  # taps would change the kernels
        print("", *_profile.table(_profile.kernel_times(executor.forward, options.runs)), sep="\n")


class _Table:
    """Prints a tensor's statistics at once, so that a run that fails has told what came before."""

    def __init__(self, title: str, names: Sequence[str]) -> None:
        self._title = title
        self._width = min(max(map(len, [title, *names])), _NAME_WIDTH_LIMIT)
        self._last: tuple[str, ...] | None = None

    @property
    def is_empty(self) -> bool:
        return self._last is None

    def add(self, name: str, values: Tensor) -> None:
        if self.is_empty:
            self._print(self._title, "shape", "dtype", "min", "max", "mean")
        with np.errstate(all="ignore"):
            numbers = [values.min(), values.max(), values.mean(dtype=float)] if values.size else []
        row = (
            _console.printable(name),
            "x".join(map(str, values.shape)),
            values.dtype.name,
            *([f"{float(number):.6g}" for number in numbers] or "---"),
        )
        if row != self._last:  # `conv_weight` names a variable, and at once the input that it is
            self._print(*row)
        self._last = row

    def _print(self, name: str, shape: str, dtype: str, *numbers: str) -> None:
        columns = "".join(f"{number:>13}" for number in numbers)
        print(f"{name:{self._width}}  {shape:16} {dtype:7}{columns}", flush=True)


def _matcher(pattern: str) -> Callable[[str], object]:
    try:
        return re.compile(pattern).match
    except re.error as error:
        raise MXNetError(f"--monitor: {pattern!r} is not a regular expression: {error}") from None


def _save(path: str, names: Sequence[str], outputs: Sequence[Tensor]) -> None:
    """Write an .npz file. `numpy.savez` cannot take every name, such as `file`."""
    members: dict[str, Tensor] = {}
    for position, (name, output) in enumerate(zip(names, outputs)):
        while name in members:
            name = f"{name}_{position}"
        members[name] = output
    with _files.atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, output in members.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, output, allow_pickle=False)

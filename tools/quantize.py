"""Quantize a model to 8 bits, leaving in float what would exceed a budget for the error."""

from __future__ import annotations

import argparse
import functools
import math
import os
import sys
import tempfile
import time
import timeit
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, TypeVar

from glassnet._support.errors import MXNetError, listing, require_known
from glassnet._support.text import printable
from glassnet.graph.dtypes import Tensor
from glassnet.tools import _options

if TYPE_CHECKING:
    import onnx

    from glassnet._inspection.quantizing.search import Outcome
    from glassnet._models.predictor import Predictor

T = TypeVar("T")
Sample = Mapping[str, Tensor]

_SECONDS_BETWEEN_LINES, _TIMED_RUNS = 10, 7


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="an .onnx file or a checkpoint")
    parser.add_argument(
        "--samples", required=True, metavar="X.npz",
        help="realistic inputs by name, a sample in each row; a .npy file serves a single input",
    )  # fmt: skip
    parser.add_argument(
        "--max-error", type=float, default=0.03, metavar="X",
        help="the budget for the outputs' relative L2 error (default: 0.03)",
    )  # fmt: skip
    parser.add_argument("-o", "--output", required=True, metavar="OUT.onnx")


def main(options: argparse.Namespace) -> None:
    from glassnet._models.model_files import is_onnx
    from glassnet._models.predictor import load
    from glassnet._onnx import require_onnx

    require_onnx()
    from glassnet._inspection.quantizing import search
    from glassnet.onnx._exporting import save

    if not 0 < options.max_error < math.inf:
        raise MXNetError(f"--max-error must be a positive number, not {options.max_error}")
    folder = os.path.dirname(output := os.path.expanduser(options.output)) or os.curdir
    if not is_onnx(output) or not os.path.isdir(folder):
        raise MXNetError(f"{output} must end in .onnx, and lie in a folder that exists")
    original = load(options.model)
    read = _options.ModelOptions(*original._files, {}, {None: options.samples}, "cpu")
    _options.refuse_overwriting(read, output)
    samples = _samples(options.samples, original)
    original(samples[0])  # so that a mistake shows now, and in the user's names
    model = _as_onnx(original, samples[0])
    size = _bytes(model)
    with tempfile.TemporaryDirectory() as scratch:
        outcome = search.within_budget(model, samples, options.max_error, scratch, _progress)
    new_size = _bytes(outcome.model)
    save(outcome.model, output)
    print(f"wrote {printable(output)}")
    _report(
        outcome, options.max_error, (size, new_size), _times(samples[-1], original, outcome.loaded)
    )


def _samples(path: str, model: Predictor) -> list[Sample]:
    """A row is a batch of one, unless the model takes it as it is or fixes another size."""
    from glassnet.tools import _model

    arrays, names, imported = _model.arrays_in(path), model.inputs, model._model.imported
    declared = imported.inputs if imported else {}
    if None in arrays and len(names) == 1:
        arrays = {names[0]: arrays[None]}
    if missing := [name for name in names if name not in arrays]:
        raise MXNetError(f"{path} has no array for {listing(missing)}")
    require_known(map(str, arrays), [*names, *declared], "input")
    columns = {}
    for name in names:
        rows, shape = arrays[name], declared.get(name, (None,) * arrays[name].ndim)
        batch = (shape[0] or 1) if len(shape) == rows.ndim else 0
        starts = range(0, len(rows) - batch + 1, batch) if batch else ()
        columns[name] = [rows[at : at + batch] for at in starts] if batch else list(rows)
    if len(counts := {len(each) for each in columns.values()}) != 1 or 0 in counts:
        found = listing(f"{len(each)} for {name}" for name, each in columns.items())
        raise MXNetError(f"{path} must have the same number of samples for each input: {found}")
    return [dict(zip(columns, row)) for row in zip(*columns.values())]


def _as_onnx(model: Predictor, sample: Sample) -> onnx.ModelProto:
    import onnx

    from glassnet.onnx._exporting import Checkpoint

    if model._model.imported:
        return onnx.load(model._files.graph, format="protobuf")
    shapes = {name: each.shape for name, each in sample.items()}
    return Checkpoint(
        model.symbol, {n: x for n, x in model.params.items() if n not in shapes}
    ).export(shapes, {})


def _progress(task: str, items: Collection[T]) -> Iterator[T]:
    """A terminal's line is written over. A log gets one now and then."""
    is_live, told = sys.stderr.isatty(), -math.inf
    for number, item in enumerate(items, 1):
        if is_live or time.monotonic() - told > _SECONDS_BETWEEN_LINES:
            print(
                f"{task}: {number} of {len(items)}", end="\r" if is_live else "\n", file=sys.stderr
            )
            told = time.monotonic()
        yield item
    print(end="\n" * is_live, file=sys.stderr)


def _bytes(model: onnx.ModelProto) -> int:
    """Protocol Buffers cannot measure a whole that is larger than 2 GiB."""
    return sum(each.ByteSize() for each in (*model.graph.initializer, *model.graph.node))


def _times(sample: Sample, *models: Predictor) -> list[float]:
    """Taking turns spreads the machine's noise over all."""
    calls = [functools.partial(each, sample) for each in models]
    rounds = [[timeit.timeit(call, number=1) for call in calls] for _ in range(_TIMED_RUNS)]
    return list(map(min, zip(*rounds)))


def _report(outcome: Outcome, budget: float, sizes: tuple[int, int], times: list[float]) -> None:
    count, (before, after) = outcome.quantized + len(outcome.left), times
    errors = outcome.errors
    judged = f"on {len(errors)} held-out samples, at worst {max(errors):.3g}"
    print(f"error   {errors.pooled:.3g} {judged} (budget: {budget:g})")
    print(f"size    {sizes[1] / 1e6:.3g} MB, from {sizes[0] / 1e6:.3g} MB")
    print(
        f"speed   {after * 1e3:.3g} ms for a sample on this processor, from {before * 1e3:.3g} ms"
    )
    print(f"layers  {outcome.quantized} of {count} quantized, with {outcome.share:.0%} of the work")
    if outcome.left:
        print("left in float, with the error that each would cause alone:")
    for name, module, harm in outcome.left:
        print(printable(f"  {harm:7.1e}  {name}  {module}").rstrip())

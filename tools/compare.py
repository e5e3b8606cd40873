"""Find the layers at which two models, engines, precisions or recordings differ."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from glassnet._formats import files
from glassnet._support.errors import MXNetError
from glassnet.tools import _options

if TYPE_CHECKING:
    from glassnet._inspection.comparing.comparison import Comparison, Side
    from glassnet.graph.dtypes import Tensor

_MOST_LISTED = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", metavar="A", help="the reference: a model, or an .npz recording")
    parser.add_argument("second", nargs="?", metavar="B", help="what is compared with it")
    parser.add_argument(
        "--against", choices=("onnxruntime", "bfloat16", "tf32"),
        help="in place of B, the same model in another engine or precision",
    )  # fmt: skip
    _options.add_shape_argument(parser)
    _options.add_input_arguments(parser)
    parser.add_argument(
        "--top", type=_options.positive, metavar="N",
        help="list only the N layers that make most error (default: all, in their order)",
    )  # fmt: skip
    parser.add_argument(
        "--max-error", type=float, metavar="X",
        help="the relative L2 error up to which outputs agree (default: what rounding explains)",
    )  # fmt: skip
    parser.add_argument(
        "--html", metavar="FILE", help="also write the viewer, coloured by each layer's error"
    )
    for option, kind in (("--rtol", "relative"), ("--atol", "absolute")):
        parser.add_argument(
            option, type=float, metavar="X",
            help=f"for the elements of two recordings, the {kind} tolerance of numpy.isclose",
        )  # fmt: skip


def main(options: argparse.Namespace) -> int:
    from glassnet._inspection.comparing import comparison
    from glassnet._models import model_files

    if (options.second is None) == (options.against is None):
        raise MXNetError("name two models or recordings, or one model and --against")
    names = [name for name in (options.first, options.second) if name is not None]
    models = [name for name in names if not comparison.is_recording(name)]
    if not models and (options.input or options.shape):
        raise MXNetError("--input and --shape are for models, but these are recordings")
    if _is_by_element(options, are_recordings=not (models or options.against)):
        return _list_differences(options)
    for name in names:
        read = model_files.locate(name) if name in models else model_files.Files(name, None)
        given: dict[str | None, str] = {
            path: path.partition("=")[2] or path for words in options.input for path in words
        }
        _options.refuse_overwriting(_options.ModelOptions(*read, {}, given, ""), options.html)
    sides, inputs = _sides(options, names, models)
    sides += [options.against] * bool(options.against)
    found = comparison.compare_models(sides[0], sides[1], inputs, max_error=options.max_error)
    _report(found, options.top)
    if options.html is not None:
        page = found.html().encode()
        with files.atomic_write(options.html) as file:
            file.write(page)
    return 0 if found.agrees else 1


def _is_by_element(options: argparse.Namespace, are_recordings: bool) -> bool:
    """That is the default for two recordings of one network."""
    from glassnet._inspection.monitors.recording import opened

    is_by_layer = any(each is not None for each in (options.top, options.max_error, options.html))
    if options.rtol is not None or options.atol is not None:
        if is_by_layer or not are_recordings:
            raise MXNetError(
                "--rtol and --atol compare two recordings element by element; "
                "--max-error is the tolerance of a comparison by layers"
            )
        return True
    if is_by_layer or not are_recordings:
        return False
    with opened(options.first) as first, opened(options.second) as second:
        return first.nodes.keys() == second.nodes.keys()


def _list_differences(options: argparse.Namespace) -> int:
    from glassnet import debug

    differences = debug.compare(options.first, options.second, options.rtol or 0, options.atol or 0)
    if not differences:
        print("the recordings agree")
        return 0
    first, *others = differences
    print(f"first difference: {first}")
    for difference in others[:_MOST_LISTED]:
        print(f"  {difference}")
    if len(others) > _MOST_LISTED:
        print(f"  and {len(others) - _MOST_LISTED:,} more")
    return 1


def _sides(
    options: argparse.Namespace, names: list[str], models: list[str]
) -> tuple[list[Side], dict[str, Tensor] | None]:
    """And the inputs, unless they are left to a recording."""
    from glassnet._models.predictor import load
    from glassnet.tools import _model

    loaded = {name: load(name, options.context) for name in models}
    sides: list[Side] = [loaded.get(name, name) for name in names]
    if not models or (models != names and not (options.input or options.shape)):
        return sides, None
    as_for_run = argparse.Namespace(**vars(options), symbol=models[0], params=None)
    return sides, _model.inputs_for(loaded[models[0]], _options.read_model_options(as_for_run))


def _report(found: Comparison, top: int | None) -> None:
    """With `top`, the result is only those lines."""
    from glassnet._inspection.comparing.comparison import lines

    print(*lines(found.top(top) if top else found.layers), sep="\n")
    summary = [found.verdict]
    if not (top or found.agrees) and found.layers:
        summary.insert(0, f"\nthe first to look at: {lines(found.top(1))[0]}")
    if found.unpaired:
        _options.note(
            f"{found.unpaired:,} tensors have no counterpart, and count to the next layer"
        )
    (_options.tell if top else print)("\n".join(summary))

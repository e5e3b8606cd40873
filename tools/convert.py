"""Convert a checkpoint to an ONNX file, or an ONNX file to a checkpoint."""

from __future__ import annotations

import argparse
import os

from glassnet._support.errors import MXNetError, listing
from glassnet.tools import _options
from glassnet.tools._options import note


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # Optional only to argparse, which hands them to a `--shape` that stands before them.
    parser.add_argument("source", nargs="?", metavar="SOURCE", help="a checkpoint, or MODEL.onnx")
    parser.add_argument(
        "target", nargs="?", metavar="TARGET", help="MODEL.onnx, or a checkpoint's PREFIX"
    )
    _options.add_parameter_and_shape_arguments(parser)


def main(options: argparse.Namespace) -> None:
    from glassnet._models.model_files import is_onnx

    names = [name for name in (options.source, options.target) if name is not None]
    for words in options.shape:
        names += [word for word in words if _options.names_a_model(word)]
        words[:] = [word for word in words if word not in names]
    if len(names) != 2 or is_onnx(names[0]) == is_onnx(names[1]):
        raise MXNetError(
            "give two names, of which one ends in .onnx, as in: model-symbol.json model.onnx"
        )
    options.source, options.target = names
    (_import if is_onnx(options.source) else _export)(options)


def _export(options: argparse.Namespace) -> None:
    from glassnet import cpu
    from glassnet.onnx import _exporting
    from glassnet.tools import _model

    as_for_run = {**vars(options), "symbol": options.source, "input": [], "context": "cpu"}
    given = _options.read_model_options(argparse.Namespace(**as_for_run))
    _options.refuse_overwriting(given, options.target)
    checkpoint = _exporting.Checkpoint(*_model.read(given, cpu()))
    if absent := checkpoint.absent_weights():
        source = (
            f"{given.params} has"
            if given.params
            else f"no parameter file lies beside {given.symbol}, so there is"
        )
        raise MXNetError(f"{source} no value for {listing(absent)}; --params FILE gives others")
    shapes = _model.with_names("--shape", given.shapes, checkpoint.network, checkpoint.inputs)
    if unknown := checkpoint.undetermined(shapes):
        raise MXNetError(
            f"these inputs need an example of their shape: {listing(unknown, most=40)}\n"
            "give each as --shape NAME=SIZES (such as 1,3,224,224)"
        )
    model = checkpoint.export(shapes, {})
    _exporting.save(model, options.target)
    print(*_exporting.signature(model), sep="\n")


def _import(options: argparse.Namespace) -> None:
    from glassnet import model, onnx
    from glassnet._models import checkpoints

    if options.params or options.shape:
        raise MXNetError("--params and --shape are for export; an ONNX file holds its own")
    prefix = options.target.removesuffix("-symbol.json")
    if os.path.basename(prefix) in ("", ".", ".."):
        example = os.path.join(prefix, "model")
        raise MXNetError(f"a checkpoint's prefix starts its files' names, as in: {example}")
    files = checkpoints.symbol_path(prefix), checkpoints.parameter_path(prefix, 0)
    _options.refuse_overwriting(_options.ModelOptions(options.source, None, {}, {}, "cpu"), *files)
    model.save_checkpoint(prefix, 0, *onnx.import_model(options.source))
    note(f"wrote {' and '.join(files)}")

"""Convert a checkpoint to an ONNX file, or an ONNX file to a checkpoint."""

from __future__ import annotations

import argparse

from glassnet.graph.errors import MXNetError
from glassnet.tools import _options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="SYMBOL.json, or MODEL.onnx")
    parser.add_argument("target", metavar="TARGET", help="MODEL.onnx, or a checkpoint's PREFIX")
    _options.add_parameter_and_shape_arguments(parser)


def main(options: argparse.Namespace) -> None:
    if _is_onnx(options.source) == _is_onnx(options.target):
        raise MXNetError(
            "exactly one of the two names must end in .onnx, as in: model-symbol.json model.onnx"
        )
    (_import if _is_onnx(options.source) else _export)(options)


def _is_onnx(path: str) -> bool:
    return path.lower().endswith(".onnx")


def _export(options: argparse.Namespace) -> None:
    raise MXNetError("export to ONNX is not supported yet")


def _import(options: argparse.Namespace) -> None:
    raise MXNetError("import from ONNX is not supported yet")

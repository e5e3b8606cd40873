"""Finds the files of a saved model, for `glassnet.load` and for the commands."""

from __future__ import annotations

import glob
import os
import re
from typing import NamedTuple

from glassnet._formats.files import FileName, file_name
from glassnet._support.errors import MXNetError, listing

_PARAMETER_SUFFIXES = (".params", ".safetensors", ".npz")


class Files(NamedTuple):
    graph: str
    """A symbol file, or an ONNX file."""
    parameters: str | None


def is_onnx(path: str) -> bool:
    return path.lower().endswith(".onnx")


def locate(name: FileName) -> Files:
    """The files that a checkpoint's prefix, or any one of them, stands for."""
    path = os.path.expanduser(file_name(name))
    stem, suffix = os.path.splitext(path)
    if suffix.lower() in _PARAMETER_SUFFIXES:
        return Files(_symbol_file(path, stem, re.sub(r"-\d+$", "", stem)), path)
    is_file = os.path.exists(path) and not os.path.isdir(path)  # or a pipe
    if not (is_file or suffix.lower() in (".json", ".onnx")):
        path = _symbol_file(path, path)
    return Files(path, _parameters_beside(path))


def _parameters_beside(graph: str) -> str | None:
    """`model-0010.params` for `model-symbol.json`: the highest epoch, or else one without any."""
    if is_onnx(graph) or not os.path.exists(graph):
        return None
    prefix = re.sub(r"[-_.]symbol$", "", os.path.splitext(graph)[0])
    if epochs := saved_epochs(prefix):
        return epochs[max(epochs)]
    # An .npz file of that name is as likely to hold outputs.
    return next(filter(os.path.lexists, (f"{prefix}.params", f"{prefix}.safetensors")), None)


def _symbol_file(given: str, *prefixes: str) -> str:
    names = [
        f"{each}{end}" for end in ("-symbol.json", ".json") for each in dict.fromkeys(prefixes)
    ]
    if found := next(filter(os.path.lexists, names), None):
        return found
    if os.path.isdir(given):
        patterns = (os.path.join(glob.escape(given), end) for end in ("*symbol.json", "*.onnx"))
        inside = sorted(name for pattern in patterns for name in glob.glob(pattern))
        advice = f"name a model in it: {listing(inside)}" if inside else "name a model's file"
        raise MXNetError(f"{given} is a folder; {advice}")
    raise MXNetError(f"cannot find the symbol file of {given}; looked for {', '.join(names)}")


def saved_epochs(prefix: FileName) -> dict[int, str]:
    """The parameter files that there are for `prefix`, by epoch."""
    folder, name = os.path.split(file_name(prefix))
    pattern = re.compile(rf"{re.escape(name)}-(\d+)\.params")
    try:
        matches = filter(None, map(pattern.fullmatch, sorted(os.listdir(folder or os.curdir))))
    except OSError:
        return {}
    return {int(match[1]): os.path.join(folder, match[0]) for match in matches}

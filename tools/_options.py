"""What subcommands share: the options that name a model and its inputs, and notes to the user."""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from glassnet._support.errors import MXNetError
from glassnet._support.text import printable

_MODEL_SUFFIXES = (".json", ".onnx", ".params", ".safetensors")
_SIZES = re.compile(r"\d{1,18}L?(?:(?:\s*[,x\u00d7*]\s*|\s+)\d{1,18}L?)*\s*,?", re.ASCII | re.I)


class ModelOptions(NamedTuple):
    """What the user said or implied. An input's name is None where it was left out."""

    symbol: str
    params: str | None
    shapes: dict[str | None, tuple[int, ...]]
    inputs: dict[str | None, str]
    context: str


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    # Optional only to argparse, which hands it to a list-valued option that stands before it.
    parser.add_argument(
        "symbol", nargs="?", metavar="MODEL",
        help="a symbol file, a checkpoint's prefix or parameter file, or an .onnx file (required)",
    )  # fmt: skip
    add_parameter_and_shape_arguments(parser)
    add_input_arguments(parser)


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input", nargs="+", action="append", default=[], metavar="NAME=FILE.npy",
        help="an input's values, or an .npz file of several (default: random ones)",
    )  # fmt: skip
    parser.add_argument("--context", default="cpu", metavar="C", help="the device (default: cpu)")


def add_parameter_and_shape_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--params", metavar="FILE", help="the parameters (default: the latest beside the symbol)"
    )
    add_shape_argument(parser)


def add_shape_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shape", nargs="+", action="append", default=[], metavar="NAME=SIZES",
        help="an input's shape, as in data=1,3,224,224 or data=1x3x224x224",
    )  # fmt: skip


def names_a_model(word: str) -> bool:
    """Whether a word that argparse gave to a list-valued option is really a model's name."""
    return word.lower().endswith(_MODEL_SUFFIXES) or os.path.exists(f"{word}-symbol.json")


def read_model_options(options: argparse.Namespace) -> ModelOptions:
    from glassnet._models import model_files

    symbol = options.symbol
    for words in (*options.shape, *options.input):
        if symbol is None and len(words) > 1 and names_a_model(words[-1]):
            symbol = words.pop()
    if symbol is None:
        raise MXNetError(
            "name the symbol file first, as in: model-symbol.json --shape data=1,3,8,8"
        )
    shapes = _by_name("--shape", [text for words in options.shape for text in _rejoined(words)])
    inputs = _by_name("--input", [text for words in options.input for text in words])
    sizes = {name: _parse_sizes(text) for name, text in shapes.items()}
    graph, found = model_files.locate(symbol)
    if found and not options.params:
        note(f"using the parameters in {found}")
    return ModelOptions(graph, options.params or found, sizes, inputs, options.context)


def refuse_overwriting(options: ModelOptions, *outputs: str | None) -> None:
    """Refuse outputs that are inputs too, or that are one file."""
    given = options.symbol, options.params, *options.inputs.values()
    taken = {_identity(os.path.expanduser(path)): "an input" for path in given if path}
    for output in filter(None, outputs):
        if role := taken.get(_identity(output)):
            raise MXNetError(f"{output} is {role}, and would be overwritten")
        taken[_identity(output)] = "named twice"


def positive(text: str) -> int:
    """The type of an option that counts something."""
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return number


def _identity(path: str) -> Hashable:
    """What all the names of one file share, be they links or in another letter case."""
    try:
        status = os.stat(path)
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def _rejoined(words: Sequence[str]) -> list[str]:
    """Undo the shell's splitting of `data=1, 3, 8, 8` at its spaces."""
    joined: list[str] = []
    for word in words:
        if joined and ("=" not in word or word.startswith("=")):
            joined[-1] += f" {word}"
        else:
            joined.append(word)
    return joined


def _by_name(option: str, assignments: Sequence[str]) -> dict[str | None, str]:
    values: dict[str | None, str] = {}
    for assignment in assignments:
        before, equals, after = assignment.partition("=")
        name, value = (before.strip(), after.strip()) if equals else (None, assignment)
        if values.setdefault(name, value) != value:
            raise MXNetError(f"{option} is given twice for {name or 'an input without a name'}")
    return values


def _parse_sizes(text: str) -> tuple[int, ...]:
    inner = text.strip()
    if inner[:1] + inner[-1:] in ("()", "[]"):
        inner = inner[1:-1].strip()
    sizes = tuple(map(int, re.findall(r"\d+", inner))) if _SIZES.fullmatch(inner) else ()
    if not sizes or 0 in sizes:
        raise MXNetError(
            f"--shape: {text!r} is not a shape; write positive sizes, as in data=1,3,224,224"
        )
    return sizes


def tell(message: str) -> None:
    """Print something that is not part of the result."""
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)


def note(message: str) -> None:
    tell(f"note: {message}")

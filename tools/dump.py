"""Show a saved network at any stage of its compilation, as text or as a drawing."""

from __future__ import annotations

import argparse
import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from glassnet._formats.files import atomic_write
from glassnet._inspection.dumps.description import STAGES, Description
from glassnet._support.errors import MXNetError
from glassnet.tools import _options

if TYPE_CHECKING:
    from glassnet._inspection.dumps.subject import Subject

FORMATS = ("text", "json", "dot", "html")
_FORMAT_OF_SUFFIX = {".json": "json", ".dot": "dot", ".gv": "dot", ".html": "html", ".htm": "html"}
_PICTURES = (".svg", ".png", ".pdf", ".jpg", ".jpeg")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _options.add_model_arguments(parser)
    parser.add_argument(
        "--stage", choices=STAGES, default=STAGES[0],
        help="what to show (default: operators, which alone needs no shapes)",
    )  # fmt: skip
    parser.add_argument(
        "--format", choices=FORMATS, help="default: what the output's suffix says, or else text"
    )
    parser.add_argument("--passes", action="store_true", help="show what each pass changed")
    parser.add_argument(
        "--profile", action="store_true", help="run the network, and colour the viewer by time"
    )
    parser.add_argument(
        "--statistics", action="store_true",
        help="run the network, and colour the viewer by each output's minimum, NaN count and so on",
    )  # fmt: skip
    parser.add_argument("-o", "--output", metavar="FILE", help="default: the standard output")


def main(options: argparse.Namespace) -> None:
    from glassnet._inspection.dumps import dot, stages, text
    from glassnet.context import _parse

    model, output = _options.read_model_options(options), options.output
    _options.refuse_overwriting(model, output)
    format = options.format or _format_of(output)
    if (options.profile or options.statistics) and format != "html":
        raise MXNetError("--profile and --statistics colour the viewer, so they need --format html")
    subject = _subject(model)
    description = stages.describe(
        subject,
        options.stage,
        Path(model.symbol).name,
        passes=options.passes,
        code=format == "html",
        device=_parse(model.context)._device,
    )
    if description.needs_shape:
        description.notes.append("give shapes as --shape NAME=SIZES, such as data=1,3,224,224")
    if format == "html":
        content = _page(description, model, options.profile, options.statistics)
    else:
        content = {"text": text.render, "json": Description.to_json, "dot": dot.render}[format](
            description
        )
    if output is None:
        if format != "text" and isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # the format's, whatever the system's is
        sys.stdout.write(content)
    else:
        with atomic_write(output) as file:
            file.write(content.encode())


def _format_of(output: str | None) -> str:
    suffix = Path(output or "").suffix.lower()
    if suffix in _PICTURES:
        raise MXNetError(
            f"{output}: pictures are not supported; write an .html file, "
            f"or a .dot file for Graphviz's `dot -T{suffix[1:]}`"
        )
    return _FORMAT_OF_SUFFIX.get(suffix, "text")


def _page(
    description: Description, model: _options.ModelOptions, profile: bool, statistics: bool
) -> str:
    from glassnet._inspection.dumps import viewer
    from glassnet.tools import _running

    if not (profile or statistics):
        return viewer.render(description)
    executor = _running.bind(model)
    return viewer.render(
        description,
        _running.times(executor) if profile else None,
        _running.statistics(executor) if statistics else None,
    )


def _subject(options: _options.ModelOptions) -> Subject:
    """The network with the types of its saved parameters and of the inputs that are given."""
    from glassnet._inspection.dumps.subject import Subject, variable_roles
    from glassnet.context import _parse, _require_available
    from glassnet.tools import _model

    context = _require_available(_parse(options.context))
    graph, saved = _model.read(options, context)
    network = graph._network()
    inputs = [name for name, role in variable_roles(network, saved).items() if role == "input"]
    shapes = _model.with_names("--shape", options.shapes, network, inputs)
    files = _model.with_names("--input", options.inputs, network, inputs)
    values = {n: _model._load_input(n, file, shapes.get(n)) for n, file in files.items()}
    shapes |= {name: value.shape for name, value in values.items()}
    dtypes = {name: array._array.dtype for name, array in saved.items()}
    return Subject(
        network,
        {name: array.shape for name, array in saved.items()} | shapes,
        dtypes | _model._own_dtypes(network, dtypes, values),
        saved.keys() - shapes.keys(),
    )

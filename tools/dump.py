"""Show a saved network at any stage of its compilation, as text or as a drawing."""

from __future__ import annotations

import argparse
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from glassnet._formats.files import atomic_write
from glassnet._inspection.dumps.description import STAGES, Description
from glassnet._support.errors import MXNetError, listing
from glassnet.tools import _options, _profile, _running

if TYPE_CHECKING:
    from glassnet._inspection.dumps.measurements import Measurements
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
        "--backward", action="store_true",
        help="show a training pass and its backward pass, in place of inference",
    )  # fmt: skip
    parser.add_argument(
        "--profile", action="store_true", help="run the network, and show where the time goes"
    )
    _profile.add_runs_argument(parser)
    parser.add_argument(
        "--statistics", action="store_true",
        help="run the network, and show each tensor's range and its NaNs and infinities",
    )  # fmt: skip
    parser.add_argument(
        "--allow-inf", action="append", default=[], metavar="PATTERN",
        help="pass over the infinities of these nodes in looking for the first, as `run` does",
    )  # fmt: skip
    parser.add_argument("-o", "--output", metavar="FILE", help="default: the standard output")


def main(options: argparse.Namespace) -> None:
    from glassnet._inspection.dumps import dot, stages, text, viewer
    from glassnet._inspection.dumps.measurements import Measurements
    from glassnet.context import _parse

    model, output = _options.read_model_options(options), options.output
    _options.refuse_overwriting(model, output)
    format = options.format or _format_of(output)
    if options.allow_inf and not options.statistics:
        raise MXNetError("--allow-inf needs --statistics")
    if options.profile or options.statistics:
        subject, measured, failure = _measure(model, options)
    else:
        subject, measured, failure = _subject(model), Measurements(), None
    description = stages.describe(
        subject,
        options.stage,
        Path(model.symbol).name,
        backward=options.backward,
        passes=options.passes,
        code=format == "html",
        device=_parse(model.context)._device,
        measured=measured,
    )
    if description.needs_shape:
        description.notes.append("give shapes as --shape NAME=SIZES, such as data=1,3,224,224")
    renderers = text.render, Description.to_json, dot.render, viewer.render
    content = renderers[FORMATS.index(format)](description)
    if output is None:
        if format != "text" and isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # the format's, whatever the system's is
        sys.stdout.write(content)
    else:
        with atomic_write(output) as file:
            file.write(content.encode())
    if failure is not None:
        raise failure


def _format_of(output: str | None) -> str:
    suffix = Path(output or "").suffix.lower()
    if suffix in _PICTURES:
        raise MXNetError(
            f"{output}: pictures are not supported; write an .html file, "
            f"or a .dot file for Graphviz's `dot -T{suffix[1:]}`"
        )
    return _FORMAT_OF_SUFFIX.get(suffix, "text")


def _measure(
    model: _options.ModelOptions, options: argparse.Namespace
) -> tuple[Subject, Measurements, MXNetError | None]:
    """With the error of a run that failed, which still tells what came before."""
    from glassnet._inspection import measuring
    from glassnet._inspection.dumps.measurements import Measurements
    from glassnet.runtime.watching.profile import Profile
    from glassnet.tools import _model

    loaded = _model.load(model, with_labels=options.backward)
    executor, run = _running.bind(loaded, options.backward)
    subject = _profile.subject_of(executor, loaded.saved)
    measured, failure = Measurements(), None
    if options.statistics:
        measured, failure = measuring.statistics(executor, run, options.allow_inf)
    if failure is None and options.profile:
        profile = Profile.of(run, options.runs)
        measured = measured._replace(plans=profile.plans, kernels=profile.kernels)
    elif failure is None and subject.network.has_sizes_from_data:
        measured = measured._replace(plans=Profile.of(run, 1).plans)
    notes = _what_is_random(subject, loaded.random, options.backward)
    return subject, measured._replace(notes=[*notes, *measured.notes]), failure


def _what_is_random(subject: Subject, names: Sequence[str], backward: bool) -> list[str]:
    inputs = [name for name in names if subject.roles[name] in ("input", "label")]
    kinds = ["the weights"] * (len(inputs) < len(names)) + [listing(inputs)] * bool(inputs)
    kinds += ["the gradients of the outputs"] * backward
    return [f"measured with random values for {' and for '.join(kinds)}"] if kinds else []


def _subject(options: _options.ModelOptions) -> Subject:
    """The network with the types of its saved parameters and of the inputs that are given."""
    from glassnet._inspection.dumps.subject import Subject, variable_roles
    from glassnet.context import _parse, _require_available
    from glassnet.tools import _model

    context = _require_available(_parse(options.context))
    graph, saved, unread = _model._read(options, context)
    network = graph._network()
    inputs = [name for name, role in variable_roles(network, saved).items() if role == "input"]
    shapes, values = _model.given_inputs(options, network, inputs, unread)
    shapes |= {name: value.shape for name, value in values.items()}
    dtypes = {name: array._array.dtype for name, array in saved.items()}
    return Subject(
        network,
        {name: array.shape for name, array in saved.items()} | shapes,
        dtypes | _model._own_dtypes(network, dtypes, values),
        saved.keys() - shapes.keys(),
    )

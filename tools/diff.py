"""Compare two saved networks by their structure, whatever their nodes are called."""

from __future__ import annotations

import argparse

from glassnet._support.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="A", help="a symbol file, a prefix or an .onnx file")
    parser.add_argument("new", metavar="B", help="another")
    parser.epilog = (
        "A line starts with - for a node that only A has, + for one that only B has, and ~ for a "
        "change. The exit status is 1 if there is any."
    )


def main(options: argparse.Namespace) -> int:
    from glassnet._inspection.dumps.comparison import Comparison
    from glassnet._models import model_files
    from glassnet._models.saved import SavedModel

    files = (model_files.locate(path) for path in (options.old, options.new))
    graphs = (SavedModel.read(each._replace(parameters=None)).symbol for each in files)
    comparison = Comparison(*(graph._network() for graph in graphs))
    differences = list(comparison.differences())
    renamed = sum(old.name != new.name for old, new in comparison.pairs.items())
    verdict = "the networks differ" if differences else "the networks have the same structure"
    counts = f"{len(comparison.pairs)} nodes correspond, {renamed} under another name"
    print(*map(printable, differences), f"{verdict}: {counts}", sep="\n")
    return 1 if differences else 0

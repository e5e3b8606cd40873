"""Compare two saved networks by their structure, whatever their nodes are called."""

from __future__ import annotations

import argparse

from glassnet._text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="A.json")
    parser.add_argument("new", metavar="B.json")
    parser.epilog = (
        "A line starts with - for a node that only A has, + for one that only B has, and ~ for a "
        "change. The exit status is 1 if there is any."
    )


def main(options: argparse.Namespace) -> int:
    from glassnet import symbol
    from glassnet._dump.comparison import Comparison

    comparison = Comparison(*(symbol.load(path)._network() for path in (options.old, options.new)))
    differences = list(comparison.differences())
    renamed = sum(old.name != new.name for old, new in comparison.pairs.items())
    verdict = "the networks differ" if differences else "the networks have the same structure"
    counts = f"{len(comparison.pairs)} nodes correspond, {renamed} under another name"
    print(*map(printable, differences), f"{verdict}: {counts}", sep="\n")
    return 1 if differences else 0

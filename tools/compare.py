"""Find the first tensor that differs between two recordings of `run --record`."""

from __future__ import annotations

import argparse

_MOST_LISTED = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", metavar="A.npz")
    parser.add_argument("second", metavar="B.npz")
    for option, kind in (("--rtol", "relative"), ("--atol", "absolute")):
        parser.add_argument(
            option, type=float, default=0.0, metavar="X",
            help=f"the {kind} tolerance, as in numpy.isclose (default: 0)",
        )  # fmt: skip


def main(options: argparse.Namespace) -> int:
    from glassnet import debug

    differences = debug.compare(options.first, options.second, options.rtol, options.atol)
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

"""Compare a saved network's optimised code with the float64 interpreter."""

from __future__ import annotations

import argparse

from glassnet.tools import _options, _running


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _options.add_model_arguments(parser)
    _running.add_backward_argument(parser)


def main(options: argparse.Namespace) -> int:
    from glassnet import debug

    _, run = _running.prepare(_options.read_model_options(options), options.backward)
    with debug.check() as verdict:
        run()
    print(verdict)
    return 0 if verdict.passed else 1

"""Runs a command line's model, forward and perhaps backward, and measures it for the viewer."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from glassnet.executor import Executor
from glassnet.executor._programs import Observer, every_name
from glassnet.graph.network.nodes import Tap
from glassnet.graph.network.sources import Watch
from glassnet.runtime.plans.reports import Statistics
from glassnet.tools import _model, _profile
from glassnet.tools._options import ModelOptions

if TYPE_CHECKING:
    from glassnet.executor import Executor


def add_backward_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backward", action="store_true",
        help="run in training mode, and then the backward pass with random head gradients",
    )  # fmt: skip


def prepare(options: ModelOptions, backward: bool = False) -> tuple[Executor, Callable[[], None]]:
    """An executor, and a function that runs it from the same state every time."""
    from glassnet import ndarray, random
    from glassnet.executor import _arrays
    from glassnet.graph.operators.registry import Role
    from glassnet.tools import _model

    symbol, context, arrays = _model.load(options, with_labels=backward)
    network = symbol._runnable()
    labels = network.variables_only_behind(Role.LABEL)
    gradients = {
        name: _arrays.zeros(name, arrays[name].shape, arrays[name]._array.dtype, context)
        for name in (network.arguments if backward else ())
        if name not in labels
    }
    executor = symbol.bind(context, arrays, gradients, aux_states=arrays)
    states = {name: array.copy() for name, array in executor.aux_dict.items() if backward}

    def run() -> None:
        random.seed(0)
        executor.copy_params_from({}, states)
        executor.forward(is_train=backward)
        if backward:
            # Equal ones would cancel in a softmax, and leave nothing to see behind it.
            generator = np.random.default_rng(0)
            heads = (generator.normal(size=each.shape) for each in executor.outputs)
            executor.backward([ndarray.array(head, context) for head in heads])

    return executor, run


_SHOWN = ("max", "min", "mean", "std", "zeros", "nans", "infs")


def bind(options: ModelOptions) -> Executor:
    symbol, context, arrays = _model.load(options)
    return symbol.bind(context, arrays, aux_states=arrays)


def times(executor: Executor) -> dict[str, float]:
    """The seconds of a forward pass, by the nodes' names."""
    found: dict[str, float] = {}
    for node, seconds in _profile.node_times(executor.forward).items():
        found[node.name] = found.get(node.name, 0) + seconds
    return found


def statistics(executor: Executor) -> dict[str, dict[str, float]]:
    """Those of each node's first output, or of the one with the most NaNs and infinities."""
    heard: dict[str, list[Statistics]] = {}

    def hear(tap: Tap, summary: Statistics) -> None:
        heard.setdefault(tap.node.name, []).append(summary)

    executor._shared.observer = Observer(hear, Watch(every_name, False, summarize=True))
    executor.forward()
    executor.set_monitor_callback(None)
    worst = {name: max(own, key=lambda each: each.nans + each.infs) for name, own in heard.items()}
    return {name: {key: getattr(each, key) for key in _SHOWN} for name, each in worst.items()}

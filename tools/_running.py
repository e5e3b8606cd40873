"""Runs a command line's model, forward and perhaps backward."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from glassnet.executor import Executor
from glassnet.tools import _model
from glassnet.tools._options import ModelOptions

if TYPE_CHECKING:
    from glassnet.executor import Executor


def add_backward_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backward", action="store_true",
        help="run in training mode, and then the backward pass with random head gradients",
    )  # fmt: skip


def prepare(options: ModelOptions, backward: bool = False) -> tuple[Executor, Callable[[], None]]:
    return bind(_model.load(options, with_labels=backward), backward)


def bind(model: _model.Model, backward: bool) -> tuple[Executor, Callable[[], None]]:
    """An executor, and a function that runs it from the same state every time."""
    from glassnet import ndarray, random
    from glassnet.executor import _arrays
    from glassnet.graph.operators.registry import Role

    symbol, context, arrays = model.symbol, model.context, model.arrays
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

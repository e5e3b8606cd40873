"""Checks that two optimizers, or a block's two ways of running, agree."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glassnet import autograd
from glassnet.graph.network.queries import Sizes
from glassnet.ndarray import NDArray

from ._comparison import assert_almost_equal, compare_ndarray_tuple
from ._sparse import rand_ndarray

__all__ = ["check_gluon_hybridize_consistency", "compare_optimizer"]


def compare_optimizer(
    opt1: Any, opt2: Any, shape: Sizes | list[Sizes], dtype: Any, w_stype: str = "default",
    g_stype: str = "default", rtol: float = 1e-4, atol: float = 1e-5, compare_states: bool = True,
    ntensors: int = 1,
) -> None:  # fmt: skip
    """Fail unless both take the same step from random weights: one for each of the shapes.

    `opt1` is the reference and gets dense arrays. `opt2` gets the given storage types.
    """
    for index, each in enumerate(shape if isinstance(shape, list) else [shape] * ntensors):
        sparse = rand_ndarray(each, w_stype, 1, dtype), rand_ndarray(each, g_stype, dtype=dtype)
        dense = tuple(array.tostype("default").copy() for array in sparse)
        results = []
        for optimizer, (weight, gradient) in (opt1, dense), (opt2, sparse):
            state = optimizer.create_state_multi_precision(index, weight)
            optimizer.update_multi_precision(index, weight, gradient, state)
            results.append((weight, state if compare_states else None))
        compare_ndarray_tuple(results[0], results[1], rtol, atol)


def check_gluon_hybridize_consistency(
    net_builder: Callable[[], Any], data_l: Sequence[NDArray],
    numpy_func: Callable[..., Any] | None = None, test_grad: bool = True, rtol: float = 1e-4,
    atol: float = 1e-4,
) -> None:  # fmt: skip
    """Fail unless hybridizing keeps a block's output and its inputs' gradients.

    The output must also be `numpy_func` of the inputs, if that is given.
    """
    block, results = net_builder(), []
    block.initialize()
    for hybrid in False, True:
        block.hybridize(hybrid)
        inputs = [array.copy() for array in data_l]
        for array in inputs if test_grad else ():
            array.attach_grad()
        with autograd.record():
            output = block(*inputs)
        if test_grad:
            output.backward()
        results.append([output, *(array.grad for array in inputs)])
    compare_ndarray_tuple(results[0], results[1], rtol, atol)
    if numpy_func is not None:
        expected = np.asarray(numpy_func(*(array.asnumpy() for array in data_l)))
        assert_almost_equal(output, expected, rtol, atol, ("the block's output", "NumPy's"))

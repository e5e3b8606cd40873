"""A small network whose right answers are known, to be run under faults."""

import numpy as np

import glassnet as mx

WIDTH = 64
WEIGHT = np.random.default_rng(0).integers(-2, 3, (WIDTH, WIDTH))


def network():
    data, weight = mx.sym.var("data"), mx.sym.var("weight")
    return mx.sym.FullyConnected(data, weight, num_hidden=WIDTH, no_bias=True).relu()


def bind(rows=128, symbol=None, grad_req="null"):
    symbol = network() if symbol is None else symbol
    executor = symbol.simple_bind(mx.cpu(), grad_req, data=(rows, WIDTH))
    executor.arg_dict["weight"][:] = WEIGHT
    return executor


def check(executor, seed):
    """Small integers make every sum exact, and need no BLAS, which may not survive a fork."""
    shape = executor.arg_dict["data"].shape
    data = np.random.default_rng(seed).integers(-9, 10, shape)
    (output,) = executor.forward(data=data.astype("float32"))
    assert np.array_equal(output.asnumpy(), np.maximum(data @ WEIGHT.T, 0))
    return data

"""Seeded inputs, and the ways to state what a tensor operator makes of them."""

import numpy as np
from samples import Sample

_generator = np.random.default_rng(0)
NAN, INF = np.nan, np.inf


def rand(*shape, low=-2.0, high=2.0, dtype="float32"):
    return _generator.uniform(low, high, shape).astype(dtype)


def positive(*shape, dtype="float32"):
    return rand(*shape, low=0.25, high=3, dtype=dtype)


def array(values, dtype="float32"):
    return np.array(values, dtype)


def same_type(function):
    """`function` computed in float64, with its results in the first input's dtype."""

    def expected(*inputs):
        results = function(*(each.astype("float64") for each in inputs))
        results = results if isinstance(results, (list, tuple)) else [results]
        return [np.asarray(result).astype(inputs[0].dtype) for result in results]

    return expected


def sample(op_name, inputs, function, **attrs):
    return Sample(op_name, inputs, attrs, same_type(function))


def exact(op_name, inputs, function, **attrs):
    return Sample(op_name, inputs, attrs, function)


def literal(op_name, inputs, values, **attrs):
    """A corner, with what MXNet 1.9.1 gives."""
    return sample(op_name, inputs, lambda *_: np.array(values), **attrs)

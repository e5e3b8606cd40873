"""Seeded inputs, and the way to state what a neural-network operator makes of them."""

import numpy as np
from samples import Sample

_random = np.random.default_rng(0)


def layer(op_name, inputs, expected, training=False, **attrs):
    return Sample(op_name, inputs, attrs, expected, training)


def normal(*shape, dtype="float32"):
    return _random.normal(size=shape).astype(dtype)


def unit(*shape):
    return _random.uniform(0.1, 1, shape).astype("float32")


def pixels(*shape):
    return _random.integers(0, 256, shape, "uint8")


def f32(values):
    return np.array(values, "float32")


def boxes(*shape):
    corner = unit(*shape, 2)
    return np.concatenate([corner, corner + unit(*shape, 2)], -1)


def same(x, *_):
    return x


def channels_last(x):
    return np.moveaxis(x, 1, -1)


def channels_first(x):
    return np.moveaxis(x, -1, 1)

"""Ways to roughen random numbers, so that an algorithm which is only right on average shows it."""

import numpy as np


def _marked(data, rng, shares):
    """A mask that is constant along some axes, so that it picks pixels, channels, taps or rows."""
    if data.ndim > 2 and rng.random() < 0.5:
        shape = (rng.choice([1, data.shape[0]]), 1, *data.shape[2:])
    else:
        shape = tuple(rng.choice([size, size, 1]) for size in data.shape)
    return rng.random(shape) < rng.choice(shares)


def zeros(data, rng):
    return np.where(_marked(data, rng, [0.05, 0.3, 0.6, 0.95]), 0, data)


def sentinels(data, rng):
    sentinel = rng.choice([30, 255, -999, 65535, -1e9, 9.96921e36])
    return np.where(_marked(data, rng, [0.002, 0.01, 0.1]), sentinel, data)


def integers(data, rng):
    return rng.choice([np.sign, np.round, lambda x: np.round(40 * x)])(data)


def offset(data, rng):
    return rng.choice([0, 1, 1]) * data + rng.choice([100, 2026, 65535, -1e7])


def scales(data, rng):
    return data * np.where(_marked(data, rng, [0.1, 0.5]), rng.choice([1e-6, 0.1, 10, 1e4]), 1)


TEXTURES = {each.__name__: each for each in (zeros, sentinels, integers, offset, scales)}

"""Inputs for tests, and helpers for their expected values. `numpy.random.seed` repeats them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glassnet import ndarray
from glassnet.graph.dtypes import Tensor
from glassnet.graph.network.queries import Sizes
from glassnet.ndarray import NDArray

__all__ = [
    "assign_each", "assign_each2", "collapse_sum_like", "create_2d_tensor", "create_vector",
    "get_identity_mat", "get_identity_mat_batch", "np_reduce", "rand_coord_2d",
    "rand_shape_2d", "rand_shape_3d", "rand_shape_nd", "random_arrays", "random_sample",
    "random_uniform_arrays",
]  # fmt: skip


def random_arrays(*shapes: Sizes) -> Tensor | list[Tensor]:
    """A normally distributed float32 array for each shape. A single one comes without a list."""
    arrays = [np.asarray(np.random.standard_normal(shape), np.float32) for shape in shapes]
    return arrays[0] if len(arrays) == 1 else arrays


def random_uniform_arrays(
    *shapes: Sizes, low: float = 0.0, high: float = 1.0, dtype: Any = np.float32
) -> list[Tensor]:
    return [np.asarray(np.random.uniform(low, high, shape), dtype) for shape in shapes]


def random_sample(population: Sequence[Any], k: int) -> list[Any]:
    """`k` members of `population`, without replacement."""
    return [population[index] for index in np.random.choice(len(population), k, replace=False)]


def rand_shape_2d(dim0: int = 10, dim1: int = 10, allow_zero_size: bool = False) -> Sizes:
    """A shape of at most these sizes."""
    return _shape_up_to([dim0, dim1], allow_zero_size)


def rand_shape_3d(
    dim0: int = 10, dim1: int = 10, dim2: int = 10, allow_zero_size: bool = False
) -> Sizes:
    return _shape_up_to([dim0, dim1, dim2], allow_zero_size)


def rand_shape_nd(num_dim: int, dim: int = 10, allow_zero_size: bool = False) -> Sizes:
    return _shape_up_to([dim] * num_dim, allow_zero_size)


def _shape_up_to(limits: Sequence[int], allow_zero_size: bool) -> Sizes:
    return tuple(np.random.randint(0 if allow_zero_size else 1, limit + 1) for limit in limits)


def rand_coord_2d(x_low: int, x_high: int, y_low: int, y_high: int) -> tuple[int, int]:
    return np.random.randint(x_low, x_high), np.random.randint(y_low, y_high)


def create_vector(size: int, dtype: Any = np.int64) -> NDArray:
    """0, 1, 2 and so on."""
    return ndarray.array(np.arange(size), dtype=dtype)


def create_2d_tensor(rows: int, columns: int, dtype: Any = np.int64) -> NDArray:
    """A matrix whose every element is the number of its row."""
    return ndarray.array(np.indices((rows, columns))[0], dtype=dtype)


def get_identity_mat(size: int) -> NDArray:
    return ndarray.array(np.eye(size))


def get_identity_mat_batch(size: int) -> NDArray:
    """Two identity matrices."""
    return ndarray.array([np.eye(size)] * 2)


def assign_each(the_input: Tensor, function: Callable[[Any], Any] | None) -> Tensor:
    """`function` of each element, or a copy if there is no function."""
    return np.array(np.vectorize(function, [float])(the_input) if function else the_input)


def assign_each2(
    input1: Tensor, input2: Tensor, function: Callable[[Any, Any], Any] | None
) -> Tensor:
    """`function` of each pair of elements, or a copy of `input1` if there is no function."""
    return np.array(np.vectorize(function, [float])(input1, input2) if function else input1)


def np_reduce(
    dat: Tensor,
    axis: int | Sequence[int] | None,
    keepdims: bool,
    numpy_reduce_func: Callable[..., Any],
) -> Any:
    """Reduce over several axes with a function that takes only one."""
    axes = np.arange(dat.ndim)[slice(None) if axis is None else np.array(axis, int, ndmin=1)]
    descending = sorted(axes.tolist(), reverse=True)
    for each in descending:
        dat = numpy_reduce_func(dat, axis=each)
    return np.expand_dims(dat, descending) if keepdims else dat


def collapse_sum_like(a: Tensor, shape: Sizes) -> Tensor:
    """Sum `a` over the axes along which `shape` broadcasts to it."""
    padded = (1,) * (a.ndim - len(shape)) + tuple(shape)
    axes = tuple(axis for axis, size in enumerate(padded) if size != a.shape[axis])
    return np.reshape(a.sum(axes), shape)

"""Random numbers. They come from glassnet's generator, so `mx.random.seed` fixes them."""

from __future__ import annotations

from collections.abc import Sequence

from glassnet._onnx.importing import functions as f
from glassnet._onnx.importing.reading import dtype_of
from glassnet._onnx.importing.registry import converts
from glassnet._onnx.importing.tensors import Tensor, emit, scalar
from glassnet.graph.dtypes import FLOAT32


def _model(like: Tensor | None, shape: Sequence[int], dtype: int | None) -> Tensor:
    """A tensor with the shape and dtype of the result."""
    x = like or f.expand(scalar(0, FLOAT32), shape)
    return x if dtype is None else x.astype(dtype_of(dtype))


@converts("RandomNormal", "RandomNormalLike")
def normal(
    like: Tensor | None = None,
    *,
    dtype: int | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
    shape: Sequence[int] = (),
) -> Tensor:
    return emit("_random_normal_like", _model(like, shape, dtype), loc=mean, scale=scale)


@converts("RandomUniform", "RandomUniformLike")
def uniform(
    like: Tensor | None = None,
    *,
    dtype: int | None = None,
    high: float = 1.0,
    low: float = 0.0,
    shape: Sequence[int] = (),
) -> Tensor:
    return emit("_random_uniform_like", _model(like, shape, dtype), low=low, high=high)

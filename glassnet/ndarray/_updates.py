"""The AdamW and LAMB operators of `mx.nd.contrib`, which take lists where MXNet's have them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from glassnet._support.errors import ArgumentError

from . import _creation
from ._functions import call
from .ndarray import NDArray

__all__ = [
    "adamw_update", "mp_adamw_update", "multi_adamw_update", "multi_lamb_update",
    "multi_mp_adamw_update", "multi_mp_lamb_update",
]  # fmt: skip

Arrays: TypeAlias = Sequence[NDArray]
Floats: TypeAlias = Sequence[float]


def adamw_update(
    weight: NDArray, grad: NDArray, mean: NDArray, var: NDArray, rescale_grad: NDArray | float,
    lr: float, eta: float, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8,
    wd: float = 0, clip_gradient: float = -1, out: Any = None, name: str | None = None,
    **kwargs: Any,
) -> Any:  # fmt: skip
    """Adam with separate weight decay. It is skipped if `rescale_grad` is 0 or not finite."""
    return call(
        "_adamw_update", weight, grad, mean, var, _scale(rescale_grad, weight), lr=lr, eta=eta,
        beta1=beta1, beta2=beta2, epsilon=epsilon, wd=wd, clip_gradient=clip_gradient, out=out,
        **kwargs,
    )  # fmt: skip


def mp_adamw_update(
    weight: NDArray, grad: NDArray, mean: NDArray, var: NDArray, weight32: NDArray,
    rescale_grad: NDArray | float, lr: float, eta: float, beta1: float = 0.9, beta2: float = 0.999,
    epsilon: float = 1e-8, wd: float = 0, clip_gradient: float = -1, out: Any = None,
    name: str | None = None, **kwargs: Any,
) -> Any:  # fmt: skip
    """`adamw_update` in mixed precision."""
    return call(
        "_mp_adamw_update", weight, grad, mean, var, weight32, _scale(rescale_grad, weight), lr=lr,
        eta=eta, beta1=beta1, beta2=beta2, epsilon=epsilon, wd=wd, clip_gradient=clip_gradient,
        out=out, **kwargs,
    )  # fmt: skip


def multi_adamw_update(
    weights: Arrays, grads: Arrays, mean: Arrays, var: Arrays, rescale_grad: NDArray | float,
    lrs: Floats, wds: Floats, etas: Floats, out: Any = None, name: str | None = None, size: int = 0,
    **kwargs: Any,
) -> Any:  # fmt: skip
    """`adamw_update` for several weights."""
    arrays = _interleaved(weights, grads, mean, var)
    return call(
        "_multi_adamw_update", *arrays, _scale(rescale_grad, weights[0]), lrs=lrs, wds=wds,
        etas=etas, num_weights=size or len(weights), out=out, **kwargs,
    )  # fmt: skip


def multi_mp_adamw_update(
    weights: Arrays, grads: Arrays, mean: Arrays, var: Arrays, weights32: Arrays,
    rescale_grad: NDArray | float, lrs: Floats, wds: Floats, etas: Floats, out: Any = None,
    name: str | None = None, size: int = 0, **kwargs: Any,
) -> Any:  # fmt: skip
    """`mp_adamw_update` for several weights."""
    arrays = _interleaved(weights, grads, mean, var, weights32)
    return call(
        "_multi_mp_adamw_update", *arrays, _scale(rescale_grad, weights[0]), lrs=lrs, wds=wds,
        etas=etas, num_weights=size or len(weights), out=out, **kwargs,
    )  # fmt: skip


def multi_lamb_update(
    weights: Arrays, grads: Arrays, mean: Arrays, var: Arrays, step_count: Sequence[int],
    lrs: Floats, wds: Floats, out: Any = None, num_tensors: int = 0, **kwargs: Any,
) -> Any:  # fmt: skip
    """Both phases of LAMB's update, for several weights."""
    return call(
        "_multi_lamb_update", *_interleaved(weights, grads, mean, var), step_count=step_count,
        learning_rates=lrs, wds=wds, num_tensors=num_tensors or len(weights), out=out, **kwargs,
    )  # fmt: skip


def multi_mp_lamb_update(
    weights: Arrays, grads: Arrays, mean: Arrays, var: Arrays, weights32: Arrays,
    step_count: Sequence[int], lrs: Floats, wds: Floats, out: Any = None, num_tensors: int = 0,
    **kwargs: Any,
) -> Any:  # fmt: skip
    """`multi_lamb_update` in mixed precision."""
    return call(
        "_multi_mp_lamb_update", *_interleaved(weights, grads, mean, var, weights32),
        step_count=step_count, learning_rates=lrs, wds=wds,
        num_tensors=num_tensors or len(weights), out=out, **kwargs,
    )  # fmt: skip


def _scale(factor: NDArray | float, weight: NDArray) -> NDArray:
    if isinstance(factor, NDArray):
        return factor.as_in_context(weight.context)
    return _creation.array([factor], weight.context)


def _interleaved(*lists: Arrays) -> list[NDArray]:
    """The first weight's arrays, then the second's, and so on."""
    lengths = list(map(len, lists))
    if min(lengths) != max(lengths) or not min(lengths):
        raise ArgumentError(f"each list needs one array per weight, but they have {lengths}")
    return [array for arrays in zip(*lists) for array in arrays]

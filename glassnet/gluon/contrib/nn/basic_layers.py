"""The layers of `gluon.contrib.nn`."""

from __future__ import annotations

import math
from typing import Any

from glassnet import ndarray as nd
from glassnet.context import num_gpus
from glassnet.gluon import nn
from glassnet.gluon.nn._arguments import Init, Sizes, Tensor, per_axis
from glassnet.gluon.parameter import ParameterDict


class Concurrent(nn.Sequential):
    """Feeds every child the same input, and joins their results along `axis`."""

    def __init__(
        self, axis: int = -1, prefix: str | None = None, params: ParameterDict | None = None
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self.axis = axis

    def _emptied(self) -> Concurrent:
        return type(self)(self.axis, prefix=self.prefix)

    def forward(self, x: Tensor, *args: Tensor) -> Tensor:
        return nd.concat(*[child(x, *args) for child in self], dim=self.axis)


class HybridConcurrent(nn.HybridSequential):
    """`Concurrent`, which `hybridize` compiles as one graph."""

    def __init__(
        self, axis: int = -1, prefix: str | None = None, params: ParameterDict | None = None
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self.axis = axis

    def _emptied(self) -> HybridConcurrent:
        return type(self)(self.axis, prefix=self.prefix)

    def hybrid_forward(self, F: Any, x: Tensor, *args: Tensor) -> Tensor:
        return F.concat(*[child(x, *args) for child in self], dim=self.axis)


class Identity(nn.HybridBlock):
    """Returns its input, as a shortcut among concurrent branches does."""

    def hybrid_forward(self, F: Any, x: Tensor) -> Tensor:
        return x


class SparseEmbedding(nn.Embedding):
    """An `Embedding` with a row-sparse gradient. Its table is stored densely."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: Any = "float32",
        weight_initializer: Init = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(input_dim, output_dim, dtype, weight_initializer, True, **kwargs)


class SyncBatchNorm(nn.BatchNorm):
    """A `BatchNorm` for a batch that is split over `num_devices` (by default, all GPUs)."""

    def __init__(
        self,
        in_channels: int = 0,
        num_devices: int | None = None,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: Init = "zeros",
        gamma_initializer: Init = "ones",
        running_mean_initializer: Init = "zeros",
        running_variance_initializer: Init = "ones",
        **kwargs: Any,
    ) -> None:
        super().__init__(
            1, momentum, epsilon, center, scale, use_global_stats, beta_initializer,
            gamma_initializer, running_mean_initializer, running_variance_initializer,
            in_channels, **kwargs,
        )  # fmt: skip
        del self._kwargs["axis"]
        self._kwargs.update(ndev=num_devices or num_gpus() or 1, key=self.prefix)

    def _operator(self, F: Any) -> Any:
        return F.contrib.SyncBatchNorm


class _PixelShuffle(nn.HybridBlock):
    _rank: int

    def __init__(self, factor: Sizes) -> None:
        super().__init__()
        self._factors = per_axis("factor", factor, self._rank)

    def hybrid_forward(self, F: Any, x: Tensor) -> Tensor:
        # One axis at a time, since MXNet, which may run the exported graph, transposes at most six.
        keep, split, merge = 0, -4, -3
        rank, rest = self._rank, math.prod(self._factors)
        x = F.reshape(x, shape=(keep, split, -1, rest, *[keep] * rank))
        for axis, factor in enumerate(self._factors):
            rest //= factor
            x = F.swapaxes(x, dim1=2 + axis, dim2=3 + axis)
            before, after = [keep] * (2 + axis), [keep] * (rank - axis - 1)
            x = F.reshape(x, shape=(*before, keep, split, factor, rest, *after))
            x = F.reshape(x, shape=(*before, merge, keep, *after))
        return F.reshape(x, shape=(*[keep] * (1 + rank), merge))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._factors if self._rank > 1 else self._factors[0]})"


class PixelShuffle1D(_PixelShuffle):
    """Trades channels for length: `(N, C * f, W)` becomes `(N, C, W * f)`."""

    _rank = 1


class PixelShuffle2D(_PixelShuffle):
    """Trades channels for area: `(N, C * f * g, H, W)` becomes `(N, C, H * f, W * g)`."""

    _rank = 2


class PixelShuffle3D(_PixelShuffle):
    """Trades channels for volume, as `PixelShuffle2D` does for area."""

    _rank = 3

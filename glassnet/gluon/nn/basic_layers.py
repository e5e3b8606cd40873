"""The layers that have no spatial window."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from glassnet import ndarray as nd
from glassnet import symbol as sym
from glassnet._support.errors import ArgumentError
from glassnet.gluon.block import Block, HybridBlock

from ._arguments import Init, Tensor, probability
from ._normalization import BatchNorm, BatchNormReLU, GroupNorm, InstanceNorm, LayerNorm
from ._sequential import HybridSequential, Sequential
from .activations import _following

__all__ = [
    "BatchNorm", "BatchNormReLU", "Dense", "Dropout", "Embedding", "Flatten", "GroupNorm",
    "HybridLambda", "HybridSequential", "InstanceNorm", "Lambda", "LayerNorm", "Sequential",
]  # fmt: skip


class Dense(HybridBlock):
    """`activation(x @ weight.T + bias)`.

    Args:
        flatten: whether all axes after the first are features, or only the last one.
        in_units: the number of features. With 0, the first call decides.
    """

    def __init__(
        self,
        units: int,
        activation: str | None = None,
        use_bias: bool = True,
        flatten: bool = True,
        dtype: Any = "float32",
        weight_initializer: Init = None,
        bias_initializer: Init = "zeros",
        in_units: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._units, self._in_units, self._flatten = units, in_units, flatten
        common = {"dtype": dtype, "allow_deferred_init": True}
        self.weight = self.params.get(
            "weight", shape=(units, in_units), init=weight_initializer, **common
        )
        self.bias = (
            self.params.get("bias", shape=(units,), init=bias_initializer, **common)
            if use_bias
            else None
        )
        self.act = _following(self, activation)

    def hybrid_forward(self, F: Any, x: Tensor, weight: Tensor, bias: Tensor = None) -> Tensor:
        options = {"no_bias": bias is None, "num_hidden": self._units, "flatten": self._flatten}
        y = F.FullyConnected(x, weight, bias, name="fwd", **options)
        return y if self.act is None else self.act(y)

    def __repr__(self) -> str:
        units, features = self.weight.shape
        return f"{type(self).__name__}({features or None} -> {units}, {self.act or 'linear'})"


class Dropout(HybridBlock):
    """In training, zeroes the fraction `rate` and scales up the rest. `axes` share one draw."""

    def __init__(self, rate: float, axes: Sequence[int] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._rate, self._axes = probability("rate", rate), axes

    def hybrid_forward(self, F: Any, x: Tensor) -> Tensor:
        if not self._rate:
            return F.identity(x)
        return F.Dropout(x, p=self._rate, axes=self._axes, name="fwd")

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p = {self._rate}, axes={self._axes})"


class Embedding(HybridBlock):
    """Replaces each index below `input_dim` by a learned vector of `output_dim` numbers."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: Any = "float32",
        weight_initializer: Init = None,
        sparse_grad: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {
            "input_dim": input_dim,
            "output_dim": output_dim,
            "dtype": dtype,
            "sparse_grad": sparse_grad,
        }
        self.weight = self.params.get(
            "weight",
            shape=(input_dim, output_dim),
            init=weight_initializer,
            dtype=dtype,
            allow_deferred_init=True,
            grad_stype="row_sparse" if sparse_grad else "default",
        )

    def cast(self, dtype: Any) -> None:
        self._kwargs["dtype"] = dtype
        super().cast(dtype)

    def hybrid_forward(self, F: Any, x: Tensor, weight: Tensor) -> Tensor:
        return F.Embedding(x, weight, name="fwd", **self._kwargs)

    def __repr__(self) -> str:
        return type(self).__name__ + "({input_dim} -> {output_dim}, {dtype})".format(**self._kwargs)


class Flatten(HybridBlock):
    """Merges all axes after the first."""

    def hybrid_forward(self, F: Any, x: Tensor) -> Tensor:
        return F.Flatten(x)

    def __repr__(self) -> str:
        return type(self).__name__


class Lambda(Block):
    """A function of arrays as a layer. A string names a function of `nd`."""

    def __init__(self, function: Callable[..., Any] | str, prefix: str | None = None) -> None:
        super().__init__(prefix=prefix)
        self._func_name = _function_name(function, nd)
        self._function = function

    def forward(self, *args: Tensor) -> Tensor:
        if isinstance(self._function, str):
            return getattr(nd, self._function)(*args)
        return self._function(*args)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._func_name})"


class HybridLambda(HybridBlock):
    """A function `(F, x, ...)` as a layer. A string names a function of both `nd` and `sym`."""

    def __init__(self, function: Callable[..., Any] | str, prefix: str | None = None) -> None:
        super().__init__(prefix=prefix)
        self._func_name = _function_name(function, nd, sym)
        self._function = function

    def hybrid_forward(self, F: Any, x: Tensor, *args: Tensor) -> Tensor:
        if isinstance(self._function, str):
            return getattr(F, self._function)(x, *args)
        return self._function(F, x, *args)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._func_name})"


def _function_name(function: object, *namespaces: Any) -> str:
    if callable(function):
        return getattr(function, "__name__", type(function).__name__)
    if not isinstance(function, str):
        raise ArgumentError(f"function must be callable, or an operator's name, not {function!r}")
    for namespace in namespaces:
        if not hasattr(namespace, function):
            raise ArgumentError(f"{namespace.__name__} has no function {function!r}")
    return function

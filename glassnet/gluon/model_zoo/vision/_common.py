"""What the families share.

Weight files fix every model's form. `save_parameters` names a parameter by the attributes and
positions that lead to it, so even a container with one child matters. `export` numbers the layers
of a kind in the order of their creation within a name scope.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from glassnet._support.errors import ArgumentError
from glassnet.gluon import nn
from glassnet.gluon.contrib.nn import HybridConcurrent
from glassnet.gluon.model_zoo import model_store
from glassnet.gluon.nn._arguments import Tensor

Model = TypeVar("Model", bound=nn.HybridBlock)
Spec = TypeVar("Spec")


class Classifier(nn.HybridBlock):
    """A network that extracts `features` from images, and scores the classes with `output`."""

    features: nn.HybridSequential
    output: nn.HybridBlock

    def hybrid_forward(self, F: Any, x: Tensor) -> Tensor:
        return self.output(self.features(x))


def chain(*blocks: nn.HybridBlock) -> nn.HybridSequential:
    """`blocks` in a row, in the current name scope."""
    row = nn.HybridSequential(prefix="")
    row.add(*blocks)
    return row


def branches(*blocks: nn.HybridBlock) -> HybridConcurrent:
    """`blocks` side by side with their channels joined, in the current name scope."""
    fork = HybridConcurrent(axis=1, prefix="")
    fork.add(*blocks)
    return fork


def relu() -> nn.Activation:
    return nn.Activation("relu")


def stem(channels: int) -> list[nn.HybridBlock]:
    """The opening layers that quarter an image's height and width."""
    convolution = nn.Conv2D(channels, 7, 2, 3, use_bias=False)
    return [convolution, nn.BatchNorm(), relu(), nn.MaxPool2D(3, 2, 1)]


def with_weights(
    net: Model, name: str, pretrained: bool, ctx: Any, root: model_store._Folder
) -> Model:
    if pretrained:
        net.load_parameters(model_store.get_model_file(name, root), ctx=ctx)
    return net


def look_up(what: str, key: Any, specs: Mapping[Any, Spec]) -> Spec:
    if key not in specs:
        raise ArgumentError(f"{what} must be one of {', '.join(map(repr, specs))}, not {key!r}")
    return specs[key]


def member(
    name: str, build: Callable[..., Model], *args: Any, **fixed: Any
) -> Callable[..., Model]:
    """The public function `name`, which calls a family's `build` with these arguments."""

    def function(**kwargs: Any) -> Model:
        return build(*args, **{**kwargs, **fixed})

    settings = ", ".join([*map(repr, args), *(f"{key}={value}" for key, value in fixed.items())])
    function.__name__ = function.__qualname__ = name
    function.__module__ = build.__module__
    function.__doc__ = f"`{build.__name__}({settings}, **kwargs)`."
    return function

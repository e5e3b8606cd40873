"""SqueezeNet (Iandola et al.): fire modules, which squeeze the channels and expand them again."""

from __future__ import annotations

from typing import Any

from glassnet.gluon import nn
from glassnet.gluon.model_zoo.model_store import _Folder

from ._common import Classifier, branches, chain, look_up, member, relu, with_weights

_VERSIONS = {
    "1.0": (96, 7, [[16, 16, 32], [32, 48, 48, 64], [64]]),
    "1.1": (64, 3, [[16, 16], [32, 32], [48, 48, 64, 64]]),
}
"""The first convolution's channels and size, and the squeezed widths after each pooling."""


def _convolution(channels: int, size: int) -> nn.HybridBlock:
    return chain(nn.Conv2D(channels, size, padding=size // 2), relu())


def _fire(squeezed: int) -> nn.HybridBlock:
    squeeze = _convolution(squeezed, 1)
    return chain(squeeze, branches(_convolution(4 * squeezed, 1), _convolution(4 * squeezed, 3)))


class SqueezeNet(Classifier):
    """Version "1.0" is the paper's. Version "1.1" pools earlier, and so computes less."""

    def __init__(self, version: str, classes: int = 1000, **kwargs: Any) -> None:
        channels, size, stages = look_up("version", version, _VERSIONS)
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(nn.Conv2D(channels, size, strides=2), relu())
            for widths in stages:
                self.features.add(nn.MaxPool2D(3, 2, ceil_mode=True), *map(_fire, widths))
            self.features.add(nn.Dropout(0.5))
            self.output = chain(nn.Conv2D(classes, 1), relu(), nn.AvgPool2D(13), nn.Flatten())


def get_squeezenet(
    version: str, pretrained: bool = False, ctx: Any = None, root: _Folder = None, **kwargs: Any
) -> SqueezeNet:
    """A `SqueezeNet`. `pretrained` loads its weights from `root` onto `ctx`."""
    net = SqueezeNet(version, **kwargs)
    return with_weights(net, f"squeezenet{version}", pretrained, ctx, root)


squeezenet1_0 = member("squeezenet1_0", get_squeezenet, "1.0")
squeezenet1_1 = member("squeezenet1_1", get_squeezenet, "1.1")

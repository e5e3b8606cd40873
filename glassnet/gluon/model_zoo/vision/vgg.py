"""VGG (Simonyan and Zisserman): stages of 3 x 3 convolutions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from glassnet import initializer
from glassnet._support.errors import ArgumentError
from glassnet.gluon import nn
from glassnet.gluon.model_zoo.model_store import _Folder

from ._common import Classifier, chain, look_up, member, relu, with_weights

vgg_spec = {
    depth: (layers, [64, 128, 256, 512, 512])
    for depth, layers in [
        (11, [1, 1, 2, 2, 2]),
        (13, [2, 2, 2, 2, 2]),
        (16, [2, 2, 3, 3, 3]),
        (19, [2, 2, 4, 4, 4]),
    ]
}


class VGG(Classifier):
    """Stage i has `layers[i]` convolutions of `filters[i]` channels, and then halves the image."""

    def __init__(
        self,
        layers: Sequence[int],
        filters: Sequence[int],
        classes: int = 1000,
        batch_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        if len(layers) != len(filters):
            raise ArgumentError(f"there are {len(layers)} stages, but {len(filters)} filter counts")
        super().__init__(**kwargs)
        he = initializer.Xavier(rnd_type="gaussian", factor_type="out", magnitude=2)
        with self.name_scope():
            self.features = chain()
            for count, width in zip(layers, filters):
                for _ in range(count):
                    self.features.add(nn.Conv2D(width, 3, padding=1, weight_initializer=he))
                    if batch_norm:
                        self.features.add(nn.BatchNorm())
                    self.features.add(relu())
                self.features.add(nn.MaxPool2D(2))
            for _ in range(2):
                dense = nn.Dense(4096, "relu", weight_initializer="normal")
                self.features.add(dense, nn.Dropout(0.5))
            self.output = nn.Dense(classes, weight_initializer="normal")


def get_vgg(
    num_layers: int, pretrained: bool = False, ctx: Any = None, root: _Folder = None, **kwargs: Any
) -> VGG:
    """The `VGG` of a depth. `pretrained` loads its weights from `root` onto `ctx`."""
    net = VGG(*look_up("num_layers", num_layers, vgg_spec), **kwargs)
    name = f"vgg{num_layers}{'_bn' if kwargs.get('batch_norm') else ''}"
    return with_weights(net, name, pretrained, ctx, root)


vgg11 = member("vgg11", get_vgg, 11)
vgg11_bn = member("vgg11_bn", get_vgg, 11, batch_norm=True)
vgg13 = member("vgg13", get_vgg, 13)
vgg13_bn = member("vgg13_bn", get_vgg, 13, batch_norm=True)
vgg16 = member("vgg16", get_vgg, 16)
vgg16_bn = member("vgg16_bn", get_vgg, 16, batch_norm=True)
vgg19 = member("vgg19", get_vgg, 19)
vgg19_bn = member("vgg19_bn", get_vgg, 19, batch_norm=True)

"""DenseNet (Huang et al.): each layer of a stage reads the results of all before it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from glassnet.gluon import nn
from glassnet.gluon.contrib.nn import Identity
from glassnet.gluon.model_zoo.model_store import _Folder

from ._common import Classifier, branches, chain, look_up, member, relu, stem, with_weights

densenet_spec = {
    121: (64, 32, [6, 12, 24, 16]),
    161: (96, 48, [6, 12, 36, 24]),
    169: (64, 32, [6, 12, 32, 32]),
    201: (64, 32, [6, 12, 48, 32]),
}


def _preactivated(channels: int, size: int) -> list[nn.HybridBlock]:
    return [nn.BatchNorm(), relu(), nn.Conv2D(channels, size, padding=size // 2, use_bias=False)]


def _grow(bottleneck: int, growth: int, dropout: float) -> nn.HybridBlock:
    new = chain(*_preactivated(bottleneck, 1), *_preactivated(growth, 3))
    if dropout:
        new.add(nn.Dropout(dropout))
    return branches(Identity(), new)


class DenseNet(Classifier):
    """Stage i has `block_config[i]` layers, each of which adds `growth_rate` channels.

    A layer first reduces its input to `bn_size * growth_rate` channels.
    """

    def __init__(
        self,
        num_init_features: int,
        growth_rate: int,
        block_config: Sequence[int],
        bn_size: int = 4,
        dropout: float = 0,
        classes: int = 1000,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features, channels = chain(*stem(num_init_features)), num_init_features
            for number, depth in enumerate(block_config, 1):
                if number > 1:
                    channels //= 2
                    self.features.add(chain(*_preactivated(channels, 1), nn.AvgPool2D(2)))
                stage = nn.HybridSequential(prefix=f"stage{number}_")
                with stage.name_scope():
                    for _ in range(depth):
                        stage.add(_grow(bn_size * growth_rate, growth_rate, dropout))
                self.features.add(stage)
                channels += depth * growth_rate
            self.features.add(nn.BatchNorm(), relu(), nn.AvgPool2D(7), nn.Flatten())
            self.output = nn.Dense(classes)


def get_densenet(
    num_layers: int, pretrained: bool = False, ctx: Any = None, root: _Folder = None, **kwargs: Any
) -> DenseNet:
    """The `DenseNet` of a depth. `pretrained` loads its weights from `root` onto `ctx`."""
    net = DenseNet(*look_up("num_layers", num_layers, densenet_spec), **kwargs)
    return with_weights(net, f"densenet{num_layers}", pretrained, ctx, root)


densenet121 = member("densenet121", get_densenet, 121)
densenet161 = member("densenet161", get_densenet, 161)
densenet169 = member("densenet169", get_densenet, 169)
densenet201 = member("densenet201", get_densenet, 201)

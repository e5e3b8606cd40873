"""AlexNet (Krizhevsky), in its form with a single column."""

from __future__ import annotations

from typing import Any

from glassnet.gluon import nn
from glassnet.gluon.model_zoo.model_store import _Folder

from ._common import Classifier, chain, with_weights


class AlexNet(Classifier):
    """Five convolutions and three dense layers."""

    def __init__(self, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(
                nn.Conv2D(64, 11, strides=4, padding=2, activation="relu"),
                nn.MaxPool2D(3, 2),
                nn.Conv2D(192, 5, padding=2, activation="relu"),
                nn.MaxPool2D(3, 2),
                *(nn.Conv2D(width, 3, padding=1, activation="relu") for width in (384, 256, 256)),
                nn.MaxPool2D(3, 2),
                nn.Flatten(),
            )
            for _ in range(2):
                self.features.add(nn.Dense(4096, "relu"), nn.Dropout(0.5))
            self.output = nn.Dense(classes)


def alexnet(
    pretrained: bool = False, ctx: Any = None, root: _Folder = None, **kwargs: Any
) -> AlexNet:
    """An `AlexNet`. `pretrained` loads its weights from `root` onto `ctx`."""
    return with_weights(AlexNet(**kwargs), "alexnet", pretrained, ctx, root)

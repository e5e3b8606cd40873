"""Inception v3 (Szegedy et al.): parallel branches of factorized convolutions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from glassnet.gluon import nn
from glassnet.gluon.contrib.nn import HybridConcurrent
from glassnet.gluon.model_zoo.model_store import _Folder
from glassnet.gluon.nn._arguments import Sizes

from ._common import Classifier, branches, chain, relu, with_weights


def _unit(channels: int, size: Sizes, strides: int = 1, padded: bool = True) -> nn.HybridBlock:
    """A convolution, normalization and ReLU. Only those that keep the image's size are padded."""
    height, width = (size, size) if isinstance(size, int) else size
    padding = (height // 2, width // 2) if padded and strides == 1 else 0
    convolution = nn.Conv2D(channels, size, strides, padding, use_bias=False)
    return chain(convolution, nn.BatchNorm(epsilon=0.001), relu())


def _pooled(channels: int) -> nn.HybridBlock:
    return chain(nn.AvgPool2D(3, 1, 1), _unit(channels, 1))


def _mix_35(pooled: int) -> list[nn.HybridBlock]:
    return [
        chain(_unit(64, 1)),
        chain(_unit(48, 1), _unit(64, 5)),
        chain(_unit(64, 1), _unit(96, 3), _unit(96, 3)),
        _pooled(pooled),
    ]


def _shrink_to_17() -> list[nn.HybridBlock]:
    return [
        chain(_unit(384, 3, strides=2)),
        chain(_unit(64, 1), _unit(96, 3), _unit(96, 3, strides=2)),
        chain(nn.MaxPool2D(3, 2)),
    ]


def _mix_17(inner: int) -> list[nn.HybridBlock]:
    row, column = (1, 7), (7, 1)
    return [
        chain(_unit(192, 1)),
        chain(_unit(inner, 1), _unit(inner, row), _unit(192, column)),
        chain(*(_unit(inner, size) for size in ((1, 1), column, row, column)), _unit(192, row)),
        _pooled(192),
    ]


def _shrink_to_8() -> list[nn.HybridBlock]:
    return [
        chain(_unit(192, 1), _unit(320, 3, strides=2)),
        chain(_unit(192, 1), _unit(192, (1, 7)), _unit(192, (7, 1)), _unit(192, 3, strides=2)),
        chain(nn.MaxPool2D(3, 2)),
    ]


def _mix_8() -> list[nn.HybridBlock]:
    def forked(*trunk: nn.HybridBlock) -> nn.HybridBlock:
        return chain(chain(*trunk), branches(chain(_unit(384, (1, 3))), chain(_unit(384, (3, 1)))))

    return [
        chain(_unit(320, 1)),
        forked(_unit(384, 1)),
        forked(_unit(448, 1), _unit(384, 3)),
        _pooled(192),
    ]


_MODULES: dict[str, Callable[[], list[nn.HybridBlock]]] = {
    "A1_": lambda: _mix_35(32),
    "A2_": lambda: _mix_35(64),
    "A3_": lambda: _mix_35(64),
    "B_": _shrink_to_17,
    "C1_": lambda: _mix_17(128),
    "C2_": lambda: _mix_17(160),
    "C3_": lambda: _mix_17(160),
    "C4_": lambda: _mix_17(192),
    "D_": _shrink_to_8,
    "E1_": _mix_8,
    "E2_": _mix_8,
}
"""The branches of each module. The functions are named after the side of their feature maps."""


class Inception3(Classifier):
    """The network for images of 299 x 299, without its auxiliary classifier."""

    def __init__(self, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(
                _unit(32, 3, strides=2),
                _unit(32, 3, padded=False),
                _unit(64, 3),
                nn.MaxPool2D(3, 2),
                _unit(80, 1),
                _unit(192, 3, padded=False),
                nn.MaxPool2D(3, 2),
            )
            for prefix, make_branches in _MODULES.items():
                module = HybridConcurrent(axis=1, prefix=prefix)
                with module.name_scope():
                    module.add(*make_branches())
                self.features.add(module)
            self.features.add(nn.AvgPool2D(8), nn.Dropout(0.5))
            self.output = nn.Dense(classes)


def inception_v3(
    pretrained: bool = False, ctx: Any = None, root: _Folder = None, **kwargs: Any
) -> Inception3:
    """An `Inception3`. `pretrained` loads its weights from `root` onto `ctx`."""
    return with_weights(Inception3(**kwargs), "inceptionv3", pretrained, ctx, root)

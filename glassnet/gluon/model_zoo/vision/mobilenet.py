"""MobileNet (Howard et al.) and MobileNetV2 (Sandler et al.): depthwise convolutions."""

from __future__ import annotations

from typing import Any

from glassnet.gluon import nn
from glassnet.gluon.model_zoo.model_store import _Folder
from glassnet.gluon.nn._arguments import Tensor

from ._common import Classifier, chain, member, relu, with_weights

_V1 = [(64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 6, 2), (1024, 2, 2)]
"""Each stage's channels, number of blocks, and first stride."""

_V2 = [
    (1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2),
    (6, 320, 1, 1),
]  # fmt: skip
"""Each stage's expansion factor, channels, number of blocks, and first stride."""


def _normalized(
    channels: int, size: int = 1, stride: int = 1, groups: int = 1
) -> list[nn.HybridBlock]:
    convolution = nn.Conv2D(channels, size, stride, size // 2, groups=groups, use_bias=False)
    return [convolution, nn.BatchNorm()]


class RELU6(nn.HybridBlock):
    """Clips to the range from 0 to 6."""

    def hybrid_forward(self, F: Any, x: Tensor) -> Tensor:
        return F.clip(x, 0, 6, name="relu6")


class LinearBottleneck(nn.HybridBlock):
    """Expands the channels `t` times, filters each, and projects them without an activation."""

    def __init__(self, in_channels: int, channels: int, t: int, stride: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.use_shortcut, wide = stride == 1 and in_channels == channels, in_channels * t
        with self.name_scope():
            self.out = chain(*_normalized(wide), RELU6())
            self.out.add(*_normalized(wide, 3, stride, wide), RELU6(), *_normalized(channels))

    def hybrid_forward(self, F: Any, x: Tensor) -> Tensor:
        return self.out(x) + x if self.use_shortcut else self.out(x)


class MobileNet(Classifier):
    """Depthwise and pointwise convolutions in turn. `multiplier` scales every layer's channels."""

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            channels = int(32 * multiplier)
            self.features = chain(*_normalized(channels, 3, 2), relu())
            for width, depth, first_stride in _V1:
                for stride in [first_stride, *[1] * (depth - 1)]:
                    self.features.add(*_normalized(channels, 3, stride, channels), relu())
                    channels = int(width * multiplier)
                    self.features.add(*_normalized(channels), relu())
            self.features.add(nn.GlobalAvgPool2D(), nn.Flatten())
            self.output = nn.Dense(classes)


class MobileNetV2(Classifier):
    """Linear bottlenecks. `multiplier` scales the channels, but never narrows the last layer."""

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = nn.HybridSequential(prefix="features_")
            head = self.output = nn.HybridSequential(prefix="output_")
        with self.features.name_scope():
            channels = int(32 * multiplier)
            self.features.add(*_normalized(channels, 3, 2), RELU6())
            for expansion, width, depth, first_stride in _V2:
                for stride in [first_stride, *[1] * (depth - 1)]:
                    before, channels = channels, int(width * multiplier)
                    self.features.add(LinearBottleneck(before, channels, expansion, stride))
            last = int(1280 * max(multiplier, 1))
            self.features.add(*_normalized(last), RELU6(), nn.GlobalAvgPool2D())
        with head.name_scope():
            head.add(nn.Conv2D(classes, 1, use_bias=False, prefix="pred_"), nn.Flatten())


def get_mobilenet(
    multiplier: float,
    pretrained: bool = False,
    ctx: Any = None,
    root: _Folder = None,
    **kwargs: Any,
) -> MobileNet:
    """A `MobileNet`. `pretrained` loads its weights from `root` onto `ctx`."""
    net = MobileNet(multiplier, **kwargs)
    return with_weights(net, f"mobilenet{float(multiplier)}", pretrained, ctx, root)


def get_mobilenet_v2(
    multiplier: float,
    pretrained: bool = False,
    ctx: Any = None,
    root: _Folder = None,
    **kwargs: Any,
) -> MobileNetV2:
    """A `MobileNetV2`. `pretrained` loads its weights from `root` onto `ctx`."""
    net = MobileNetV2(multiplier, **kwargs)
    return with_weights(net, f"mobilenetv2_{float(multiplier)}", pretrained, ctx, root)


mobilenet1_0 = member("mobilenet1_0", get_mobilenet, 1.0)
mobilenet0_75 = member("mobilenet0_75", get_mobilenet, 0.75)
mobilenet0_5 = member("mobilenet0_5", get_mobilenet, 0.5)
mobilenet0_25 = member("mobilenet0_25", get_mobilenet, 0.25)
mobilenet_v2_1_0 = member("mobilenet_v2_1_0", get_mobilenet_v2, 1.0)
mobilenet_v2_0_75 = member("mobilenet_v2_0_75", get_mobilenet_v2, 0.75)
mobilenet_v2_0_5 = member("mobilenet_v2_0_5", get_mobilenet_v2, 0.5)
mobilenet_v2_0_25 = member("mobilenet_v2_0_25", get_mobilenet_v2, 0.25)

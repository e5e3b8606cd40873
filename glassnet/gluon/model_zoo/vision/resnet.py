"""ResNet (He et al.): version 1 activates after each sum, and version 2 before each convolution."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from glassnet._support.errors import ArgumentError
from glassnet.gluon import nn
from glassnet.gluon.model_zoo.model_store import _Folder
from glassnet.gluon.nn._arguments import Tensor

from ._common import Classifier, chain, look_up, member, relu, stem, with_weights


def _conv3(channels: int, stride: int, in_channels: int) -> nn.Conv2D:
    return nn.Conv2D(channels, 3, stride, 1, use_bias=False, in_channels=in_channels)


def _conv1(channels: int, stride: int = 1, in_channels: int = 0) -> nn.Conv2D:
    return nn.Conv2D(channels, 1, stride, use_bias=False, in_channels=in_channels)


class _BlockV1(nn.HybridBlock):
    def __init__(
        self,
        channels: int,
        stride: int,
        downsample: bool = False,
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.body = chain(*self._layers(channels, stride, in_channels))
        self.downsample = (
            chain(_conv1(channels, stride, in_channels), nn.BatchNorm()) if downsample else None
        )

    def _layers(self, channels: int, stride: int, in_channels: int) -> list[nn.HybridBlock]:
        raise NotImplementedError

    def hybrid_forward(self, F: Any, x: Tensor) -> Tensor:
        total = self.body(x) + (x if self.downsample is None else self.downsample(x))
        return F.Activation(total, act_type="relu")


class BasicBlockV1(_BlockV1):
    """Two 3 x 3 convolutions beside a shortcut, which `downsample` projects to their shape."""

    def _layers(self, channels: int, stride: int, in_channels: int) -> list[nn.HybridBlock]:
        return [
            _conv3(channels, stride, in_channels), nn.BatchNorm(), relu(),
            _conv3(channels, 1, channels), nn.BatchNorm(),
        ]  # fmt: skip


class BottleneckV1(_BlockV1):
    """A 3 x 3 convolution on a quarter of the channels, between two of 1 x 1, beside a shortcut."""

    def _layers(self, channels: int, stride: int, in_channels: int) -> list[nn.HybridBlock]:
        narrow = channels // 4
        return [
            nn.Conv2D(narrow, 1, stride), nn.BatchNorm(), relu(),
            _conv3(narrow, 1, narrow), nn.BatchNorm(), relu(),
            nn.Conv2D(channels, 1), nn.BatchNorm(),
        ]  # fmt: skip


class _BlockV2(nn.HybridBlock):
    def __init__(
        self,
        channels: int,
        stride: int,
        downsample: bool = False,
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        convolutions = self._convolutions(channels, stride, in_channels)
        self._depth = len(convolutions)
        for number, convolution in enumerate(convolutions, 1):
            setattr(self, f"bn{number}", nn.BatchNorm())
            setattr(self, f"conv{number}", convolution)
        self.downsample = _conv1(channels, stride, in_channels) if downsample else None

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[nn.Conv2D]:
        raise NotImplementedError

    def hybrid_forward(self, F: Any, x: Tensor) -> Tensor:
        shortcut = x
        for number in range(1, self._depth + 1):
            x = F.Activation(getattr(self, f"bn{number}")(x), act_type="relu")
            if number == 1 and self.downsample is not None:
                shortcut = self.downsample(x)
            x = getattr(self, f"conv{number}")(x)
        return x + shortcut


class BasicBlockV2(_BlockV2):
    """`BasicBlockV1` with its normalizations and activations before the convolutions."""

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[nn.Conv2D]:
        return [_conv3(channels, stride, in_channels), _conv3(channels, 1, channels)]


class BottleneckV2(_BlockV2):
    """`BottleneckV1` with its normalizations and activations before the convolutions."""

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[nn.Conv2D]:
        narrow = channels // 4
        return [_conv1(narrow), _conv3(narrow, stride, narrow), _conv1(channels)]


class _ResNet(Classifier):
    """Stage i has `layers[i]` of `block`, and leads from `channels[i]` to `channels[i + 1]`.

    With `thumbnail`, which is for small images, the opening layers keep the image's size.
    """

    _preactivated: bool

    def __init__(
        self,
        block: Callable[..., nn.HybridBlock],
        layers: Sequence[int],
        channels: Sequence[int],
        classes: int = 1000,
        thumbnail: bool = False,
        **kwargs: Any,
    ) -> None:
        if len(channels) != len(layers) + 1:
            raise ArgumentError(f"{len(layers)} stages need {len(layers) + 1} widths: {channels}")
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain()
            if self._preactivated:
                self.features.add(nn.BatchNorm(scale=False, center=False))
            self.features.add(*([_conv3(channels[0], 1, 0)] if thumbnail else stem(channels[0])))
            for number, (depth, before, width) in enumerate(zip(layers, channels, channels[1:]), 1):
                stage = nn.HybridSequential(prefix=f"stage{number}_")
                with stage.name_scope():
                    stride = 1 if number == 1 else 2
                    stage.add(block(width, stride, width != before, in_channels=before, prefix=""))
                    for _ in range(depth - 1):
                        stage.add(block(width, 1, False, in_channels=width, prefix=""))
                self.features.add(stage)
            if self._preactivated:
                self.features.add(nn.BatchNorm(), relu(), nn.GlobalAvgPool2D(), nn.Flatten())
            else:
                self.features.add(nn.GlobalAvgPool2D())
            self.output = nn.Dense(classes, in_units=channels[-1])


class ResNetV1(_ResNet):
    """Stages of `BasicBlockV1` or `BottleneckV1`."""

    _preactivated = False


class ResNetV2(_ResNet):
    """Stages of `BasicBlockV2` or `BottleneckV2`."""

    _preactivated = True


_NARROW, _WIDE = [64, 64, 128, 256, 512], [64, 256, 512, 1024, 2048]
resnet_spec = {
    18: ("basic_block", [2, 2, 2, 2], _NARROW),
    34: ("basic_block", [3, 4, 6, 3], _NARROW),
    50: ("bottle_neck", [3, 4, 6, 3], _WIDE),
    101: ("bottle_neck", [3, 4, 23, 3], _WIDE),
    152: ("bottle_neck", [3, 8, 36, 3], _WIDE),
}
resnet_net_versions: list[type[_ResNet]] = [ResNetV1, ResNetV2]
resnet_block_versions: list[dict[str, type[nn.HybridBlock]]] = [
    {"basic_block": BasicBlockV1, "bottle_neck": BottleneckV1},
    {"basic_block": BasicBlockV2, "bottle_neck": BottleneckV2},
]


def get_resnet(
    version: int,
    num_layers: int,
    pretrained: bool = False,
    ctx: Any = None,
    root: _Folder = None,
    **kwargs: Any,
) -> _ResNet:
    """The ResNet of a version and depth. `pretrained` loads its weights from `root` onto `ctx`."""
    kind, layers, channels = look_up("num_layers", num_layers, resnet_spec)
    versions = dict(enumerate(zip(resnet_net_versions, resnet_block_versions), 1))
    network, blocks = look_up("version", version, versions)
    net = network(blocks[kind], layers, channels, **kwargs)
    return with_weights(net, f"resnet{num_layers}_v{version}", pretrained, ctx, root)


resnet18_v1 = member("resnet18_v1", get_resnet, 1, 18)
resnet34_v1 = member("resnet34_v1", get_resnet, 1, 34)
resnet50_v1 = member("resnet50_v1", get_resnet, 1, 50)
resnet101_v1 = member("resnet101_v1", get_resnet, 1, 101)
resnet152_v1 = member("resnet152_v1", get_resnet, 1, 152)
resnet18_v2 = member("resnet18_v2", get_resnet, 2, 18)
resnet34_v2 = member("resnet34_v2", get_resnet, 2, 34)
resnet50_v2 = member("resnet50_v2", get_resnet, 2, 50)
resnet101_v2 = member("resnet101_v2", get_resnet, 2, 101)
resnet152_v2 = member("resnet152_v2", get_resnet, 2, 152)

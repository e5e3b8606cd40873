"""Finds weight files that are already on this machine. Nothing is downloaded."""

from __future__ import annotations

import glob
import os
from pathlib import Path
from typing import TypeAlias

from glassnet._support.errors import ArgumentError, MXNetError, listing, not_supported_yet

__all__ = ["get_model_file", "purge", "short_hash"]

_Folder: TypeAlias = str | os.PathLike[str] | None

_model_sha1 = {
    "alexnet": "44335d1f", "densenet121": "f27dbf2d", "densenet161": "b6c8a957",
    "densenet169": "2603f878", "densenet201": "1cdbc116", "inceptionv3": "ed47ec45",
    "mobilenet0.25": "9f83e440", "mobilenet0.5": "8e9d539c", "mobilenet0.75": "529b2c7f",
    "mobilenet1.0": "6b8c5106", "mobilenetv2_0.25": "ae8f9392", "mobilenetv2_0.5": "aabd26cd",
    "mobilenetv2_0.75": "e2be7b72", "mobilenetv2_1.0": "36da4ff1", "resnet101_v1": "d988c13d",
    "resnet101_v2": "18e93e4f", "resnet152_v1": "671c637a", "resnet152_v2": "f2695542",
    "resnet18_v1": "a0666292", "resnet18_v2": "a81db45f", "resnet34_v1": "48216ba9",
    "resnet34_v2": "9d6b80bb", "resnet50_v1": "0aee57f9", "resnet50_v2": "ecdde353",
    "squeezenet1.0": "264ba497", "squeezenet1.1": "33ba0f93", "vgg11": "dd221b16",
    "vgg11_bn": "ee79a809", "vgg13": "6bc5de58", "vgg13_bn": "7d97a06c", "vgg16": "e660d456",
    "vgg16_bn": "7f01cf05", "vgg19": "ad2f660d", "vgg19_bn": "f360b758",
}  # fmt: skip
"""How the digest of each published file starts. GluonNLP adds its own models by this name."""


def short_hash(name: str) -> str:
    """The eight digits in the name of the weight file that MXNet published for a model."""
    if name not in _model_sha1:
        raise ArgumentError(f"no weights were published for {name!r}")
    return _model_sha1[name][:8]


def get_model_file(name: str, root: _Folder = None) -> str:
    """The path of a model's weights in `root`: by default `models` in $MXNET_HOME or ~/.mxnet.

    The file has the name that MXNet gave it, or else is `<name>.params`, or else is the only
    `<name>-<eight digits>.params`.
    """
    default = Path(os.environ.get("MXNET_HOME", "~/.mxnet"), "models")
    folder = Path(default if root is None else root).expanduser()
    stems = [f"{name}-{short_hash(name)}", name] if name in _model_sha1 else [name]
    preferred = [folder / f"{stem}.params" for stem in stems]
    for path in preferred:
        if path.is_file():
            return str(path)
    others = sorted(folder.glob(f"{glob.escape(name)}-{'[0-9a-f]' * 8}.params"))
    if len(others) > 1:
        raise MXNetError(
            f"{folder} has several weight files for {name}: {listing(p.name for p in others)}; "
            f"rename the one to use to {name}.params, or give it to load_parameters"
        )
    if not others:
        raise MXNetError(
            f"glassnet does not download weights, and found none for {name}; "
            f"put the file at {' or '.join(map(str, preferred))}, or name its folder in `root`"
        )
    return str(others[0])


purge = not_supported_yet("purge", "glassnet could not download the deleted weights again")

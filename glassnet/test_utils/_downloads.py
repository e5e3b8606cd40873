"""The data sets of MXNet's examples. A file that is already there is never fetched."""

from __future__ import annotations

import bz2
import os
import shutil
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from glassnet import io
from glassnet._formats import files, idx
from glassnet._support.errors import ArgumentError
from glassnet.graph.dtypes import Tensor

__all__ = [
    "download", "download_model", "get_bz2_data", "get_cifar10", "get_mnist", "get_mnist_iterator",
    "get_mnist_pkl", "get_mnist_ubyte", "get_zip_data",
]  # fmt: skip

_SITE = "http://data.mxnet.io"
_MNIST = {"train": "train", "test": "t10k"}
_MODELS = {
    "imagenet1k-inception-bn": ("imagenet/inception-bn/Inception-BN", 126),
    **{
        f"imagenet1k-{family}-{depth}": (f"imagenet/{family}/{depth}-layers/{family}-{depth}", 0)
        for family, depths in [("resnet", (18, 34, 50, 101, 152)), ("resnext", (50, 101))]
        for depth in depths
    },
    "imagenet1k-resnext-101-64x4d": ("imagenet/resnext/101-layers/resnext-101-64x4d", 0),
    "imagenet11k-resnet-152": ("imagenet-11k/resnet-152/resnet-152", 0),
    "imagenet11k-place365ch-resnet-152": ("imagenet-11k-place365-ch/resnet-152", 0),
    "imagenet11k-place365ch-resnet-50": ("imagenet-11k-place365-ch/resnet-50", 0),
}
"""The prefix and the epoch of each published checkpoint."""


def download(
    url: str, fname: str | None = None, dirname: str | None = None, overwrite: bool = False,
    retries: int = 5,
) -> str:  # fmt: skip
    """The path of `fname` in `dirname`, fetched if it is missing. `url` gives the default name."""
    from glassnet.gluon import utils

    path = os.path.join(dirname or "", fname or url.rpartition("/")[2])
    if os.path.exists(path) and not overwrite:
        return path
    return utils.download(url, path, overwrite, retries=retries)


def download_model(
    model_name: str, dst_dir: str = "./", meta_info: Mapping[str, Mapping[str, str]] | None = None
) -> tuple[str, int]:
    """A checkpoint's prefix and epoch. `meta_info` gives each model's `symbol` and `params` URL."""
    if meta_info is None:
        meta_info = {
            name: {
                "symbol": f"{_SITE}/models/{prefix}-symbol.json",
                "params": f"{_SITE}/models/{prefix}-{epoch:04d}.params",
            }
            for name, (prefix, epoch) in _MODELS.items()
        }
    if model_name not in meta_info:
        raise ArgumentError(f"there is no model {model_name!r} among {', '.join(meta_info)}")
    for kind, ending in ("symbol", "symbol.json"), ("params", "0000.params"):
        download(meta_info[model_name][kind], f"{model_name}-{ending}", dst_dir)
    return os.path.join(dst_dir, model_name), 0


def get_zip_data(data_dir: str, url: str, data_origin_name: str) -> None:
    """Unpack into `data_dir` the archive `data_origin_name`, which is there or at `url`."""
    with zipfile.ZipFile(download(url, data_origin_name, data_dir)) as archive:
        archive.extractall(data_dir)


def get_bz2_data(data_dir: str, data_name: str, url: str, data_origin_name: str) -> None:
    """Make `data_name` in `data_dir` from the compressed `data_origin_name`, there or at `url`."""
    if not os.path.exists(path := os.path.join(data_dir, data_name)):
        packed = download(url, data_origin_name, data_dir)
        with bz2.open(packed) as source, files.atomic_write(path) as target:
            shutil.copyfileobj(source, target)


def _unpack_missing(archive: str, members: Sequence[str]) -> None:
    if not all(os.path.exists(os.path.join("data", member)) for member in members):
        get_zip_data("data", f"{_SITE}/mxnet/data/{archive}", archive)


def get_cifar10() -> None:
    """Put CIFAR-10's RecordIO files and lists into `data/cifar`."""
    _unpack_missing("cifar10.zip", [f"cifar/{p}.{end}" for p in _MNIST for end in ("rec", "lst")])


def _mnist_files(part: str) -> tuple[str, str]:
    return f"{_MNIST[part]}-images-idx3-ubyte", f"{_MNIST[part]}-labels-idx1-ubyte"


def get_mnist() -> dict[str, Tensor]:
    """`train_data`, `train_label`, `test_data` and `test_label`, from this folder's `.gz` files."""
    found = {}
    for part in _MNIST:
        images, labels = (download(f"{_SITE}/data/mnist/{name}.gz") for name in _mnist_files(part))
        found[f"{part}_data"] = idx.read(images, 3)[:, None].astype(np.float32) / 255
        found[f"{part}_label"] = idx.read(labels, 1).astype(np.int8)
    return found


def get_mnist_pkl() -> None:
    """Put `mnist.pkl.gz` into `data`."""
    download("http://deeplearning.net/data/mnist/mnist.pkl.gz", dirname="data")


def get_mnist_ubyte() -> None:
    """Put MNIST's four IDX files into `data`."""
    _unpack_missing("mnist.zip", [name for part in _MNIST for name in _mnist_files(part)])


def get_mnist_iterator(
    batch_size: int, input_shape: Sequence[int], num_parts: int = 1, part_index: int = 0
) -> tuple[Any, ...]:
    """Iterators over the training and the test images of `get_mnist_ubyte`."""
    get_mnist_ubyte()
    return tuple(
        io.MNISTIter(
            image=f"data/{images}", label=f"data/{labels}", batch_size=batch_size,
            flat=len(input_shape) != 3, num_parts=num_parts, part_index=part_index,
        )
        for images, labels in map(_mnist_files, _MNIST)
    )  # fmt: skip

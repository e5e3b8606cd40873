"""Labelled images, from files that are already on the disk. Images have their channels last."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from glassnet import context, image, ndarray, recordio
from glassnet._formats import files
from glassnet._formats import idx as _idx
from glassnet._formats.images import located
from glassnet._support.errors import MXNetError
from glassnet._support.semantics import as_asked, semantics
from glassnet.gluon.data.dataset import Dataset, RecordFileDataset
from glassnet.graph.dtypes import Tensor

__all__ = [
    "CIFAR10", "CIFAR100", "MNIST", "FashionMNIST", "ImageFolderDataset", "ImageRecordDataset",
]  # fmt: skip

_Transform: TypeAlias = "Callable[[Any, Any], Any] | None"

_HOME = os.path.join(os.environ.get("MXNET_HOME", os.path.join("~", ".mxnet")), "datasets")
_MNIST, _FASHION_MNIST, _CIFAR10, _CIFAR100 = (
    os.path.join(_HOME, name) for name in ("mnist", "fashion-mnist", "cifar10", "cifar100")
)
_CIFAR_PLANES = (3, 32, 32)
_CIFAR_PIXELS = 3 * 32 * 32
_EXTENSIONS = (".jpg", ".jpeg", ".png")


def _sample(transform: _Transform, picture: Any, label: Any) -> Any:
    return (picture, label) if transform is None else transform(picture, label)


class _InMemory(Dataset):
    def __init__(self, pixels: Tensor, labels: Tensor, transform: _Transform) -> None:
        self._data = as_asked(ndarray.array(pixels, context.cpu(), pixels.dtype))
        self._label: Any = labels.astype(np.int32)
        self._transform = transform
        if semantics.array:
            self._label = ndarray.array(self._label, context.cpu(), np.int32).as_np_ndarray()

    def __getitem__(self, idx: Any) -> Any:
        return _sample(self._transform, self._data[idx], self._label[idx])

    def __len__(self) -> int:
        return len(self._label)

    def _find(self, root: files.FileName, names: list[str], folder: str = "") -> list[str]:
        """The paths of files in `root`, or in the `folder` that their archive unpacks to."""
        base = os.path.expanduser(files.file_name(root))

        def path(name: str) -> str:
            for spelling in name, name.removesuffix(".gz"), os.path.join(folder, name):
                if os.path.isfile(found := os.path.join(base, spelling)):
                    return found
            raise MXNetError(
                f"{type(self).__name__} cannot find {name}, and glassnet does not download; "
                f"put {', '.join(names)} in {base}"
            )

        return [path(name) for name in names]


class MNIST(_InMemory):
    """Handwritten digits, from the IDX files in `root`, gzip'd or not."""

    def __init__(
        self, root: files.FileName = _MNIST, train: bool = True, transform: _Transform = None
    ) -> None:
        part = "train" if train else "t10k"
        names = [f"{part}-images-idx3-ubyte.gz", f"{part}-labels-idx1-ubyte.gz"]
        images, digits = self._find(root, names)
        pixels, labels = _idx.read(images, 3), _idx.read(digits, 1)
        if len(pixels) != len(labels):
            raise MXNetError(
                f"{images} has {len(pixels):,} images, but {digits} has {len(labels):,} labels"
            )
        super().__init__(pixels[..., None], labels, transform)


class FashionMNIST(MNIST):
    """Pictures of clothes, in files named like MNIST's."""

    def __init__(
        self,
        root: files.FileName = _FASHION_MNIST,
        train: bool = True,
        transform: _Transform = None,
    ) -> None:
        super().__init__(root, train, transform)


class CIFAR10(_InMemory):
    """Small photographs in 10 classes, from the files of the binary version in `root`."""

    def __init__(
        self, root: files.FileName = _CIFAR10, train: bool = True, transform: _Transform = None
    ) -> None:
        names = [f"data_batch_{n}.bin" for n in range(1, 6)] if train else ["test_batch.bin"]
        pixels, labels = _read_cifar(self._find(root, names, "cifar-10-batches-bin"), 1)
        super().__init__(pixels, labels[:, 0], transform)


class CIFAR100(CIFAR10):
    """Small photographs in 20 classes or, with `fine_label`, in 100."""

    def __init__(
        self,
        root: files.FileName = _CIFAR100,
        fine_label: bool = False,
        train: bool = True,
        transform: _Transform = None,
    ) -> None:
        paths = self._find(root, ["train.bin" if train else "test.bin"], "cifar-100-binary")
        pixels, labels = _read_cifar(paths, 2)
        _InMemory.__init__(self, pixels, labels[:, 1 if fine_label else 0], transform)


def _read_cifar(paths: list[str], labels: int) -> tuple[Tensor, Tensor]:
    """Images and labels, from rows of some label bytes and three planes of colour."""
    width, tables = labels + _CIFAR_PIXELS, []
    for path in paths:
        contents = files.read_bytes(path)
        if not contents or len(contents) % width:
            kind = files.recognise(contents[: files.HEAD_BYTES])
            problem = kind or f"cut short, or not made of images of {width:,} bytes"
            raise MXNetError(f"cannot read {path}: it is {problem}")
        tables.append(np.frombuffer(contents, np.uint8).reshape(-1, width))
    rows = np.concatenate(tables)
    return rows[:, labels:].reshape(-1, *_CIFAR_PLANES).transpose(0, 2, 3, 1), rows[:, :labels]


class ImageRecordDataset(RecordFileDataset):
    """The images and labels of an indexed record file: in colour, or grey if `flag` is 0."""

    def __init__(
        self, filename: files.FileName, flag: int = 1, transform: _Transform = None
    ) -> None:
        super().__init__(filename)
        self._flag, self._transform = flag, transform

    def __getitem__(self, idx: Any) -> Any:
        record = super().__getitem__(idx)
        with located(f"{self.filename}, record {idx}"):
            header, contents = recordio.unpack(record)
            picture = image.imdecode(contents, self._flag)
        return _sample(self._transform, picture, header.label)


class ImageFolderDataset(Dataset):
    """JPEG and PNG files in a folder for each class: in colour, or grey if `flag` is 0.

    `synsets` has the folders' names, and `items` each file's path and label. Hidden files and
    folders are left out.
    """

    def __init__(self, root: files.FileName, flag: int = 1, transform: _Transform = None) -> None:
        self._root = os.path.expanduser(files.file_name(root))
        self._flag, self._transform = flag, transform
        self.synsets: list[str] = []
        self.items: list[tuple[str, int]] = []
        for folder in _visible(self._root):
            if not os.path.isdir(folder):
                warnings.warn(f"{folder} is left out: it is not a class's folder", stacklevel=2)
                continue
            for path in _visible(folder):
                if path.lower().endswith(_EXTENSIONS):
                    self.items.append((path, len(self.synsets)))
                else:
                    warnings.warn(f"{path} is left out: it is not JPEG or PNG", stacklevel=2)
            self.synsets.append(os.path.basename(folder))

    def __getitem__(self, idx: Any) -> Any:
        path, label = self.items[idx]
        return _sample(self._transform, image.imread(path, self._flag), label)

    def __len__(self) -> int:
        return len(self.items)


def _visible(folder: str) -> list[str]:
    with files._reported("read", folder):
        return [os.path.join(folder, name) for name in sorted(os.listdir(folder)) if name[0] != "."]

"""Batches, and iterators over them: `mx.io`."""

from typing import TYPE_CHECKING

from ._batches import DataBatch, DataDesc, DataIter
from ._from_arrays import NDArrayIter
from ._from_files import CSVIter, LibSVMIter, MNISTIter, MXDataIter
from ._from_records import ImageRecordIter, ImageRecordUInt8Iter
from ._wrappers import PrefetchingIter, ResizeIter

__all__ = [
    "CSVIter", "DataBatch", "DataDesc", "DataIter", "ImageRecordIter", "ImageRecordIter_v1",
    "ImageRecordUInt8Iter", "ImageRecordUInt8Iter_v1", "LibSVMIter", "MNISTIter", "MXDataIter",
    "NDArrayIter", "PrefetchingIter", "ResizeIter",
]  # fmt: skip

# MXNet's earlier implementations, which take the same arguments.
ImageRecordIter_v1, ImageRecordUInt8Iter_v1 = ImageRecordIter, ImageRecordUInt8Iter

_NOT_SUPPORTED_YET = ("ImageDetRecordIter", "ImageRecordInt8Iter")

if not TYPE_CHECKING:  # a type checker would take any misspelt name for a valid one

    def __getattr__(name: str) -> object:
        if name in _NOT_SUPPORTED_YET:
            raise AttributeError(f"MXNet's io.{name} is not supported yet by glassnet")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

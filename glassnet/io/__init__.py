"""Batches, and iterators over them: `mx.io`."""

from ._batches import DataBatch, DataDesc, DataIter
from ._from_arrays import NDArrayIter
from ._from_files import CSVIter, LibSVMIter, MNISTIter, MXDataIter
from ._from_records import ImageRecordInt8Iter, ImageRecordIter, ImageRecordUInt8Iter
from ._with_boxes import ImageDetRecordIter
from ._wrappers import PrefetchingIter, ResizeIter

__all__ = [
    "CSVIter", "DataBatch", "DataDesc", "DataIter", "ImageDetRecordIter", "ImageRecordInt8Iter",
    "ImageRecordIter", "ImageRecordIter_v1", "ImageRecordUInt8Iter", "ImageRecordUInt8Iter_v1",
    "LibSVMIter", "MNISTIter", "MXDataIter", "NDArrayIter", "PrefetchingIter", "ResizeIter",
]  # fmt: skip

# MXNet's earlier implementations, which take the same arguments.
ImageRecordIter_v1, ImageRecordUInt8Iter_v1 = ImageRecordIter, ImageRecordUInt8Iter

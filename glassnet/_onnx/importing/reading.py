"""Reads ONNX files and the tensors in them or beside them, and trusts neither."""

from __future__ import annotations

import math
import os
import stat

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from glassnet._formats import files
from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import NAMES, DType, named
from glassnet.graph.dtypes import Tensor as Array

from .tensors import KnownShape

_DTYPES = {int(onnx.helper.np_dtype_to_tensor_dtype(dtype)): dtype for dtype in map(named, NAMES)}
_LARGEST_MESSAGE = 2**31
"""Protocol Buffers' own limit. Larger models keep their tensors in other files."""


def read_model(path: str) -> onnx.ModelProto:
    """The model in a file, without its external data."""
    if os.path.isfile(path) and os.path.getsize(path) > _LARGEST_MESSAGE:
        raise MXNetError(f"{path} is not an ONNX model: none is larger than 2 GiB")
    content = files.read_bytes(path)
    model = onnx.ModelProto()
    try:
        model.ParseFromString(content)
    except (DecodeError, UnicodeDecodeError):
        model.Clear()
    if not (model.graph.output and model.opset_import):
        kind = files.recognise(content[: files.HEAD_BYTES])
        is_telling = kind not in (None, files.Kind.ONNX)
        reason = f"it is {kind}" if is_telling else "it is damaged, cut short, or of another format"
        raise MXNetError(f"{path} is not an ONNX model: {reason}")
    return model


def dtype_of(code: int) -> DType:
    if code not in _DTYPES:
        names = {number: name.lower() for name, number in onnx.TensorProto.DataType.items()}
        raise MXNetError(f"the element type {names.get(code, code)} is unsupported")
    return _DTYPES[code]


def declared_shape(value: onnx.ValueInfoProto) -> KnownShape:
    """Its sizes, with None for those that are named, negative or left out."""
    dims = value.type.tensor_type.shape.dim
    return tuple(
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else None for d in dims
    )


def read_tensor(tensor: onnx.TensorProto, model_path: str) -> Array:
    try:
        dtype, shape = dtype_of(tensor.data_type), tuple(tensor.dims)
        if any(size < 0 for size in shape):
            raise MXNetError(f"the shape {shape} has a negative size")
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            place = {each.key: each.value for each in tensor.external_data}
            content = _external(place, math.prod(shape) * dtype.itemsize, model_path)
            array = np.frombuffer(content, dtype.newbyteorder("<")).reshape(shape)
        else:
            array = onnx.numpy_helper.to_array(tensor)
    except (MXNetError, ValueError, TypeError, OverflowError) as error:
        cause = error if isinstance(error, MXNetError) else f"it is damaged: {error}"
        raise MXNetError(f"the tensor {tensor.name!r}: {cause}") from None
    return array.view(np.uint8) != 0 if dtype.kind == "b" else array.astype(dtype, copy=False)


def _external(place: dict[str, str], length: int, model_path: str) -> bytes:
    path, offset = _beside(model_path, place.get("location", "")), int(place.get("offset", 0))
    if int(place.get("length", length)) != length:
        raise MXNetError(
            f"its shape takes {length} bytes, but it is said to have {place['length']}"
        )
    if os.path.exists(path) and not stat.S_ISREG(os.stat(path).st_mode):
        raise MXNetError(f"its data should be in {path}, which is not a file")
    with files.reading(path) as file:
        size = os.fstat(file.fileno()).st_size
        if not 0 <= offset <= size - length:
            raise MXNetError(f"it is at bytes {offset} to {offset + length}, but {path} has {size}")
        file.seek(offset)
        return file.read(length)


def _beside(model_path: str, location: str) -> str:
    """The file that a model names, which must lie in the model's folder once links are followed.

    Download caches link every file into one store, so where a linked model really is counts too.
    """
    folder = os.path.realpath(os.path.dirname(model_path))
    homes = folder, os.path.dirname(os.path.realpath(model_path))
    is_plain = not os.path.isabs(location) and os.pardir not in location.replace("\\", "/").split(
        "/"
    )
    path = os.path.realpath(os.path.join(folder, files.file_name(location)))
    if not (is_plain and any(path.startswith(os.path.join(home, "")) for home in homes)):
        raise MXNetError(f"its data is said to be in {location!r}, outside the model's folder")
    return path


def inputs_with_defaults(model: onnx.ModelProto) -> set[str]:
    """The initializers that may be fed. Before version 4 of the format, all had to be inputs."""
    inputs = {each.name for each in model.graph.input if model.ir_version >= 4}
    return inputs.intersection(each.name for each in model.graph.initializer)

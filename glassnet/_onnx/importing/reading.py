"""Reads a model's skeleton and the tensors in it, and trusts neither."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

import numpy as np
from google.protobuf.message import DecodeError

from glassnet._formats import files
from glassnet._onnx.contents import LARGE, Contents, Placed
from glassnet._onnx.messages import ModelProto, NodeProto, TensorProto, ValueInfoProto
from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import BOOL, INT8, UINT8, DType, is_half, named
from glassnet.graph.dtypes import Tensor as Array

from .tensors import KnownShape

_NAMES = {
    1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64", 9: "bool",
    10: "float16", 11: "float64", 12: "uint32", 13: "uint64", 16: "bfloat16",
}  # fmt: skip
_FIELDS = {
    "float32": "float_data", "float64": "double_data", "int64": "int64_data",
    "uint32": "uint64_data", "uint64": "uint64_data",
}  # fmt: skip
"""Where elements stand that are not raw bytes. All others are among the `int32_data`."""
FOUR_BITS = {21: UINT8, 22: INT8}
"""What holds the elements of uint4 and int4. Such a tensor is read as a vector of bytes."""


def read_model(contents: Contents) -> ModelProto:
    model = ModelProto()
    try:
        model.ParseFromString(contents.skeleton)
    except (DecodeError, UnicodeDecodeError):
        model.Clear()
    if not (model.graph.output and model.opset_import):
        kind = files.recognise(contents.head)
        is_telling = kind not in (None, files.Kind.ONNX)
        reason = f"it is {kind}" if is_telling else "it is damaged, cut short, or of another format"
        raise MXNetError(f"{contents.path} is not an ONNX model: {reason}")
    return model


def dtype_of(code: int) -> DType:
    if code not in _NAMES:
        names = {number: name.lower() for name, number in TensorProto.DataType.items()}
        raise MXNetError(f"the element type {names.get(code, code)} is unsupported")
    return named(_NAMES[code])


def declared_shape(value: ValueInfoProto) -> KnownShape:
    """Its sizes, with None for those that are named, negative or left out."""
    dims = value.type.tensor_type.shape.dim
    return tuple(
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else None for d in dims
    )


def nested_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from nested_nodes(attribute.g.node)


def placed_tensors(contents: Contents) -> list[Placed]:
    """All of a supported type whose elements are not in the skeleton."""
    model = read_model(contents)
    nodes = [*model.graph.node, *(node for each in model.functions for node in each.node)]
    attributes = [each for node in nested_nodes(nodes) for each in node.attribute]
    graphs = [model.graph, *(each.g for each in attributes if each.HasField("g"))]
    tensors = [*(t for g in graphs for t in g.initializer), *(each.t for each in attributes)]
    known = _NAMES.keys() | FOUR_BITS.keys()
    outside = (t for t in tensors if t.data_location == t.EXTERNAL and t.data_type in known)
    try:
        return list(dict.fromkeys(found for t in outside if isinstance(found := _found(t), Placed)))
    except MXNetError as error:
        raise MXNetError(f"{contents.path}: {error}") from None


def read_tensor(tensor: TensorProto, contents: Contents) -> Array | Placed:
    """Its elements, unless it is large and they are not in the skeleton."""
    found = _found(tensor)
    is_small = isinstance(found, Placed) and found.nbytes <= LARGE
    return contents.arrays[found].read() if isinstance(found, Placed) and is_small else found


def _found(tensor: TensorProto) -> Array | Placed:
    try:
        is_packed, shape = tensor.data_type in FOUR_BITS, tuple(tensor.dims)
        dtype = UINT8 if is_packed else dtype_of(tensor.data_type)
        if any(size < 0 for size in shape):
            raise MXNetError(f"the shape {shape} has a negative size")
        shape = ((math.prod(shape) + 1) // 2,) if is_packed else shape
        if tensor.data_location == tensor.EXTERNAL:
            return _place(tensor, shape, dtype)
        if tensor.HasField("segment"):
            raise MXNetError("a tensor in segments is unsupported")
        if tensor.HasField("raw_data"):
            array = np.frombuffer(tensor.raw_data, dtype)
        else:
            numbers = getattr(tensor, field := _FIELDS.get(dtype.name, "int32_data"))
            array = np.array(numbers, dtype if field != "int32_data" else np.int32)
            array = array.astype(np.uint16).view(dtype) if is_half(dtype) else array.astype(dtype)
        array = array.reshape(shape)
    except (MXNetError, ValueError, TypeError, OverflowError) as error:
        cause = error if isinstance(error, MXNetError) else f"it is damaged: {error}"
        raise MXNetError(f"the tensor {tensor.name!r}: {cause}") from None
    return np.asarray(array.view(np.uint8) != 0) if dtype == BOOL else array


def _place(tensor: TensorProto, shape: tuple[int, ...], dtype: DType) -> Placed:
    place = {each.key: each.value for each in tensor.external_data}
    length = math.prod(shape) * dtype.itemsize
    if int(place.get("length", length)) != length:
        stated = place["length"]
        raise MXNetError(f"its shape takes {length} bytes, but it is said to have {stated}")
    return Placed(tensor.name, shape, dtype, place.get("location", ""), int(place.get("offset", 0)))


def inputs_with_defaults(model: ModelProto) -> set[str]:
    """The initializers that may be fed. Before version 4 of the format, all had to be inputs."""
    inputs = {each.name for each in model.graph.input if model.ir_version >= 4}
    return inputs.intersection(each.name for each in model.graph.initializer)

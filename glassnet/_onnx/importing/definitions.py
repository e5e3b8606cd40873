"""The function bodies with which ONNX defines some operators. Only they need its whole package."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx import AttributeProto, FunctionProto, NodeProto

from glassnet._support.errors import MXNetError

from .tensors import Tensor


def expansion(
    node: NodeProto,
    inputs: Sequence[Tensor | None],
    attributes: Mapping[str, AttributeProto],
    opset: int,
) -> tuple[FunctionProto, dict[str, AttributeProto]]:
    """The body for a node, and its attributes with their defaults."""
    schema = _schema(node, inputs, attributes, opset)
    defaults = {key: each.default_value for key, each in schema.attributes.items()}
    given = {key: each for key, each in defaults.items() if each.type}
    return _definition(schema, node, inputs, attributes, opset), {**given, **attributes}


def _schema(
    node: NodeProto,
    inputs: Sequence[Tensor | None],
    attributes: Mapping[str, AttributeProto],
    opset: int,
) -> onnx.defs.OpSchema:
    """ONNX's description of the operator, to which the node must conform."""
    try:
        schema = onnx.defs.get_schema(node.op_type, opset)
    except onnx.defs.SchemaError:
        raise MXNetError(f"onnx {onnx.__version__} has no such operator in opset {opset}") from None
    if not schema.min_input <= len(inputs) <= schema.max_input:
        raise MXNetError(f"it cannot have {len(inputs)} inputs")
    for formal, given in zip(schema.inputs, inputs):
        if given is None and formal.option != schema.FormalParameterOption.Optional:
            raise MXNetError(f"the input {formal.name} is required")
    known: Mapping[str, Any] = schema.attributes  # onnx's stubs do not know that types are numbers
    for name, formal_attribute in known.items():
        if formal_attribute.required and name not in attributes:
            raise MXNetError(f"the attribute {name} is required")
    for name, attribute in attributes.items():
        if name not in known or int(known[name].type) != attribute.type:
            raise MXNetError(f"it has no attribute {name} of that type in opset {opset}")
    return schema


def _definition(
    schema: Any,
    node: NodeProto,
    inputs: Sequence[Tensor | None],
    attributes: Mapping[str, AttributeProto],
    opset: int,
) -> FunctionProto:
    """The body that defines an operator, in the latest form that `opset` has."""

    def latest(versions: Sequence[int]) -> int:
        return max((each for each in versions if each <= opset), default=min(versions))

    if schema.has_function:
        return _parsed(
            schema.get_function_with_opset_version(latest(schema.function_opset_versions))
        )
    call = onnx.helper.make_node(node.op_type, node.input, node.output)
    for name, attribute in attributes.items():
        call.attribute.append(attribute)
        call.attribute[-1].name = name
    body = schema.get_context_dependent_function_with_opset_version(
        latest(schema.context_dependent_function_opset_versions),
        call.SerializeToString(),
        [_type_proto(each).SerializeToString() for each in inputs],
    )
    return _parsed(body)


def _parsed(body: bytes) -> FunctionProto:
    if not body:
        raise MXNetError("ONNX defines no meaning for these inputs and attributes")
    function = FunctionProto()
    function.ParseFromString(body)
    return function


def _type_proto(tensor: Tensor | None) -> onnx.TypeProto:
    if tensor is None:
        return onnx.TypeProto()
    code = onnx.helper.np_dtype_to_tensor_dtype(tensor.dtype)
    return onnx.helper.make_tensor_type_proto(code, tensor.shape)

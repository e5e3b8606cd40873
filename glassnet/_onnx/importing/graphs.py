"""Walks a model's graph, with the functions and branches in it, and converts each node."""

from __future__ import annotations

import collections
import functools
import inspect
import itertools
import math
import re
from collections.abc import Container, Iterable, Mapping, MutableMapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from glassnet._onnx.contents import Contents
from glassnet._onnx.messages import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    OperatorSetIdProto,
    TensorProto,
    ValueInfoProto,
)
from glassnet._support.errors import MXNetError
from glassnet.graph.limits import DEEPEST_NESTING
from glassnet.graph.network.nodes import Entry, Node

from . import notes, operators, reading
from .registry import (
    CONVERTERS,
    EXPANDED,
    FORMER_ATTRIBUTES,
    OPSETS,
    Converter,
    unsupported,
)
from .sequences import Datum
from .tensors import Tensor, emit, initializer, of_four_bits, stored, variable

__all__ = ["Shapes", "Walk", "names_read", "operators"]

Shapes = Mapping[str, tuple[int, ...]]

_STANDARD = ("", "ai.onnx")
_TYPES = {"int": int, "float": float, "str": str, "Sequence": tuple, "Ints": tuple}
"""What an attribute must be, by the first word of its annotation."""
_MOST_NODES = 1_000_000
"""Functions that call each other twice over could otherwise expand without end."""


class _Names(NamedTuple):
    """What the nodes of one graph or function body can refer to."""

    tensors: MutableMapping[str, Any]
    """Each is a `Datum`, of the kind that its readers' converters take."""
    opset: int
    prefix: str = ""
    attributes: Mapping[str, AttributeProto] = {}
    depth: int = 0
    is_in_file: bool = True
    """False in the definition of a standard operator, whose names no user knows."""


def _opset(imports: Iterable[OperatorSetIdProto], default: int = OPSETS[-1]) -> int:
    return next((each.version for each in imports if each.domain in _STANDARD), default)


def _operator(node: NodeProto) -> str:
    return node.op_type if node.domain in _STANDARD else f"{node.domain}.{node.op_type}"


def names_read(graph: GraphProto) -> set[str]:
    """At any depth, by a node or as an output."""
    nodes = list(reading.nested_nodes(graph.node))
    graphs = [graph, *(each.g for node in nodes for each in node.attribute)]
    outputs = {value.name for each in graphs for value in each.output}
    return outputs.union(*(node.input for node in nodes))


class Walk:
    """The conversion of one model.

    It takes the values of the `opaque` initializers for unknown, and `shapes` in the place of those
    that the inputs declare.
    """

    def __init__(
        self, model: ModelProto, contents: Contents, shapes: Shapes, opaque: Container[str] = ()
    ) -> None:
        self._model, self._contents, self._shapes, self._opaque = model, contents, shapes, opaque
        self._defaults = reading.inputs_with_defaults(model)
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self._converted = 0
        self._initializers: dict[tuple[str, str], Tensor] = {}
        """A body that is converted twice still has one of each."""

    def run(self) -> tuple[list[Tensor], list[Tensor]]:
        """The model's inputs and outputs."""
        graph, opset = self._model.graph, _opset(self._model.opset_import)
        if opset not in OPSETS:
            advice = "; onnx.version_converter can upgrade it" * (opset < OPSETS[0])
            raise MXNetError(f"it has opset {opset}, not {OPSETS[0]} to {OPSETS[-1]}{advice}")
        self._require_supported()
        initialized = {each.name for each in graph.initializer}
        inputs = {
            each.name: _input(each, self._shapes)
            for each in graph.input
            if each.name not in initialized
        }
        results = self._graph(graph, _Names(dict(inputs), opset))
        return list(inputs.values()), list(map(_output, graph.output, results))

    def _require_supported(self) -> None:
        counts: collections.Counter[str] = collections.Counter()
        waiting, called = [self._model.graph.node], set()
        while waiting:
            for node in reading.nested_nodes(waiting.pop()):
                key, name = (node.domain, node.op_type, node.overload), _operator(node)
                if key in self._functions:
                    waiting += [self._functions[key].node] * (key not in called)
                    called.add(key)
                elif not (name in CONVERTERS or name in EXPANDED):
                    counts[name] += 1
        if counts:
            found = (f"{name} ({n} node{'s' * (n > 1)})" for name, n in sorted(counts.items()))
            raise MXNetError(f"these operators are unsupported: {', '.join(found)}")

    def _graph(self, graph: GraphProto, scope: _Names) -> list[Tensor]:
        if graph.sparse_initializer:
            raise unsupported("a sparse initializer")
        for tensor in graph.initializer:
            if (key := (scope.prefix, tensor.name)) not in self._initializers:
                self._initializers[key] = self._initializer(tensor)
            scope.tensors[tensor.name] = self._initializers[key]
        self._nodes(graph.node, scope)
        return [_find(each.name, scope) for each in graph.output]

    def _initializer(self, tensor: TensorProto) -> Tensor:
        name, array = tensor.name, reading.read_tensor(tensor, self._contents)
        is_input, is_followed = name in self._defaults, name not in self._opaque
        found = initializer(array, name, is_input, is_followed)
        holder = reading.FOUR_BITS.get(tensor.data_type)
        return found if holder is None else of_four_bits(found, tensor.dims, holder)

    def _nodes(self, nodes: Sequence[NodeProto], scope: _Names) -> None:
        self._converted += len(nodes)
        if scope.depth > DEEPEST_NESTING or self._converted > _MOST_NODES:
            raise MXNetError(
                f"functions and branches may nest {DEEPEST_NESTING} deep, "
                f"and expand to {_MOST_NODES} nodes"
            )
        for node in nodes:
            name = f"{scope.prefix}{node.name or next(filter(None, node.output), node.op_type)}"
            try:
                inputs = [_find(each, scope) if each else None for each in node.input]
                results = self._convert(node, name, inputs, scope)
                for output, result in itertools.zip_longest(node.output, results):
                    if output and result is None:
                        raise unsupported(f"its output {output!r}")
            except MXNetError as error:
                error.args = (f"{name} ({node.op_type}): {error}",)
                raise
            except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
                complaint = f"its inputs or attributes make no sense ({error})"
                raise MXNetError(f"{name} ({node.op_type}): {complaint}") from error
            made = {output: result for output, result in zip(node.output, results) if result}
            tensors = {
                f"{scope.prefix}{output}": each
                for output, each in made.items()
                if output and isinstance(each, Tensor)
            }
            _named([each for each in made.values() if isinstance(each, Tensor)], name)
            if scope.is_in_file:
                notes.note_layer(node, name, tensors)
            scope.tensors.update(made)
        if scope.is_in_file:
            notes.note_steps(nodes, scope.tensors, scope.prefix)

    def _convert(
        self, node: NodeProto, name: str, inputs: list[Tensor | None], scope: _Names
    ) -> Sequence[Datum | None]:
        attributes = _attributes(node, scope)
        inner = scope._replace(prefix=f"{name}/", depth=scope.depth + 1)
        if function := self._functions.get((node.domain, node.op_type, node.overload)):
            return self._call(function, node, inputs, attributes, inner)
        operator = _operator(node)
        if operator not in CONVERTERS and operator not in EXPANDED:
            raise unsupported("this operator")
        if operator in EXPANDED:
            from .definitions import expansion

            body, attributes = expansion(node, inputs, attributes, scope.opset)
            return self._call(body, node, inputs, attributes, inner._replace(is_in_file=False))
        values = {key: self._value(each, inner) for key, each in attributes.items()}
        inputs = inputs[: _used(node.input)]
        if operator in FORMER_ATTRIBUTES and scope.opset < FORMER_ATTRIBUTES[operator][0]:
            inputs = _as_inputs(operator, inputs[0], values)
        facts = {"opset": scope.opset, "outputs": _used(node.output)}
        results = _apply(CONVERTERS[operator], inputs, values, facts)
        return [results] if isinstance(results, Datum) else results

    def _call(
        self,
        function: FunctionProto,
        node: NodeProto,
        inputs: Sequence[Tensor | None],
        attributes: Mapping[str, AttributeProto],
        scope: _Names,
    ) -> list[Tensor]:
        tensors = {name: each for name, each in zip(function.input, inputs) if each is not None}
        nodes = [_without(set(function.input) - tensors.keys(), each) for each in function.node]
        attributes = {**{each.name: each for each in function.attribute_proto}, **attributes}
        opset = _opset(function.opset_import, scope.opset)
        scope = scope._replace(tensors=tensors, opset=opset, attributes=attributes)
        self._nodes(nodes, scope)
        results = [_find(name, scope) for name, used in zip(function.output, node.output) if used]
        found = iter(results)
        # An output that is left out takes any tensor, as nothing can refer to it.
        every = [
            next(found) if used else results[0] for used in node.output[: len(function.output)]
        ]
        return [emit("_copy", each) if isinstance(each, Tensor) else each for each in every]

    def _body(self, graph: GraphProto, scope: _Names, *arguments: Tensor) -> list[Tensor]:
        names = (each.name for each in graph.input)
        tensors = collections.ChainMap(dict(zip(names, arguments, strict=True)), scope.tensors)
        return self._graph(graph, scope._replace(tensors=tensors))

    def _value(self, attribute: AttributeProto, scope: _Names) -> Any:
        match attribute.type:
            case AttributeProto.TENSOR if attribute.t.data_type not in reading.FOUR_BITS:
                return reading.read_tensor(attribute.t, self._contents)
            case AttributeProto.GRAPH:
                return functools.partial(self._body, attribute.g, scope)
            case AttributeProto.STRING:
                return attribute.s.decode()
            case AttributeProto.STRINGS:
                return tuple(each.decode() for each in attribute.strings)
            case AttributeProto.INT | AttributeProto.FLOAT:
                return attribute.i if attribute.type == AttributeProto.INT else attribute.f
            case AttributeProto.INTS | AttributeProto.FLOATS:
                return tuple(attribute.ints or attribute.floats)
            case AttributeProto.TYPE_PROTO:
                return attribute.tp
        raise unsupported(f"the type of the attribute {attribute.name}")


def _input(value: ValueInfoProto, shapes: Shapes) -> Tensor:
    try:
        if not value.type.HasField("tensor_type"):
            raise unsupported(f"a value of {value.type.WhichOneof('value') or 'no type'}")
        if not value.type.tensor_type.HasField("shape"):
            raise MXNetError("it must declare how many axes it has")
        dtype = reading.dtype_of(value.type.tensor_type.elem_type)
    except MXNetError as error:
        raise MXNetError(f"the input {value.name!r}: {error}") from None
    declared, given = reading.declared_shape(value), shapes.get(value.name, ())
    return variable(value.name, given if len(given) == len(declared) else declared, dtype)


def _output(value: ValueInfoProto, result: Tensor) -> Tensor:
    """`result` from a node that has the output's name."""
    if not isinstance(result, Tensor):
        raise unsupported(f"an output that is no tensor, such as {value.name!r},")
    if result.entry.node.name == value.name and not result.entry.node.is_variable:
        return result
    copy = Node("_copy", value.name, inputs=(_named([result], value.name)[0].entry,))
    notes.note_copy(copy)
    return Tensor(Entry(copy), result.shape, result.dtype)


def _find(name: str, scope: _Names) -> Tensor:
    if name not in scope.tensors:
        raise MXNetError(f"nothing defines the tensor {name!r} before it is used")
    found: Tensor = scope.tensors[name]
    return found


def _used(names: Sequence[str]) -> int:
    return max((count for count, name in enumerate(names, 1) if name), default=0)


def _without(absent: set[str], node: NodeProto) -> NodeProto:
    """A function's node, which leaves out the inputs that the call leaves out."""
    if absent.isdisjoint(node.input):
        return node
    copy = NodeProto()
    copy.CopyFrom(node)
    copy.input[:] = ["" if name in absent else name for name in node.input]
    return copy


def _attributes(node: NodeProto, scope: _Names) -> dict[str, AttributeProto]:
    """The node's attributes, with a function's references to those of its call resolved."""
    pairs = (
        (each.name, scope.attributes.get(each.ref_attr_name) if each.ref_attr_name else each)
        for each in node.attribute
    )
    return {name: value for name, value in pairs if value is not None}


def _as_inputs(name: str, first: Tensor | None, values: dict[str, Any]) -> list[Tensor | None]:
    """The inputs that a later opset has for some attributes, which leave `values`."""
    assert first is not None

    def constant(value: Any) -> Tensor:
        dtype = first.dtype if isinstance(value, float) else None
        return stored(np.array(value, dtype or ("float32" if name == "Upsample" else "int64")))

    keys = FORMER_ATTRIBUTES[name][1]
    return [first, *(constant(values.pop(key)) if key in values else None for key in keys)]


def _apply(
    converter: Converter,
    inputs: Sequence[Tensor | None],
    attributes: Mapping[str, Any],
    facts: Mapping[str, int],
) -> Datum | Sequence[Datum | None]:
    form = _form_of(converter)
    for name, value in attributes.items():
        if name not in form.attributes and not form.takes_any:
            raise unsupported(f"the attribute {name}")
        if not isinstance(value, form.attributes.get(name, object)):
            raise MXNetError(f"its attribute {name} is of the wrong type")
    if len(inputs) > form.most:
        raise unsupported(f"an input after the first {form.most}")
    for position, name in form.inputs.items():
        if position >= len(inputs) or inputs[position] is None:
            raise MXNetError(f"the input {name} is required")
    wanted = {name: fact for name, fact in facts.items() if name in form.attributes}
    for name in form.required - attributes.keys() - wanted.keys():
        raise MXNetError(f"the attribute {name} is required")
    return converter(*inputs, **attributes, **wanted)


class _Form(NamedTuple):
    """What a converter's signature asks of a node."""

    inputs: Mapping[int, str]
    """The required ones, by position."""
    most: float
    attributes: Mapping[str, type]
    required: set[str]
    takes_any: bool


@functools.cache
def _form_of(converter: Converter) -> _Form:
    parameters = inspect.signature(converter).parameters.values()
    inputs = [each for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    keywords = [each for each in parameters if each.kind is each.KEYWORD_ONLY]
    kinds = {each.kind for each in parameters}
    return _Form(
        {
            i: x.name
            for i, x in enumerate(inputs)
            if x.default is x.empty and "None" not in str(x.annotation)
        },
        math.inf if inspect.Parameter.VAR_POSITIONAL in kinds else len(inputs),
        {x.name: _TYPES.get(re.split(r"\W", str(x.annotation))[0], object) for x in keywords},
        {each.name for each in keywords if each.default is each.empty},
        inspect.Parameter.VAR_KEYWORD in kinds,
    )


def _named(results: Sequence[Tensor], name: str) -> Sequence[Tensor]:
    """Name the nodes that were made for `results`: the last one `name`, the others after it."""
    if results and not results[0].entry.node.name:
        results[0].entry.node.name = name
    for index, result in enumerate(results):
        result.entry.node.name = result.entry.node.name or f"{name}/output{index}"
    waiting = [each.entry.node for each in results]
    while waiting:
        for node, _ in waiting.pop().inputs:
            if not node.name:
                node.name = f"{name}/{'constant' if node.is_variable else node.op.strip('_')}"
                waiting.append(node)
    return results

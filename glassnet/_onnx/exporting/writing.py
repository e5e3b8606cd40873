"""Turns a draft into ONNX's messages: drops what is unused, and gives everything a unique name."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import onnx
from onnx import external_data_helper, helper, numpy_helper

import glassnet
from glassnet._onnx.exporting.draft import DraftGraph, DraftNode, Port, Wire

OPSET, IR_VERSION = 20, 9
LARGEST_MODEL_BYTES = 2**31 - 2**24
"""The weights that fit into a protocol buffer, with some room left for the nodes."""

_PAGE_BYTES = 4096
"""External weights start at multiples of it, so that a runtime can map them."""
_SHARED_BYTES = 256
"""Equal constants up to this size are stored once."""


def write(scope: DraftGraph, name: str) -> onnx.ModelProto:
    writer = _Writer(scope)
    model = helper.make_model(
        writer.graph(scope, name),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="glassnet",
        producer_version=glassnet.__version__,
    )
    for key, array in writer.arrays.items():
        model.graph.initializer.append(numpy_helper.from_array(array, key))
    return model


def detach_weights(model: onnx.ModelProto, location: str) -> Iterator[bytes]:
    """The content of the file `location`, to which a model that is too large then refers."""
    tensors, offset = model.graph.initializer, 0
    sizes = [
        math.prod(x.dims) * helper.tensor_dtype_to_np_dtype(x.data_type).itemsize for x in tensors
    ]
    for tensor, size in zip(tensors, sizes) if sum(sizes) > LARGEST_MODEL_BYTES else ():
        if size > _SHARED_BYTES:  # runtimes look for shapes and axes in the model itself
            gap = -offset % _PAGE_BYTES
            yield from (bytes(gap), tensor.raw_data)
            external_data_helper.set_external_data(tensor, location, offset + gap, size)
            tensor.ClearField("raw_data")
            offset += gap + size


class _Names:
    """Gives each thing the name that it asks for, with a number if that is taken."""

    def __init__(self) -> None:
        self._given: dict[object, str] = {}
        self._taken: set[str] = set()
        self._numbers: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))

    def of(self, thing: object, wanted: str) -> str:
        if thing not in self._given:
            name = wanted
            while name in self._taken:
                name = f"{wanted}_{next(self._numbers[wanted])}"
            self._taken.add(name)
            self._given[thing] = name
        return self._given[thing]


class _Writer:
    def __init__(self, scope: DraftGraph) -> None:
        self.arrays: dict[str, np.ndarray[Any, Any]] = {}
        self._tensors, self._nodes = _Names(), _Names()
        wires = _needed(port.wire for port in scope.outputs)
        self._steps = dict.fromkeys(wire.step for wire in wires if wire.step)
        # The user's names have the first choice, and among them those of inputs and outputs.
        for wire in (*(port.wire for port in scope.inputs + scope.outputs), *wires):
            if wire.name:
                self._tensors.of(wire, wire.name)
        for step in self._steps:
            if step.name:
                self._nodes.of(step, step.name)

    def graph(self, scope: DraftGraph, name: str) -> onnx.GraphProto:
        inputs = list(map(self._port, scope.inputs))
        nodes = [self._node(step) for step in scope.steps if step in self._steps]
        return helper.make_graph(nodes, name, inputs, list(map(self._port, scope.outputs)))

    def _port(self, port: Port) -> onnx.ValueInfoProto:
        dtype = helper.np_dtype_to_tensor_dtype(port.dtype)
        return helper.make_tensor_value_info(self._tensor(port.wire, "input"), dtype, port.shape)

    def _node(self, step: DraftNode) -> onnx.NodeProto:
        prefix = "sizes" if step.origin is None else step.origin.name
        name = self._nodes.of(step, f"{prefix}/{step.op_type}")
        inputs = [self._tensor(wire, f"{prefix}/constant") if wire else "" for wire in step.inputs]
        outputs = [self._tensor(wire, f"{name}_output") for wire in step.outputs]
        attributes = {key: self._attribute(each, name) for key, each in step.attributes.items()}
        return helper.make_node(step.op_type, inputs, outputs, name, **attributes)

    def _attribute(self, value: object, node: str) -> Any:
        if isinstance(value, DraftGraph):
            return self.graph(value, node)
        return helper.np_dtype_to_tensor_dtype(value) if isinstance(value, np.dtype) else value

    def _tensor(self, wire: Wire, default: str) -> str:
        if (array := wire.array) is None:
            return self._tensors.of(wire, default)
        is_shared = not wire.name and array.nbytes <= _SHARED_BYTES
        identity = (array.dtype, array.shape, array.tobytes()) if is_shared else wire
        name = self._tensors.of(identity, "constant" if is_shared else default)
        self.arrays[name] = array
        return name


def _needed(outputs: Iterable[Wire]) -> list[Wire]:
    """`outputs`, and all that they depend on."""
    found = dict.fromkeys(waiting := list(outputs))
    while waiting:
        if step := waiting.pop().step:
            bodies = (each for each in step.attributes.values() if isinstance(each, DraftGraph))
            ends = (port.wire for body in bodies for port in body.outputs)
            for wire in (*step.inputs, *step.outputs, *ends):
                if wire and wire not in found:
                    found[wire] = None
                    waiting.append(wire)
    return list(found)

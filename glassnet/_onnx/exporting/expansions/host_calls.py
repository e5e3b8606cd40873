"""What ONNX can do in the place of some host calls. The others are refused."""

from __future__ import annotations

from glassnet._onnx.exporting.draft import call
from glassnet._onnx.exporting.expansions import detection
from glassnet.graph import primitives as p
from glassnet.graph.dtypes import INT64
from glassnet.graph.ir import Primitive, Value
from glassnet.graph.operators import registry
from glassnet.graph.operators.nn.detection import multibox
from glassnet.graph.operators.tensor import addressing
from glassnet.graph.primitives.compound import HostCall, Result
from glassnet.graph.primitives.control import Branch


def expand(value: Value) -> Value | None:
    match value.primitive, value.operands:
        case Result(), (handle,) if isinstance(handle.primitive, HostCall):
            return _replacement(handle)
        case Result(), (handle,) if _checks_bounds(handle.primitive):
            return _within_bounds(*handle.operands[1:4])
    return None


def _replacement(handle: Value) -> Value | None:
    if handle.origin is None or handle.origin.instance.operator is not multibox.multibox_target:
        return None
    attributes = handle.origin.instance.attributes
    anchors, labels, background = handle.operands
    wanted = {name: attributes[name] for name in registry.wants(detection.matches)[3:]}
    return detection.matches(anchors, labels, background, **wanted)


def _checks_bounds(primitive: Primitive) -> bool:
    values = primitive.then.values if isinstance(primitive, Branch) else ()
    return addressing.refuse in [getattr(each.primitive, "function", None) for each in values]


def _within_bounds(indices: Value, lowest: Value, length: Value) -> Value:
    """ONNX has no assertion, but a runtime refuses to read the second of one element."""
    outside = ((indices < lowest) | (indices >= length)).astype(INT64)
    positions = p.where(indices < 0, indices + length, indices)
    return positions + call("Gather", indices.type, p.constant([0], INT64), outside)

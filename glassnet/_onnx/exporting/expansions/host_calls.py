"""What ONNX can do in the place of some host calls. The others are refused."""

from __future__ import annotations

import functools
from collections.abc import Callable

from glassnet._onnx.exporting.draft import call
from glassnet._onnx.exporting.expansions import detection, indexing
from glassnet._onnx.exporting.expansions.indexing import scattered
from glassnet.graph import primitives as p
from glassnet.graph.dtypes import INT64
from glassnet.graph.ir import Primitive, Type, Value
from glassnet.graph.operators import registry
from glassnet.graph.operators.nn.detection import boxes, multibox
from glassnet.graph.operators.tensor import addressing, ordering
from glassnet.graph.primitives.compound import HostCall, Result
from glassnet.graph.primitives.control import Branch
from glassnet.graph.primitives.views import Slice


def expand(value: Value) -> Value | None:
    match value.primitive, value.operands:
        case Result(), (handle,) if isinstance(handle.primitive, HostCall):
            return _replacement(handle.primitive, handle, value.type)
        case Result(), (handle,) if _checks_bounds(handle.primitive):
            return _within_bounds(*handle.operands[1:4])
        case Slice(axis, 0, count, 1), (order,):
            return indexing.start_of(order, axis, count)
    return None


def _replacement(host: HostCall, handle: Value, type: Type) -> Value | None:
    function, operands = host.function, handle.operands
    if isinstance(function, functools.partial) and function.func is ordering.stable_order:
        return indexing.order(operands[0], **function.keywords)
    if function is addressing.last_writers:
        positions = operands[0]
        return scattered(p.full(type.shape, -1, INT64), [positions], p.iota(positions.size), "max")
    if handle.origin and (detect := _DETECTORS.get((instance := handle.origin.instance).operator)):
        wanted = registry.wants(detect)[len(operands) :]
        return detect(*operands, **{name: instance.attributes[name] for name in wanted})
    return None


def _checks_bounds(primitive: Primitive) -> bool:
    values = primitive.then.values if isinstance(primitive, Branch) else ()
    return addressing.refuse in [getattr(each.primitive, "function", None) for each in values]


def _within_bounds(indices: Value, lowest: Value, length: Value) -> Value:
    """ONNX has no assertion, but a runtime refuses to read the second of one element."""
    outside = ((indices < lowest) | (indices >= length)).astype(INT64)
    positions = p.where(indices < 0, indices + length, indices)
    return positions + call("Gather", indices.type, p.constant([0], INT64), outside)


_DETECTORS: dict[registry.Operator, Callable[..., Value | None]] = {
    boxes.box_nms: detection.chosen_rows,
    multibox.multibox_detection: detection.detections,
    multibox.multibox_target: detection.matches,
}

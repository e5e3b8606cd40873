"""Frees the reshapes in which a batch size is written out.

Each node's shapes are found at the saved batch size, and then at twice that. The axis that grows in
a reshape's input tells which axis of its output holds the batch.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping, Sequence

from glassnet._support.errors import ArgumentError, MXNetError, listing, require_known
from glassnet.graph.network import editing, queries
from glassnet.graph.network.nodes import VARIABLE, Entry, Network, Node
from glassnet.graph.network.queries import Sizes
from glassnet.graph.network.shape_inference import ShapeInference, declared_shape

_KEEP, _INFER = 0, -1


def free(
    network: Network,
    parameters: Mapping[str, Sequence[int]],
    shape_dict: Mapping[str, Sequence[int]],
    batch_axis: int,
) -> Sequence[Entry]:
    """The new heads, from the shapes of the parameters and of the inputs."""
    network = Network(editing.rebuild(network.heads))
    queries.require_understood(network)
    require_known(shape_dict, network.variables)
    given = {**parameters, **shape_dict}
    saved = queries.infer(network, {n: s for n, s in given.items() if n in network.variables})
    inputs = queries.inputs_among(network, list(network.variables))
    batched = [name for name in inputs if name in shape_dict] or [
        name for name in inputs if name in given or declared_shape(network.variables[name])
    ]
    if not batched or not all(map(saved.is_complete, network.heads)):
        raise ArgumentError(f"free_batch_size needs shape_dict, with a shape for {listing(inputs)}")
    shapes = {name: _sizes(saved, Entry(network.variables[name])) for name in batched}
    if not all(0 <= batch_axis < len(shape) for shape in shapes.values()):
        raise ArgumentError(f"batch_axis={batch_axis} is not an axis of each of {listing(batched)}")
    batch = shapes[batched[0]][batch_axis]
    doubled = {
        name: _with(shape, batch_axis, 2 * batch) if shape[batch_axis] == batch else shape
        for name, shape in shapes.items()
    }
    try:
        _free_reshapes(network, saved, doubled, batch)
        queries.infer(network, doubled)
    except MXNetError as error:
        raise MXNetError(f"more than reshapes fix the batch size at {batch}: {error}") from None
    return network.heads


def _free_reshapes(
    network: Network, saved: ShapeInference, doubled: Mapping[str, Sizes], batch: int
) -> None:
    grown: dict[Entry, Sizes] = {}
    for node in network.nodes:
        if node.is_variable:
            shapes = [doubled[node.name]] if node.name in doubled else []
        elif grown.keys().isdisjoint(node.inputs):
            continue
        else:
            if node.instance.operator.name == "Reshape":
                before, after = (_sizes(saved, e) for e in (node.inputs[0], Entry(node)))
                _free(node, before, grown[node.inputs[0]], after, batch)
            known = [grown.get(entry) for entry in node.inputs]
            try:
                shapes = _outputs(node, [s or _sizes(saved, e) for s, e in zip(known, node.inputs)])
            except MXNetError:  # another input, such as an initial state, follows the batch too
                shapes = _outputs(node, known)
        for index, shape in enumerate(shapes):
            if shape and all(shape) and shape != _sizes(saved, Entry(node, index)):
                grown[Entry(node, index)] = shape


def _free(node: Node, source: Sizes, grown: Sizes, target: Sizes, batch: int) -> None:
    """Change a reshape from `source` to `target` so that the batch's axis follows its input."""
    axis = next(i for i, (old, new) in enumerate(zip(source, grown)) if old != new)
    # In row-major order, an axis covers the factors between the products before and through it.
    low, high = math.prod(source[:axis]), math.prod(source[: axis + 1])
    candidates = [
        index
        for index, size in enumerate(target)
        if size % batch == 0
        and max(low, math.prod(target[:index])) * batch <= min(high, math.prod(target[: index + 1]))
    ]
    if not candidates:
        return
    best = min(candidates, key=lambda index: target[index] != batch)
    with contextlib.suppress(MXNetError):
        (result,) = _outputs(node, [grown])
        follows = next(i for i, (old, new) in enumerate(zip(target, result)) if old != new)
        # A size equal to the batch size is evidence, but a 1 behind a free axis is too common.
        if follows == best or (
            follows in candidates and (target[best] != batch or (batch == 1 and follows < best))
        ):
            return
    own = node.instance.attributes
    is_plain = own["shape"] and not own["reverse"] and min(own["shape"]) >= _INFER
    codes: Sizes = own["shape"] if is_plain else target
    if best == axis and target[best] == source[axis]:
        codes = _with(codes, best, _KEEP)
    else:
        fixed = [c if c == _KEEP and i != axis else target[i] for i, c in enumerate(codes)]
        codes = _with(fixed, best, _INFER)
    for key in ("reverse", "target_shape", "keep_highest"):
        node.attrs.pop(key, None)
    node.attrs["shape"] = str(codes)
    del node.instance


def _outputs(node: Node, inputs: Sequence[Sizes | None]) -> list[Sizes]:
    """The shapes that `node` would give for those of `inputs`."""
    variables = [Node(VARIABLE, str(index)) for index in range(len(inputs))]
    alone = editing.copied(node, tuple(map(Entry, variables)))
    given = {variable.name: shape or () for variable, shape in zip(variables, inputs)}
    inference = queries.infer(Network(alone.outputs), given)
    return [_sizes(inference, entry) for entry in alone.outputs]


def _sizes(inference: ShapeInference, entry: Entry) -> Sizes:
    return tuple(size or 0 for size in inference.current_sizes(entry) or ())


def _with(sizes: Sequence[int], axis: int, size: int) -> Sizes:
    return (*sizes[:axis], size, *sizes[axis + 1 :])

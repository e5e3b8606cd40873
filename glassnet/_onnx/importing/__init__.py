"""Turns an ONNX model into a network and its parameters. Importing this needs the `onnx` package.

`graphs` walks the model and hands each node to its converter in `operators`. Converters compute on
`tensors`, which know their rank and dtype, and for shape arithmetic their elements (`folding`).
Where such elements shape a result, they end up as formulas in a node's attributes (`sizes`),
and the variables that they came from are pinned to their values.
"""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Sequence

from glassnet._formats import files
from glassnet._onnx.contents import Contents, Placed
from glassnet._onnx.imported import Imported
from glassnet._onnx.messages import ModelProto
from glassnet._support.errors import MXNetError
from glassnet.graph.dtypes import Tensor as Array
from glassnet.graph.dtypes import is_real
from glassnet.graph.network.nodes import Entry, Network, Node, reachable

from . import reading
from .functions import OTHER_FORM
from .graphs import Shapes, Walk, names_read
from .tensors import Stored, Tensor


def load(contents: Contents, shapes: Shapes) -> tuple[Network, Imported]:
    """The model in the form that it has for inputs of these `shapes`, or of the declared ones."""
    path, model = contents.path, reading.read_model(contents)
    try:
        inputs, outputs = _converted(model, contents, shapes)
    except MXNetError as error:
        error.args = (f"{path}: {error}",)
        raise
    given = [each.entry.node for each in inputs]
    heads, arrays = _finished([each.entry for each in outputs], given, os.path.basename(path))
    network = Network(heads)
    return network, Imported(
        arrays,
        {each.entry.node.name: each.shape for each in inputs},
        frozenset(each.name for each in model.graph.initializer),
        frozenset(reading.inputs_with_defaults(model) - names_read(model.graph)),
        any(node.attrs.get("reason") == OTHER_FORM for node in network.nested_nodes),
    )


def _converted(
    model: ModelProto, contents: Contents, shapes: Shapes
) -> tuple[list[Tensor], list[Tensor]]:
    """The inputs and outputs. Sizes follow a weight or an input that is also computed with."""
    inputs, outputs = Walk(model, contents, shapes).run()
    defaults = reading.inputs_with_defaults(model)
    changeable = {
        node.name
        for node in reachable([each.entry for each in outputs])
        if isinstance(node, Stored) and node.is_pinned and node.is_initializer
        if is_real(node.array.dtype) or node.name in defaults
    }
    if changeable:
        with contextlib.suppress(MXNetError):  # something needs a constant, so they become such
            return Walk(model, contents, shapes, opaque=changeable).run()
    return inputs, outputs


def _finished(
    heads: Sequence[Entry], inputs: Sequence[Node], source: str
) -> tuple[list[Entry], dict[str, Array | Placed]]:
    """The graph in plain nodes with different names, and the values of its parameters.

    What is pinned is no parameter, because a change would reach only some of its users.
    """
    nodes, names, taken = reachable(heads), {}, set[str]()
    variables = [node for node in nodes if node.is_variable]
    # Who comes first keeps a name that several have.
    for node in dict.fromkeys((*inputs, *(head.node for head in heads), *variables, *nodes)):
        name = node.name if isinstance(node.name, str) else repr(node.name)  # damaged text
        candidates = itertools.chain([name], (f"{name}_{n}" for n in itertools.count(len(taken))))
        names[node] = next(each for each in candidates if each not in taken)
        taken.add(names[node])
    copies: dict[Node, Node] = {}
    arrays: dict[str, Array | Placed] = {}
    for node in nodes:
        operands = tuple(Entry(copies[each.node], each.output) for each in node.inputs)
        op, attrs = node.op, node.attrs
        if isinstance(node, Stored) and node.is_pinned:
            op, attrs = node.frozen()
        elif isinstance(node, Stored):
            arrays[names[node]] = node.array
        copies[node] = Node(op, names[node], attrs, operands, source, node.subgraphs)
    return [Entry(copies[each.node], each.output) for each in heads], arrays


def metadata(model_file: files.FileName) -> dict[str, list[tuple[str, tuple[int, ...]]]]:
    with Contents.of(model_file) as contents:
        graph = reading.read_model(contents).graph
    initialized = {each.name for each in graph.initializer}
    inputs = [each for each in graph.input if each.name not in initialized]
    return {
        key: [(v.name, tuple(size or 0 for size in reading.declared_shape(v))) for v in values]
        for key, values in (("input_tensor_data", inputs), ("output_tensor_data", graph.output))
    }

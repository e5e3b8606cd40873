"""Tables and drawings of symbols."""

from __future__ import annotations

import collections
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from glassnet._inspection.dumps import dot, stages, text
from glassnet._inspection.dumps.description import Description, Item, TensorType, color_of
from glassnet._inspection.dumps.subject import Subject, variable_roles
from glassnet._support.errors import ArgumentError
from glassnet._support.text import printable
from glassnet.graph.dtypes import as_dtype
from glassnet.graph.network import queries
from glassnet.graph.network.nodes import Network
from glassnet.graph.network.queries import Sizes
from glassnet.symbol import Symbol

__all__ = ["plot_network", "print_summary"]

_COLUMNS = ("Layer (type)", "Output Shape", "Param #", "Previous Layer")
_TRAINING = {"__init__", "__lr_mult__", "__wd_mult__"}
_FED = re.compile(r"(^|_)(data|label)\d*$")
_TELLING_ATTRIBUTES = (
    "act_type",
    "pool_type",
    "mode",
    "kernel",
    "stride",
    "num_filter",
    "num_hidden",
)


def print_summary(
    symbol: Symbol,
    shape: Mapping[str, Sequence[int]] | None = None,
    line_length: int = 120,
    positions: Sequence[float] = (0.44, 0.64, 0.74, 1.0),
) -> None:
    """Print each layer with its output's shape, less the batch axis, and its parameter count.

    The total counts a shared weight once, and no auxiliary state. `?` needs `shape` to be known.

    Args:
        shape: the shapes of the inputs, by name.
        positions: where the four columns end, in characters or as fractions of `line_length`.
    """
    description = _describe(symbol, shape, None)
    if len(positions) != len(_COLUMNS):
        raise ArgumentError(f"positions needs {len(_COLUMNS)} numbers, not {len(positions)}")
    ends = [int(end * line_length if positions[-1] <= 1 else end) for end in positions]

    def row(*cells: str) -> str:
        line = ""
        for cell, end in zip(cells, ends):
            line = f"{line}{printable(cell)} ".ljust(end)
        return line.rstrip()

    items, layers = description.nodes, []
    for item in (item for item in items if item.role in ("input", "operation")):
        sources = (items[position] for position, _ in item.inputs)
        first, *others = [s.name for s in sources if s.role in ("input", "operation")] or [""]
        cells = (
            f"{item.name}({item.op if item.role == 'operation' else 'null'})",
            _without_batch(item.outputs[0]) if shape is not None else "",
            "?" if item.parameters is None else str(item.parameters),
        )
        layers.append("\n".join([row(*cells, first), *(row("", "", "", name) for name in others)]))
    thin, thick, total = "_" * line_length, "=" * line_length, description.totals["parameters"]
    print(thin, row(*_COLUMNS), thick, f"\n{thin}\n".join(layers), thick, sep="\n")
    print(f"Total params: {'? (give the shapes of the inputs)' if total is None else total}")
    print(thin)


def plot_network(
    symbol: Symbol,
    title: str = "plot",
    save_format: str = "pdf",
    shape: Mapping[str, Sequence[int]] | None = None,
    dtype: Mapping[str, Any] | None = None,
    node_attrs: Mapping[str, str] | None = None,
    hide_weights: bool = True,
) -> Any:
    """A `graphviz.Digraph` of the symbol, with the inputs at the bottom. Needs the `plot` extra.

    Args:
        shape: the shapes of the inputs, by name. Edges then show theirs, less the batch axis.
        dtype: the dtypes of the inputs, by name. Edges then show theirs.
        node_attrs: Graphviz attributes for all nodes.
        hide_weights: leave out parameters and auxiliary states.
    """
    try:
        import graphviz
    except ImportError:
        raise ImportError("plot_network needs graphviz: pip install 'glassnet[plot]'") from None
    description = _describe(symbol, shape, dtype)
    items, heads = description.nodes, {position for position, _ in description.outputs}
    shown = {
        position: identifier
        for position, identifier in enumerate(_identifiers(items))
        if not (hide_weights and items[position].is_stored) or position in heads
    }
    drawing = graphviz.Digraph(graphviz.escape(title), format=save_format)
    for position, identifier in shown.items():
        item = items[position]
        settings = [item.attributes[key] for key in _TELLING_ATTRIBUTES if key in item.attributes]
        lines = (
            [item.name, item.op, " ".join(settings)] if item.role == "operation" else [item.name]
        )
        attributes = {
            "label": graphviz.nohtml(r"\n".join(map(dot.literal, filter(None, lines)))),
            "shape": "box" if item.role == "operation" else "oval",
            "style": "filled",
            "fillcolor": color_of(item),
        }
        drawing.node(identifier, **{**attributes, **(node_attrs or {})})
        for source, output in (each for each in item.inputs if each[0] in shown):
            type = items[source].outputs[output]
            sizes = text.shape(type.shape) if items[source].is_stored else _without_batch(type)
            label = sizes * (shape is not None) + f"({type.dtype})" * (dtype is not None)
            drawing.edge(identifier, shown[source], label or None, dir="back")
    return drawing


def _describe(
    symbol: Symbol, shapes: Mapping[str, Sequence[int]] | None, dtypes: Mapping[str, Any] | None
) -> Description:
    if not isinstance(symbol, Symbol):
        raise TypeError(f"symbol must be a Symbol, not {type(symbol).__name__}")
    network = symbol._network()
    # One dict of shapes often serves a network both with and without its training head.
    given = {n: queries.as_sizes(n, s) for n, s in (shapes or {}).items() if n in network.variables}
    types = {n: as_dtype(dtype) for n, dtype in (dtypes or {}).items()}
    subject = Subject(network, given, types, _learned(network, given))
    if shapes is not None and subject.needs_shape:
        raise ArgumentError("\n".join(["the shapes are incomplete", *subject.notes]))
    return stages.outline(subject)


def _learned(network: Network, given: Mapping[str, Sizes]) -> list[str]:
    """The parameters that only arithmetic reads, such as a scale, to which they look like data.

    One has an initializer or a learning rate of its own, or is no given input and has a shape
    that does not depend on the batch size.
    """
    inputs = [name for name, role in variable_roles(network).items() if role == "input"]
    learned = [name for name in inputs if _TRAINING & network.variables[name].attrs.keys()]
    others = [n for n in inputs if not (n in given or n in learned or _FED.search(n))]
    if others and len(others) < len(inputs) - len(learned):
        any_batch = {n: (0, *shape[1:]) if n in inputs else shape for n, shape in given.items()}
        learned += queries.known_shapes(network, any_batch).keys() & others
    return learned


def _without_batch(type: TensorType) -> str:
    if type.shape is None:
        return "?"
    return text.shape(type.shape[1:]) if type.shape[1:] else ""


def _identifiers(items: Sequence[Item]) -> Iterator[str]:
    """The items' names, unless two share one or Graphviz would read a port or markup in it."""
    uses = collections.Counter(item.name for item in items)
    for position, item in enumerate(items):
        is_plain = uses[item.name] == 1 and re.fullmatch(r"[\w./-]+", item.name)
        yield item.name if is_plain else f"node {position}"

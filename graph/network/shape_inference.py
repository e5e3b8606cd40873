"""Finds the shape of every entry by tracing operators on partly unknown dimensions.

An unknown size is a symbol, and the equalities that a trace requires solve for it. So sizes flow
backwards with no rule of their own; rules are only needed for inputs whose rank is unknown.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from glassnet._support.errors import MXNetError
from glassnet.graph import dims, sizes
from glassnet.graph import primitives as p
from glassnet.graph.dims import Shape
from glassnet.graph.dtypes import FLOAT32
from glassnet.graph.ir import Type
from glassnet.graph.limits import require_axes
from glassnet.graph.network.fixed_point import Facts, settle
from glassnet.graph.network.nodes import Entry, Network, Node
from glassnet.graph.network.tracing import Tracer, explain
from glassnet.graph.operators.attributes import parser_for
from glassnet.graph.operators.registry import Definition, Instance, Role, Rule, ask, wants
from glassnet.graph.sizes import Evaluator

_parse_shape = parser_for(tuple[int, ...] | None)


def with_unknowns(shape: Sequence[int]) -> Shape:
    """Translate a shape in MXNet's notation, where 0 (and, in newer files, -1) is unknown."""
    return tuple(dims.symbol("?") if size in (0, -1) else size for size in shape)


def declared_shape(variable: Node) -> Shape | None:
    """The shape in a variable's `__shape__` attribute."""
    try:
        shape = _parse_shape(variable.attrs.get("__shape__", "None"))
    except MXNetError as error:
        raise MXNetError(f"{variable}: __shape__: {error}") from None
    return with_unknowns(shape) if shape else None


class ShapeInference:
    """The shapes that follow from those of some variables, under the active assumptions."""

    def __init__(
        self, network: Network, given: Mapping[str, Shape], tracer: Tracer | None = None
    ) -> None:
        self._assumptions = sizes.current()
        self._tracer = tracer or Tracer()
        self._shapes: Facts[Shape] = Facts()
        self._is_typical = False  # whether the latest trace would serve any such node
        self._complete: set[Shape] = set()
        self._symbols_held: set[dims.Atom] = set()  # those that any entry's shape has had
        self._traced: dict[tuple[Instance, tuple[Shape | None, ...]], list[Shape]] = {}
        for name, entry in network.sources.items():
            variable = entry.node
            shape = given[name] if name in given else declared_shape(variable)
            if shape is not None:
                require_axes(str(variable), len(shape))
                if any(isinstance(size, int) and size < 0 for size in shape):
                    raise MXNetError(
                        f"{variable}: the shape {sizes.show(shape)} has a negative size"
                    )
                self._shapes[entry] = shape
        visit = self._shapes.memoised(
            network, self._visit, lambda finished: finished and self._is_typical
        )
        with self._assumptions.active():
            settle(network, visit, lambda: len(self._shapes) + self._solved_unknowns())

    def __getitem__(self, entry: Entry) -> Shape | None:
        """The entry's shape, which may hold unknown sizes, or None if even its rank is unknown."""
        shape = self._shapes.get(entry)
        return None if shape is None else tuple(map(self._assumptions.resolve, shape))

    def current_sizes(self, entry: Entry) -> tuple[int | None, ...] | None:
        """The entry's shape as numbers, with None for what is unknown."""
        shape = self._shapes.get(entry)
        return None if shape is None else tuple(map(self._assumptions.hint, shape))

    def is_complete(self, entry: Entry) -> bool:
        shape = self._shapes.get(entry)
        if shape is not None and shape not in self._complete:
            hints, resolve = self._assumptions.hints.keys(), self._assumptions.resolve
            if all(dims.symbols_of(resolve(dim)) <= hints for dim in shape):
                self._complete.add(shape)
        return shape in self._complete

    def _solved_unknowns(self) -> int:
        """A measure of progress that retracing, which makes and solves unknowns, cannot inflate."""
        sizes_held = {dim for shape in set(self._shapes.values()) for dim in shape}
        self._symbols_held.update(*map(dims.symbols_of, sizes_held))
        solved, hint = self._assumptions.solved, self._assumptions.hint
        return sum(hint(solved[atom]) is not None for atom in self._symbols_held & solved.keys())

    def _visit(self, node: Node) -> bool:
        definition = node.instance.definition
        try:
            if definition is not None:
                return self._consult(definition, node.ports())
            with contextlib.suppress(sizes.Undecided):
                self._apply_rules(node)
            finished = all(map(self.is_complete, node.inputs))
            self._trace(node)
        except sizes.Undecided:
            return False
        except MXNetError as error:
            raise explain(node, error, [self[entry] for entry in node.inputs]) from None
        return finished and all(map(self.is_complete, node.outputs))

    def _consult(self, definition: Definition, ports: Sequence[Entry]) -> bool:
        for position, shape in definition.shapes([self[entry] for entry in ports]):
            name = ports[position].name.replace("{", "{{").replace("}", "}}")
            self._learn(name, ports[position], shape)
        return all(map(self.is_complete, ports))

    def _learn(self, name: str, entry: Entry, shape: Shape) -> None:
        known = self._shapes.get(entry)
        if known == shape:
            return
        if known is not None:
            sizes.require_same_shape(shape, known, f"{name} should have shape {{}}, but has {{}}")
        if known is None or all(map(sizes.is_known, shape)) > self.is_complete(entry):
            self._shapes[entry] = shape

    def _apply_rules(self, node: Node) -> None:
        instance = node.instance
        operator = instance.operator
        entries = {slot.name: entry for slot, entry in zip(instance.inputs, node.inputs)}
        entries["output"] = Entry(node)
        if operator.same_shape:
            best_first = sorted(entries.values(), key=self.is_complete, reverse=True)
            shape = next((s for e in best_first if (s := self[e]) is not None), None)
            for name, entry in entries.items() if shape is not None else ():
                self._learn(name, entry, shape or ())

        def answers(rule: Rule) -> dict[str, Shape]:
            asked = [name for name in wants(rule) if name not in instance.attributes]
            shapes = {name: self[entries[name]] if name in entries else None for name in asked}
            if None in shapes.values():
                return {}
            found = ask(rule, {**instance.attributes, **shapes})
            return {name: tuple(shape) for name, shape in found.items() if name in entries}

        for rule in operator.required_shapes:
            for name, shape in answers(rule).items():
                self._learn(name, entries[name], shape)
        for rule in operator.suggested_shapes:
            for name, shape in answers(rule).items():
                known = self[entries[name]]
                if known is None or (
                    len(known) == len(shape) and not self.is_complete(entries[name])
                ):
                    self._learn(name, entries[name], shape)

    def _trace(self, node: Node) -> None:
        instance = node.instance
        inputs = tuple(self[entry] for entry in node.inputs)
        if any(
            s is None and Role.LABEL not in slot.role for s, slot in zip(inputs, instance.inputs)
        ):
            raise sizes.Undecided
        if not inputs and (wanted := self[Entry(node)]) is not None:
            self._tracer.ranks[node] = len(wanted)
        outputs = self._traced.get((instance, inputs))
        self._is_typical = outputs is not None
        if outputs is None:
            values = [None if s is None else p.placeholder("", Type(s, FLOAT32)) for s in inputs]
            outputs = [value.shape for value in self._tracer.trace(node, values)]
            self._is_typical = self._tracer.was_typical and all(map(self.is_complete, node.inputs))
            if self._is_typical:
                self._traced[instance, inputs] = outputs
        for name, entry, shape in zip(instance.outputs, node.outputs, outputs):
            self._learn(name, entry, shape)


Sizes = tuple[int, ...]


class _Solution(NamedTuple):
    ranks: dict[str, int]
    sizes: Evaluator
    found: dict[str, int]


class ShapeSolver:
    """Finds the shapes of all variables from those of some. 0 is an empty axis, not an unknown."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._solutions: collections.deque[_Solution] = collections.deque(maxlen=16)

    def solve(self, given: Mapping[str, Sizes]) -> dict[str, Sizes]:
        """The shape of every variable that `given` determines, by name."""
        ranks = {name: len(shape) for name, shape in given.items()}
        axes = [size for name in sorted(given) for size in given[name]]
        for solution in list(self._solutions):
            if solution.ranks == ranks and (flat := solution.sizes.evaluate(*axes)) is not None:
                break
        else:
            solution = self._trace({name: given[name] for name in sorted(given)})
            self._solutions.appendleft(solution)
            flat = solution.sizes.evaluate(*axes)
        found = iter(flat or ())
        return {name: tuple(itertools.islice(found, n)) for name, n in solution.found.items()}

    def _trace(self, given: Mapping[str, Sizes]) -> _Solution:
        assumptions = sizes.Assumptions()
        with assumptions.active():
            inference = ShapeInference(self._network, symbolic_shapes(given, fixed=()))
        entries = {name: Entry(node) for name, node in self._network.variables.items()}
        shapes = {n: inference[e] or () for n, e in entries.items() if inference.is_complete(e)}
        results = [dim for shape in shapes.values() for dim in shape]
        return _Solution(
            {name: len(shape) for name, shape in given.items()},
            sizes.evaluator(list(assumptions.hints), list(assumptions.guards), results),
            {name: len(shape) for name, shape in shapes.items()},
        )


def symbolic_shapes(
    shapes: Mapping[str, tuple[int, ...]], fixed: Collection[str]
) -> dict[str, Shape]:
    """A symbol of the active assumptions for every axis, except in the `fixed` variables."""
    assumptions = sizes.current()
    return {
        name: shape
        if name in fixed
        else tuple(assumptions.size(f"{name}.{axis}", size) for axis, size in enumerate(shape))
        for name, shape in shapes.items()
    }

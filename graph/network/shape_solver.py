"""Shape inference that is traced once and then evaluated, for callers that rebind often."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Mapping
from typing import NamedTuple

from glassnet.graph import sizes
from glassnet.graph.network.lowering import symbolic_shapes
from glassnet.graph.network.nodes import Entry, Network
from glassnet.graph.network.shape_inference import ShapeInference
from glassnet.graph.sizes import Evaluator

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

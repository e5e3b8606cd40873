"""One use of one operator, with what it should compute. Tables of these drive the tests."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from glassnet.graph import sizes
from glassnet.graph.interpreter import interpret
from glassnet.graph.network.lowering import lower
from glassnet.graph.network.nodes import Entry, Network, Node
from glassnet.graph.operators.attributes import format_attribute

TOLERANCES = {"float16": 4e-3, "float32": 2e-5, "float64": 1e-10}


@dataclass
class Sample:
    """`expected` maps the inputs to the outputs, followed by the updated states.

    It returns one array or a list of them, and their shapes and dtypes count too.
    """

    op_name: str
    inputs: list
    attrs: dict = field(default_factory=dict)
    expected: Callable | None = None
    training: bool = False

    def __str__(self):
        return self.op_name

    @property
    def arrays(self):
        """The inputs, by the names of the network's variables."""
        return {f"input{index}": array for index, array in enumerate(self.inputs)}

    def network(self):
        attrs = {name: format_attribute(value) for name, value in self.attrs.items()}
        inputs = tuple(Entry(Node("null", name)) for name in self.arrays)
        node = Node(self.op_name, "op", attrs, inputs)
        return Network(Entry(node, index) for index in range(len(node.instance.outputs)))

    def lower(self):
        """The lowered network, and the assumptions under which it holds."""
        given = {name: (array.shape, array.dtype) for name, array in self.arrays.items()}
        assumptions = sizes.Assumptions()
        with assumptions.active():
            return lower(self.network(), given, training=self.training), assumptions

    def interpret(self, random_key=0):
        """The outputs, then the updated states, as the NumPy interpreter computes them."""
        lowered, assumptions = self.lower()
        key = np.array(random_key, np.int64)
        return interpret(lowered.graph, [*self.inputs, key], assumptions.hint)

    def check(self, results):
        """Assert that `results` are what is expected."""
        with np.errstate(all="ignore"):
            wanted = self.expected(*self.inputs)
        wanted = wanted if isinstance(wanted, (list, tuple)) else [wanted]
        for result, want in zip(results, map(np.asarray, wanted), strict=True):
            assert (result.shape, result.dtype) == (want.shape, want.dtype)
            if tolerance := TOLERANCES.get(want.dtype.name):
                np.testing.assert_allclose(result, want, rtol=tolerance, atol=tolerance)
            else:
                np.testing.assert_array_equal(result, want)

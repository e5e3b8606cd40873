"""One use of one operator, with what it should compute. Tables of these drive the tests."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from glassnet.graph import sizes
from glassnet.graph.interpreter import interpret
from glassnet.graph.network.lowering import lower
from glassnet.graph.network.nodes import Entry, Network, Node
from glassnet.graph.network.sources import Source
from glassnet.graph.operators.attributes import format_attribute
from glassnet.graph.operators.registry import Role
from glassnet.runtime.memory.storage import Array
from glassnet.runtime.programs.family import forward_program, training_program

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

    @property
    def roles(self):
        return self.network().heads[0].node.roles()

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
            return lower(Source(self.network(), given, training=self.training)), assumptions

    def interpret(self, random_key=0):
        """The outputs, then the updated states, as the NumPy interpreter computes them."""
        lowered, assumptions = self.lower()
        key = np.array(random_key, np.int64)
        return interpret(lowered.graph, [*self.inputs, key], assumptions.hint)

    def run(self, random_key=0):
        """What `interpret` gives, from compiled code."""
        network, arrays = self.network(), list(map(Array.from_numpy, self.inputs))
        program = forward_program(network, list(self.arrays), training=self.training)
        outputs = program.run(arrays, draw_key=lambda: random_key)
        states = [array for array, role in zip(arrays, self.roles) if Role.UPDATED in role]
        return [array.read() for array in (*outputs, *states)]

    def backward(self, heads, positions):
        """The compiled gradients of the inputs at `positions`, and all inputs afterwards."""
        names, arrays = list(self.arrays), list(map(Array.from_numpy, self.inputs))
        requests = {names[position]: "write" for position in positions}
        program = training_program(self.network(), names, requests, training=self.training)
        gradients = [Array.from_numpy(np.full_like(self.inputs[i], np.nan)) for i in positions]
        program.backward(program.forward(arrays), list(map(Array.from_numpy, heads)), gradients)
        return [each.read() for each in gradients], [each.read() for each in arrays]

    def check(self, results):
        """Assert that `results` are what is expected."""
        with np.errstate(all="ignore"):
            wanted = self.expected(*self.inputs)
        assert_same(results, wanted if isinstance(wanted, (list, tuple)) else [wanted])


def assert_same(results, wanted):
    """Assert equal shapes and dtypes, and values that are as close as their dtype promises."""
    for result, want in zip(results, map(np.asarray, wanted), strict=True):
        assert (result.shape, result.dtype) == (want.shape, want.dtype)
        if tolerance := TOLERANCES.get(want.dtype.name):
            np.testing.assert_allclose(result, want, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(result, want)

"""Runs a whole Symbol in the NumPy interpreter, with no pass applied."""

import numpy as np

from glassnet.graph import sizes
from glassnet.graph.interpreter import interpret
from glassnet.graph.network.differentiation import differentiate
from glassnet.graph.network.lowering import lower
from glassnet.graph.network.sources import Source


def interpreted(symbol, arrays, watch=None, heads=None, training=False):
    """The outputs, then the taps, and with `heads` then the gradients of all `arrays`."""
    assumptions, given = sizes.Assumptions(), [*arrays.values(), np.array(0)]
    types = {name: (array.shape, array.dtype) for name, array in arrays.items()}
    with assumptions.active():
        lowered = lower(Source(symbol._network(), types, watch=watch, training=training))
        graph = lowered.graph
        if heads is not None:
            graph = differentiate(lowered, dict.fromkeys(arrays, "write"), None).graph
        return interpret(graph, [*(heads or ()), *given], assumptions.hint)

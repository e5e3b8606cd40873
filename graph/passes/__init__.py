"""Functions from primitive graph to primitive graph, and analyses of the result."""

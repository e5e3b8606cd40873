"""MXNet's operators, each a typed function over primitives. `registry` explains the form."""

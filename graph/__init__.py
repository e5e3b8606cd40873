"""What a network means: operators, primitives, inference and passes. Knows no device."""

# `ir` and `primitives` need each other, and only this order of loading them works.
from glassnet.graph import forking, ir  # noqa: F401

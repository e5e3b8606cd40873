"""What a network means: operators, primitives, inference and passes. Knows no device."""

# `ir` and `primitives` need each other, and only this order of loading them works.
from glassnet._support import forking  # noqa: F401
from glassnet.graph import ir  # noqa: F401

"""What a network means: operators, primitives, inference and passes. Knows no device."""

from glassnet._support import forking  # noqa: F401  its hooks must be there before any lock

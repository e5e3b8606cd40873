"""The error for blocks and parameters that are misused."""

from glassnet._support.errors import ArgumentError


class BlockError(ArgumentError, AssertionError):
    """It is also an AssertionError, which is what programs written for MXNet catch."""

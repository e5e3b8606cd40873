"""The exceptions that programs import from `mxnet.error`."""

from glassnet._support.errors import MXNetError

__all__ = ["InternalError", "MXNetError"]


class InternalError(MXNetError):
    """A fault of the library, not of the program that uses it."""

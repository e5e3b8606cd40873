"""Operators on images."""

from . import _functions

__getattr__, __dir__ = _functions.namespace(globals(), "image")

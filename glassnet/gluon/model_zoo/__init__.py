"""Well-known architectures, laid out so that existing weight files load."""

from . import model_store, vision

__all__ = ["model_store", "vision"]

"""The functions that serve dense and sparse arrays alike, under MXNet's second name for them."""

from ._creation import array, empty, zeros
from ._parameter_files import load, load_frombuffer, save

__all__ = ["array", "empty", "load", "load_frombuffer", "save", "zeros"]

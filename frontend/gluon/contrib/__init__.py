"""Layers and cells beyond the core set."""

from . import cnn, data, nn, rnn

__all__ = ["cnn", "data", "nn", "rnn"]

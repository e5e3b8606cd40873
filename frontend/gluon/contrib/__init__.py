"""Layers and cells beyond the core set."""

from . import cnn, nn, rnn

__all__ = ["cnn", "nn", "rnn"]

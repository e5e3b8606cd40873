"""The layers of neural networks, one family to a module."""

"""Operators with the semantics that NumPy and ONNX share, where none of MXNet's means the same.

Checkpoints store their attributes, and their names, which start with `_onnx_`. So these may be
added to, but never changed.
"""

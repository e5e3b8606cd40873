"""The operators of imported ONNX models, where none of MXNet's means the same.

Checkpoints store their names and attributes, so these may be added to but never changed.
"""

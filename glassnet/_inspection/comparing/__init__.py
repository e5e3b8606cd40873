"""Compares two runs layer by layer.

`runs` collects the tensors of a model, a recording or ONNX Runtime, `pairing` finds which of them
correspond, and `comparison` tells the error that a layer makes from the one that it inherits.
"""

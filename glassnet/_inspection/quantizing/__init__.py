"""Quantizes an ONNX model's products to 8 bits, as far as a budget for the error allows.

`products` finds the layers, `calibration` watches their inputs, `rounding` chooses scales and
integers, `writing` makes the nodes, and `search` decides which layers stay as they are.
"""

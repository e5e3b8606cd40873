"""Conversion to and from ONNX, under its older name. It needs the extra `onnx`."""

from glassnet.onnx import export_model

__all__ = ["export_model"]

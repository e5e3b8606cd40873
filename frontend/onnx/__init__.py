"""Conversion to and from ONNX: `mx.onnx`. It needs the extra `onnx`."""

from glassnet.onnx._export.api import export_model

__all__ = ["export_model"]

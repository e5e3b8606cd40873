"""Conversion to and from ONNX, under its older name. It needs the extra `onnx`."""

from glassnet.onnx import export_model, get_model_metadata, import_model, import_to_gluon

__all__ = ["export_model", "get_model_metadata", "import_model", "import_to_gluon"]

"""Conversion to and from ONNX: `mx.onnx`. It needs the extra `onnx`."""

from glassnet.onnx._exporting import export_model
from glassnet.onnx._importing import get_model_metadata, import_model, import_to_gluon

__all__ = ["export_model", "get_model_metadata", "import_model", "import_to_gluon"]

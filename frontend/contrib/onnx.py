"""Conversion to and from ONNX. It can be imported, but is not supported yet."""

from glassnet import _errors

__getattr__ = _errors.not_supported_module("mx.contrib.onnx", "there is no ONNX converter")

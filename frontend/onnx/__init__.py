"""Conversion to and from ONNX: `mx.onnx`. It needs the extra `onnx`."""

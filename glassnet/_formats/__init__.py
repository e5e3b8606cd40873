"""Every file format but ONNX, on NumPy arrays."""

"""Import from ONNX and export to it, on networks and NumPy arrays."""
